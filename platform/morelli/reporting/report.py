"""`report`: one self-contained HTML file about a collection's models."""

import os
from collections.abc import Sequence
from typing import Any

from morelli.collection.collection import Collection, column
from morelli.collection.works import Split
from morelli.evaluation import paper
from morelli.evaluation.scoring import answer_split, split_named
from morelli.models.answering import Answering, answering
from morelli.models.promotion import Serving
from morelli.models.retrieval.versions import RetrievalVersion
from morelli.models.stored import model_of
from morelli.progress import say
from morelli.reporting.media import media_section
from morelli.reporting.pages import page_file, write_page
from morelli.reporting.people import score_answers
from morelli.reporting.search import search_section
from morelli.reporting.sections import attribute_section, embedding_section
from morelli.reporting.sweeps import sweep_sections
from morelli.store.files import StoreRoot
from morelli.store.leases import leased
from morelli.store.manifest import Record


class Report(Record):
    file: str


@leased
def report(
    model: str | None = None,
    *,
    split: str = "test",
    answers: Sequence[str | os.PathLike[str]] = (),
    collection: str | None = None,
    store: StoreRoot = None,
    out: str | os.PathLike[str] = "report.html",
) -> Report:
    """Report on what is served, or on MODEL@VERSION. `answers` are files that people saved from a quiz.

    Reports travel, so private attributes are left out.
    """
    file, name, opened = page_file(out), split_named(split), Collection.open(collection, store)
    quizzes = score_answers(opened, [answers] if isinstance(answers, str | os.PathLike) else answers)
    retrieval: RetrievalVersion | None
    if model and model_of(model) == "retrieval":
        versions, retrieval = Answering({}, None), RetrievalVersion.open(opened, model)
    else:
        served = None if model else Serving.of(opened).retrieval
        retrieval = RetrievalVersion.open(opened, served) if served else None
        has_search = retrieval and retrieval.manifest.metrics
        versions = Answering.of(opened) if has_search else answering(opened, model)
    say("Writing the report")
    is_semart = paper.is_semart(opened)
    shown = {v.reference: v for v in (*versions.classifiers.values(), versions.media, retrieval) if v}
    write_page(
        file,
        "report.html",
        collection=opened,
        split=name,
        versions=shown.values(),
        **_classifiers(opened, versions, name),
        media=media_section(versions.media, name) if versions.media else None,
        quizzes=quizzes,
        search=search_section(retrieval, name) if retrieval else None,
        sweeps=sweep_sections(opened),
        paper=paper,
        is_semart=is_semart,
        is_reduced=is_semart and max(column(opened.views, "_width")) <= 256,
        reproduction=paper.Reproduction.of(opened),
    )
    return Report(file=file.uri)


def _classifiers(collection: Collection, versions: Answering, split: Split) -> dict[str, Any]:
    if (main := versions.main) is None:
        return {}
    classifiers = versions.classifiers
    public = [attribute for attribute in classifiers if attribute in collection.public_attributes]
    distinct = {version.reference: version for version in classifiers.values()}
    answers = {reference: answer_split(version, split) for reference, version in distinct.items()}
    of_attribute = {attribute: answers[classifiers[attribute].reference] for attribute in public}
    return {
        "sections": [attribute_section(found, name) for name, found in of_attribute.items() if name in found.scores()],
        "unseen": {reference: found.without_copies_in_training().scores() for reference, found in answers.items()},
        "private": len(classifiers) - len(public),
        "embeddings": embedding_section(main, public),
    }
