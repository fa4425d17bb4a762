"""A new version against what is served in its place, on the same validation works and by the same measure."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from morelli.collection.collection import column
from morelli.collection.labels import label_key
from morelli.evaluation.media import Truth
from morelli.evaluation.metrics import macro_f1
from morelli.evaluation.retrieval import score_retrieval
from morelli.features.media import MediaModel
from morelli.features.retriever import Retriever
from morelli.features.side import inputs_for
from morelli.models.answering import Answering
from morelli.models.media.versions import MediaVersion
from morelli.models.promotion import AnyVersion, Serving
from morelli.models.retrieval.versions import RetrievalVersion
from morelli.models.versions import Version


@dataclass(frozen=True)
class Contest:
    measure: str
    served: list[str]
    challenger_score: float
    served_score: float

    @property
    def is_won(self) -> bool:
        return self.challenger_score > self.served_score


def contest(version: AnyVersion) -> Contest | None:
    """None where nothing is served for what the version answers."""
    if isinstance(version, RetrievalVersion):
        reference = Serving.of(version.collection).retrieval
        return _of_retrieval(version, RetrievalVersion.open(version.collection, reference)) if reference else None
    served = Answering.of(version.collection)
    if isinstance(version, MediaVersion):
        return _of_media(version, served.media) if served.media else None
    rivals = {name: served.classifiers[name] for name in version.attributes if name in served.classifiers}
    return _of_classifiers(version, rivals) if rivals else None


def _of_classifiers(version: Version, rivals: dict[str, Version]) -> Contest:
    """ "None of the known ones" is right only for a label that neither knows, so that fewer classes gain nothing."""
    works = version.collection.works("val")
    distinct = {each.reference: each for each in (version, *rivals.values())}
    answers = {reference: _answers(each, works) for reference, each in distinct.items()}
    scores = []
    for name, rival in rivals.items():
        both = [answers[each.reference][name] for each in (version, rival)]
        known = both[0][0] | both[1][0]
        truth = {at: label_key(label) for at, label in enumerate(column(works, name)) if label}
        truth = {at: label if label in known else "" for at, label in truth.items()}
        scores.append([fmean(said[at] == label for at, label in truth.items()) for _, said in both])
    references = list(dict.fromkeys(rival.reference for rival in rivals.values()))
    return Contest(f"mean accuracy on {', '.join(rivals)}", references, *np.mean(scores, axis=0).tolist())


def _answers(version: Version, works: pa.Table) -> dict[str, tuple[set[str], list[str]]]:
    """For each attribute, the labels that it knows, and its answer for each work; "" for none of them."""
    found = {}
    tasks = version.load_head().logits(inputs_for(version, works))
    for classes, logits in zip(version.manifest.classes, tasks, strict=True):
        labels = [*map(label_key, classes.known), ""]
        found[classes.attribute] = set(labels[:-1]), [labels[at] for at in logits.argmax(1).tolist()]
    return found


def _of_media(version: MediaVersion, rival: MediaVersion) -> Contest:
    """Each media model has its own splits, so the works that the served one trained on are left out."""
    works = version.works("val").filter(~pc.field("id").isin(rival.works("train")["id"]))
    if not len(works):
        return Contest("macro-F1, for which they share no validation work", [rival.reference], 0, 0)
    media = version.manifest.media
    truth, scores = Truth.of(works, version.media_set, media), []
    for model in map(MediaModel, (version, rival)):
        places = np.array([media.index(name) if name in media else len(media) for name in model.media])
        said = places[model.of_works(works)[0].argmax(1)]
        scores.append(macro_f1(said[truth.scored], truth.main[truth.scored]))
    return Contest("macro-F1", [rival.reference], *scores)


def _of_retrieval(version: RetrievalVersion, rival: RetrievalVersion) -> Contest:
    def recall(each: RetrievalVersion) -> float:
        ways = score_retrieval(Retriever(each), "val").values() if each.reads_text else []
        return fmean([value for way in ways for value in (way.r1, way.r5, way.r10)] or [0])

    return Contest("mean recall at 1, 5 and 10", [rival.reference], recall(version), recall(rival))
