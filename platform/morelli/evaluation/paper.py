"""Table 1 of Garcia, Renoust and Nakashima (2019), and how Morelli trains each of its rows."""

from dataclasses import dataclass, field
from typing import Any

from morelli.collection.collection import Collection, column
from morelli.collection.works import ATTRIBUTES
from morelli.models.recipes import Model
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
    model: Model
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


class ReproducedRow(Record):
    title: str
    paper: dict[str, float]
    accuracy: dict[str, float]  # on the test split; empty if the row was not run
    versions: list[str]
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
