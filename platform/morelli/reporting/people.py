"""Scoring the answers that people saved from a quiz, beside the model's."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import ValidationError

from morelli.collection.collection import Collection
from morelli.collection.locations import is_folder
from morelli.errors import MorelliError
from morelli.evaluation.metrics import Floats, Labels
from morelli.reporting import figures
from morelli.reporting.quiz import QuizKey
from morelli.store.files import Store, absolute
from morelli.store.manifest import Record

MOST_ANSWER_BYTES = 2**20


class SavedAnswers(Record):
    quiz: str
    name: str
    trained: bool
    answers: list[str]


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
