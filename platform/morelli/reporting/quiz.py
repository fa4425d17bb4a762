"""`quiz`: the second paper's human baseline as one HTML page, and the scoring of what people save from it."""

import io
import itertools
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from PIL import Image, ImageOps
from pydantic import ValidationError

from morelli.collection.collection import Collection, column
from morelli.collection.images import as_jpeg
from morelli.collection.locations import is_folder
from morelli.collection.works import Split
from morelli.errors import MorelliError
from morelli.evaluation.media import Truth
from morelli.evaluation.metrics import Floats, Labels
from morelli.features.inference import Loaded, NewImages
from morelli.features.media import MediaModel
from morelli.models.media.versions import MediaVersion
from morelli.models.promotion import Answering
from morelli.reporting import figures
from morelli.reporting.pages import page_file, write_page
from morelli.store.files import Store, StoreRoot, absolute, digest
from morelli.store.manifest import Manifest, Record

QUESTIONS = 100
ROUNDS, IN_ROUND = 5, 20
CROP = 256
MOST_ANSWER_BYTES = 2**20


class Quiz(Record):
    file: str
    model: str
    questions: int
    training_questions: int


class QuizKey(Manifest):
    """It stays in the store, so that the page gives nothing away."""

    model: str
    media: list[str]
    works: list[str]
    truth: list[str]
    model_answers: list[str]  # on the very crops that people see


class SavedAnswers(Record):
    quiz: str
    name: str
    trained: bool
    answers: list[str]


def quiz(
    model: str | None = None,
    *,
    training: bool = True,
    out: str | os.PathLike[str] = "quiz.html",
    collection: str | None = None,
    store: StoreRoot = None,
) -> Quiz:
    """Ask for the medium of 100 test works. With `training`, a person may first practise on other works."""
    file, opened = page_file(out), Collection.open(collection, store)
    version = MediaVersion.open(opened, model) if model else Answering.of(opened).media
    version = version or MediaVersion.open(opened, "media")
    media = version.manifest.media
    works, truth = _chosen(version, "test", QUESTIONS)
    if not truth:
        raise MorelliError(f"The test split of {version.reference} has no work in a single medium to ask about.")
    crops = _crops(opened, works)
    said = MediaModel(version).of_images(NewImages(crops, Loaded()))[0].argmax(1)
    key = QuizKey(
        model=version.reference,
        media=media,
        works=column(works, "id"),
        truth=truth,
        model_answers=[media[at] for at in said],
    )
    name = digest(key.model_dump())
    key.save(opened.folder / "quizzes" / f"{name}.json")
    lessons, answers = _chosen(version, "train", ROUNDS * IN_ROUND * training)
    content = {
        "quiz": name,
        "media": media,
        "inRound": IN_ROUND,
        "lessons": [
            {"picture": figures.data_uri(crop, "jpeg"), "medium": medium}
            for crop, medium in zip(_crops(opened, lessons), answers, strict=True)
        ],
        "questions": [{"picture": figures.data_uri(crop, "jpeg")} for crop in crops],
    }
    write_page(file, "quiz.html", content=content)
    return Quiz(file=file.uri, model=version.reference, questions=len(truth), training_questions=len(answers))


def _chosen(version: MediaVersion, split: Split, count: int) -> tuple[pa.Table, list[str]]:
    """Unmixed works and their media, as evenly over the media as there are works, and shuffled."""
    works, chance = version.works(split), np.random.default_rng(0)
    truth = Truth.of(works, version.media_set, version.manifest.media)
    by_medium = defaultdict(list)
    for row in chance.permutation(np.flatnonzero(~truth.is_mixed)):
        by_medium[truth.main[row]].append(row)
    in_turn = [row for turn in itertools.zip_longest(*by_medium.values()) for row in turn if row is not None]
    rows = chance.permutation(np.array(in_turn[:count], np.int64))
    return works.take(rows), [version.manifest.media[at] for at in truth.main[rows]]


