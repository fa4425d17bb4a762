"""The tables of Garcia, Renoust and Nakashima (2019), and how Morelli trains each of their rows."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from morelli.collection.collection import Collection, column
from morelli.collection.works import ATTRIBUTES
from morelli.store.manifest import Manifest, Record

# Each backbone's name, and the billions of operations that one image takes.
VGG16, RESNET50, RESNET152 = (
    ("timm/vgg16.tv_in1k", 31.0),
    ("timm/resnet50.tv_in1k", 8.2),
    ("timm/resnet152.tv_in1k", 23.1),
)


@dataclass(frozen=True)
class TableRow:
    title: str
    accuracy: tuple[float, float, float, float]  # type, school, timeframe, author
    model: str
    backbone: tuple[str, float]
    settings: dict[str, Any] = field(default_factory=dict)  # that differ from the `paper` recipe

    @property
    def published(self) -> dict[str, float]:
        return dict(zip(ATTRIBUTES, self.accuracy, strict=True))


_FROZEN = {"train_blocks": 0}
TABLE_1 = {
    "vgg16-frozen": TableRow("VGG16 pre-trained", (0.706, 0.502, 0.418, 0.482), "baseline", VGG16, _FROZEN),
    "resnet50-frozen": TableRow("ResNet50 pre-trained", (0.726, 0.557, 0.456, 0.500), "baseline", RESNET50, _FROZEN),
    "resnet152-frozen": TableRow("ResNet152 pre-trained", (0.740, 0.540, 0.454, 0.489), "baseline", RESNET152, _FROZEN),
    "vgg16": TableRow("VGG16 fine-tuned", (0.768, 0.616, 0.559, 0.520), "baseline", VGG16),
    "resnet50": TableRow("ResNet50 fine-tuned", (0.765, 0.655, 0.604, 0.515), "baseline", RESNET50),
    "resnet152": TableRow("ResNet152 fine-tuned", (0.790, 0.653, 0.598, 0.573), "baseline", RESNET152),
    "attributes": TableRow("ResNet50+Attributes", (0.785, 0.667, 0.599, 0.561), "baseline", RESNET50),
    "captions": TableRow("ResNet50+Captions", (0.799, 0.649, 0.598, 0.607), "baseline", RESNET50),
    "mtl": TableRow("MTL context-aware", (0.791, 0.691, 0.632, 0.603), "mtl", RESNET50),
    "kgm": TableRow("KGM context-aware", (0.815, 0.671, 0.613, 0.615), "kgm", RESNET50),
}
BEST_PUBLISHED = {name: max(row.published[name] for row in TABLE_1.values()) for name in ATTRIBUTES}


RECALLS = [f"{way}.{name}" for way in ("text_to_image", "image_to_text") for name in ("r1", "r5", "r10", "median_rank")]


@dataclass(frozen=True)
class RetrievalRow:
    title: str
    recalls: tuple[float, ...]
    method: str = "context-aware"
    attribute: str | None = None
    classifier: str | None = None  # a row of Table 1

    @property
    def published(self) -> dict[str, float]:
        return dict(zip(RECALLS, self.recalls, strict=False))


_BY_ATTRIBUTE = {
    "AMD": [
        (0.114, 0.304, 0.398, 17, 0.125, 0.280, 0.398, 16),
        (0.103, 0.283, 0.401, 19, 0.118, 0.298, 0.423, 16),
        (0.117, 0.297, 0.389, 20, 0.123, 0.298, 0.413, 17),
        (0.131, 0.303, 0.418, 17, 0.120, 0.302, 0.428, 16),
    ],
    "ResNet152": [
        (0.178, 0.383, 0.525, 9, 0.165, 0.364, 0.491, 11),
        (0.192, 0.386, 0.507, 10, 0.163, 0.364, 0.484, 12),
        (0.127, 0.322, 0.432, 18, 0.130, 0.336, 0.444, 16),
        (0.236, 0.451, 0.572, 7, 0.204, 0.440, 0.535, 8),
    ],
    "MTL": [
        (0.145, 0.358, 0.474, 12, 0.150, 0.350, 0.475, 12),
        (0.196, 0.428, 0.536, 8, 0.172, 0.396, 0.520, 10),
        (0.171, 0.394, 0.525, 9, 0.138, 0.353, 0.466, 12),
        (0.232, 0.452, 0.567, 7, 0.206, 0.431, 0.535, 9),
    ],
    "KGM": [
        (0.152, 0.367, 0.506, 10, 0.147, 0.367, 0.507, 10),
        (0.162, 0.371, 0.483, 12, 0.156, 0.355, 0.483, 11),
        (0.175, 0.399, 0.506, 10, 0.148, 0.360, 0.472, 12),
        (0.247, 0.477, 0.581, 6, 0.212, 0.446, 0.563, 7),
    ],
}
TABLE_2 = {
    "cca": RetrievalRow("CCA", (), "cca"),  # the paper has it in Table 3 only
    "cml": RetrievalRow("CML*", (0.164, 0.384, 0.505, 10, 0.162, 0.366, 0.479, 12), "cml"),
    **{
        f"{(name := title.lower())}-{attribute}": RetrievalRow(
            f"{title} {attribute}",
            recalls,
            *(("amd", attribute) if name == "amd" else ("context-aware", attribute, name)),
        )
        for title, rows in _BY_ATTRIBUTE.items()
        for attribute, recalls in zip(ATTRIBUTES, rows, strict=True)
    },
}
QUESTION_TYPES = ("landscape", "religious", "mythological", "genre", "portrait")
TABLE_3 = {  # by those types, and then in all
    "human_easy": {
        "CCA": (0.708, 0.609, 0.571, 0.714, 0.615, 0.650),
        "CML": (0.917, 0.683, 0.714, 1, 0.538, 0.750),
        "KGM author": (0.875, 0.805, 0.857, 0.857, 0.846, 0.830),
        "people": (0.918, 0.795, 0.864, 1, 1, 0.889),
    },
    "human_difficult": {
        "CCA": (0.600, 0.525, 0.400, 0.300, 0.400, 0.470),
        "CML": (0.500, 0.875, 0.600, 0.200, 0.500, 0.620),
        "KGM author": (0.600, 0.825, 0.700, 0.400, 0.650, 0.680),
        "people": (0.579, 0.744, 0.714, 0.720, 0.674, 0.714),
    },
}


class QuestionScores(Record):
    questions: int
    accuracy: float
    by_type: dict[str, float]


class ReproducedRow(Record):
    table: int
    title: str
    paper: dict[str, float]
    scores: dict[str, float] = Field({})  # on the test split; empty if the row was not run
    questions: dict[str, QuestionScores] = Field({})  # its rows of Table 3
    versions: list[str] = Field([])
    hours: float  # what running it was expected to cost
    not_run: str | None  # the reason


class Reproduction(Manifest):
    rows: dict[str, ReproducedRow]
    changed_settings: dict[str, Any]  # with any, these are not the paper's runs

    @classmethod
    def of(cls, collection: Collection) -> "Reproduction | None":
        file = collection.folder / "reproduction.json"
        return cls.load(file) if file.exists() else None


def is_semart(collection: Collection) -> bool:
    """Whether the paper's figures are about these very test works."""
    catalogs = column(collection.works("test"), "_catalog")
    return len(catalogs) == 1069 and all(name.lower().endswith("semart_test.csv") for name in catalogs)
