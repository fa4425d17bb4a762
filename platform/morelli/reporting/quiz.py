"""`quiz`: the second paper's human baseline as one HTML page."""

import io
import itertools
import os
from collections import defaultdict

import numpy as np
import pyarrow as pa
from PIL import Image, ImageOps

from morelli.collection.collection import Collection, column
from morelli.collection.images import as_jpeg
from morelli.collection.works import Split
from morelli.errors import MorelliError
from morelli.evaluation.media import Truth
from morelli.features.inference import Loaded, NewImages
from morelli.features.media import MediaModel
from morelli.models.answering import Answering
from morelli.models.media.versions import MediaVersion
from morelli.reporting import figures
from morelli.reporting.pages import page_file, write_page
from morelli.store.files import StoreRoot, digest
from morelli.store.leases import leased
from morelli.store.manifest import Manifest, Record

QUESTIONS = 100
ROUNDS, IN_ROUND = 5, 20
CROP = 256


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


@leased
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
