"""`evaluate`: any version's scores on one split."""

import os
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from pydantic import Field

from morelli.collection.collection import Collection
from morelli.collection.works import Split
from morelli.errors import MorelliError
from morelli.evaluation.media import MediaAnswers
from morelli.evaluation.paper import QuestionScores
from morelli.evaluation.retrieval import score_questions, score_retrieval, usual_questions
from morelli.evaluation.scoring import answer_split, copied_from_training, split_named
from morelli.features.media import MediaModel
from morelli.features.retriever import Retriever
from morelli.models.media.versions import MediaVersion
from morelli.models.promotion import open_version
from morelli.models.retrieval.versions import RetrievalVersion
from morelli.store.files import StoreRoot
from morelli.store.leases import leased
from morelli.store.manifest import Record


class Evaluation(Record):
    model: str
    version: int
    split: Split
    metrics: dict[str, Any]  # the model's own kind of scores
    questions: dict[str, QuestionScores] = Field({})


@leased
def evaluate(
    model: str,
    *,
    split: str = "test",
    without_duplicates: bool = False,
    comment_only: bool = False,
    questions: Sequence[str | os.PathLike[str]] = (),
    collection: str | None = None,
    store: StoreRoot = None,
) -> Evaluation:
    """Score MODEL or MODEL@VERSION on the main image of each work of a split that has the labels, or the texts."""
    name, version = split_named(split), open_version(Collection.open(collection, store), model)
    facts: dict[str, Any] = {"model": version.manifest.model, "version": version.number, "split": name}
    if isinstance(version, RetrievalVersion):
        retriever = Retriever(version)
        files = [questions] if isinstance(questions, str | os.PathLike) else questions
        answered = {PurePath(file).stem: score_questions(retriever, os.fspath(file)) for file in files}
        if name == "test" and not (files or comment_only or without_duplicates):
            answered = usual_questions(retriever)
        return Evaluation(
            **facts, metrics=score_retrieval(retriever, name, comment_only, without_duplicates), questions=answered
        )
    if comment_only or questions:
        raise MorelliError("--comment-only and --questions are for a retrieval model.")
    if isinstance(version, MediaVersion):
        trained = version.works("train")["id"].to_pylist()
        copied = copied_from_training(version.collection, set(trained)) if without_duplicates else set()
        return Evaluation(
            **facts, metrics={"medium": MediaAnswers.of(MediaModel(version), name, frozenset(copied)).scores()}
        )
    answers = answer_split(version, name)
    return Evaluation(
        **facts, metrics=(answers.without_copies_in_training() if without_duplicates else answers).scores()
    )
