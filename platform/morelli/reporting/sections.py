"""What the report says about one attribute, and about the embeddings."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.metrics import precision_recall_fscore_support

from morelli.collection.collection import column
from morelli.collection.images import as_jpeg
from morelli.collection.labels import MISSING
from morelli.evaluation.metrics import Floats, Labels, confusion_of, davies_bouldin, macro_f1_interval, wilson_interval
from morelli.evaluation.scoring import Answers
from morelli.features.side import inputs_for
from morelli.graph.knowledge import build_graph, technique_parts
from morelli.graph.node2vec import work_vectors
from morelli.models.versions import Scores, Version
from morelli.reporting import figures

CLASSES_IN_MATRIX = 15
MISTAKES_SHOWN = 6
WORKS_FOR_INDEX = 20_000
WORKS_ON_MAP = 1500
FEWEST_ON_MAP = 10


@dataclass(frozen=True)
class Mistake:
    picture: str
    title: str
    label: str
    answer: str
    probability: float


@dataclass(frozen=True)
class AttributeSection:
    name: str
    reference: str
    scores: Scores
    accuracy_interval: tuple[float, float]
    macro_f1_interval: tuple[float, float]
    classes: list[tuple[str, int, float, float, float]]  # name, works, precision, recall, F1
    confusion: str
    calibration: str
    mistakes: list[Mistake]


def attribute_section(answers: Answers, name: str) -> AttributeSection:
    task = answers.version.attributes.index(name)
    rows = np.flatnonzero(answers.labels[:, task] != MISSING)
    probabilities, names = (
        answers.probabilities[task][rows],
        [*answers.version.manifest.classes[task].names, "a new label"],
    )
    truth = np.where(answers.labels[rows, task] < 0, len(names) - 1, answers.labels[rows, task])
    predicted, confidence = probabilities.argmax(1), probabilities.max(1)
    present = np.union1d(truth, predicted)
    precision, recall, f1, works = precision_recall_fscore_support(truth, predicted, labels=present, zero_division=0)
    order = np.argsort(-works, kind="stable")
    wrong = np.flatnonzero(predicted != truth)
    worst = wrong[np.argsort(-confidence[wrong], kind="stable")[:MISTAKES_SHOWN]]
    shown = answers.works.take(rows[worst])
    jpegs = answers.version.collection.images.read(column(shown, "_key"))
    return AttributeSection(
        name=name,
        reference=answers.version.reference,
        scores=answers.scores()[name],
        accuracy_interval=wilson_interval(float((predicted == truth).mean()), len(truth)),
        macro_f1_interval=macro_f1_interval(predicted, truth),
        classes=[(names[present[at]], int(works[at]), precision[at], recall[at], f1[at]) for at in order],
        confusion=_confusion(truth, predicted, np.sort(present[order[:CLASSES_IN_MATRIX]]), names),
        calibration=figures.calibration(confidence, predicted == truth),
        mistakes=[
            Mistake(thumbnail(jpeg), work["title"] or work["id"], work[name], names[predicted[at]], confidence[at])
            for at, work, jpeg in zip(worst, shown.to_pylist(), jpegs, strict=True)
        ],
    )


def _confusion(truth: Labels, predicted: Labels, commonest: Labels, names: Sequence[str]) -> str:
    truth, predicted = (np.where(np.isin(classes, commonest), classes, len(names)) for classes in (truth, predicted))
    shown = np.union1d(truth, predicted)
    counts = confusion_of(np.searchsorted(shown, truth), np.searchsorted(shown, predicted), len(shown))
    return figures.confusion(counts, [[*names, "all others"][at] for at in shown])


def thumbnail(picture: bytes | Image.Image) -> str:
    image = Image.open(io.BytesIO(picture)) if isinstance(picture, bytes) else picture
    image.thumbnail((224, 224))
    return figures.data_uri(as_jpeg(image, quality=80), "jpeg")


@dataclass(frozen=True)
class EmbeddingSection:
    works: int
    on_map: int
    indices: dict[str, dict[str, float | None]]  # Davies-Bouldin, by embedding and attribute
    maps: dict[str, str]  # by attribute


def embedding_section(version: Version, attributes: Sequence[str]) -> EmbeddingSection:
    """On training works, as in the paper. Fewer for a trained backbone, whose features of them are not cached."""
    training, recipe = version.collection.works("train"), version.manifest.recipe
    most = WORKS_ON_MAP if recipe.train_blocks else WORKS_FOR_INDEX
    rows = np.random.default_rng(0).permutation(len(training))[:most]
    works: pa.Table = training.take(rows)
    head, inputs = version.load_head(), inputs_for(version, works)
    embeddings = {"backbone": head.standardised(inputs).numpy()} if recipe.hidden else {}
    if recipe.graph_weight:
        graph = build_graph(version.collection)
        embeddings["node2vec"] = work_vectors(version.collection.folder / "graph", graph, recipe.walk_p, recipe.walk_q)[
            rows
        ]
    embeddings[version.reference] = head.embeddings(inputs).numpy()
    labels: Mapping[str, list[str | None]] = {name: column(works, name) for name in attributes} | technique_parts(works)
    labels = {name: values for name, values in labels.items() if any(values)}
    on_map = min(len(works), WORKS_ON_MAP)
    layouts = {name: _layout(vectors[:on_map]) for name, vectors in embeddings.items() if on_map >= FEWEST_ON_MAP}
    return EmbeddingSection(
        works=len(works),
        on_map=on_map,
        indices={
            kind: {name: davies_bouldin(vectors, of) for name, of in labels.items()}
            for kind, vectors in embeddings.items()
        },
        maps={
            name: figures.maps(layouts, labels[name][:on_map], name == "timeframe")
            for name in attributes
            if layouts and name in labels
        },
    )


def _layout(vectors: Floats) -> Floats:
    reduced = PCA(min(50, *vectors.shape), random_state=0).fit_transform(vectors)
    return np.asarray(TSNE(perplexity=min(30, len(vectors) / 4), max_iter=500, random_state=0).fit_transform(reduced))