def _crops(collection: Collection, works: pa.Table) -> list[bytes]:
    images = (Image.open(io.BytesIO(jpeg)) for jpeg in collection.images.read(column(works, "_key")))
    return [as_jpeg(ImageOps.fit(image, (CROP, CROP))) for image in images]


@dataclass(frozen=True)
class Taker:
    name: str
    accuracy: float
    macro_f1: float
    f1: dict[str, float]
    confusion: str | None


@dataclass(frozen=True)
class QuizSection:
    key: QuizKey
    summary: list[Taker]  # the model, and each group's vote
    people: list[Taker]


def score_answers(collection: Collection, files: Sequence[str | os.PathLike[str]]) -> list[QuizSection]:
    """A section for each quiz that the files, or the .json files in the folders among them, come from."""
    found = []
    for place in (Store(absolute(file)) for file in files):
        saved_there = [place / name for name in place.names() if name.lower().endswith(".json")]
        if is_folder(place.uri) and not saved_there:
            raise MorelliError(f"{place.uri} holds no .json file of answers.")
        found += saved_there if is_folder(place.uri) else [place]
    by_quiz: dict[str, list[SavedAnswers]] = defaultdict(list)
    for file in found:
        saved = _read(collection, file)
        if saved not in by_quiz[saved.quiz]:  # saved twice
            by_quiz[saved.quiz].append(saved)
    return [
        _section(QuizKey.load(collection.folder / "quizzes" / f"{name}.json"), saved) for name, saved in by_quiz.items()
    ]


def _read(collection: Collection, file: Store) -> SavedAnswers:
    try:
        with file.open() as opened:
            saved = SavedAnswers.model_validate_json(opened.read(MOST_ANSWER_BYTES).removeprefix(b"\xef\xbb\xbf"))
    except ValidationError:
        raise MorelliError(f"{file.uri} is not a file of answers that the quiz page saved.") from None
    if f"{saved.quiz}.json" not in (collection.folder / "quizzes").names():
        raise MorelliError(f"{file.uri} is from a quiz that was not made for {collection.name} in this store.")
    key = QuizKey.load(collection.folder / "quizzes" / f"{saved.quiz}.json")
    if len(saved.answers) != len(key.truth) or not set(saved.answers) <= set(key.media):
        raise MorelliError(
            f"{file.uri} does not have one of the quiz's media for each of its {len(key.truth)} questions."
        )
    return saved


def _section(key: QuizKey, people: Sequence[SavedAnswers]) -> QuizSection:
    truth, one_hot = np.array([key.media.index(medium) for medium in key.truth]), np.eye(len(key.media))

    def scored(name: str, sheets: Sequence[Sequence[str]], plot: bool = True) -> Taker:
        counts = vote_confusion(truth, np.sum([one_hot[list(map(key.media.index, sheet))] for sheet in sheets], axis=0))
        totals = counts.sum(0) + counts.sum(1)
        f1 = {medium: 2 * counts[at, at] / totals[at] for at, medium in enumerate(key.media) if totals[at]}
        picture = figures.confusion(counts, key.media) if plot else None
        return Taker(name, counts.trace() / len(truth), float(np.mean(list(f1.values()))), f1, picture)

    summary = [scored(key.model, [key.model_answers])]
    for trained, title in ((True, "with training"), (False, "without training")):
        if sheets := [person.answers for person in people if person.trained == trained]:
            summary.append(scored(f"the vote of {len(sheets)} {title}", sheets))
    names = [f"{person.name}{', trained' * person.trained}" for person in people]
    return QuizSection(key, summary, [scored(name, [p.answers], False) for name, p in zip(names, people, strict=True)])


def vote_confusion(truth: Labels, votes: Floats) -> Floats:
    """From questions x media of votes. A tie is shared among the answers that lead."""
    leading = votes == votes.max(1, keepdims=True)
    return np.asarray(np.eye(votes.shape[1])[truth].T @ (leading / leading.sum(1, keepdims=True)))
