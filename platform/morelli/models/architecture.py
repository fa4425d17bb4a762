"""A backbone as the store keeps it, so that workers and servers need no model hub. Reading this needs no PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from morelli.models.preprocessing import Pixels, Preprocessing
from morelli.store.files import Store, digest
from morelli.store.manifest import Manifest, Record
from morelli.store.tensors import WEIGHTS_FILE, read_weights, weights_bytes

if TYPE_CHECKING:
    from morelli.models.backbones import Backbone

Precision = Literal["fp32", "bf16", "int8"]


class Architecture(Record):
    name: str  # as the user gave it
    revision: str | None  # the hub's commit
    library: Literal["transformers", "timm", "tiny"]
    config: dict[str, Any]
    preprocessing: Preprocessing
    taps: int
    pooler: bool = True  # False where the checkpoint has no weights for the pooling layer


class BackboneManifest(Manifest):
    key: str  # names the weights, the taps and the preprocessing: all that features depend on but precision
    architecture: Architecture
    width: int
    token_width: int  # the channels of all taps together


@dataclass(frozen=True)
class StoredBackbone:
    store: Store
    manifest: BackboneManifest
    cpu_batch: ClassVar[int] = 1

    @property
    def folder(self) -> Store:
        return self.store / "backbones" / self.manifest.key

    def feature_folder(self, precision: str) -> Store:
        return self.store / "features" / f"{self.manifest.key}-{precision}"

    def reader(self) -> Callable[[bytes], Pixels]:
        return self.manifest.architecture.preprocessing.pixels

    @classmethod
    def save(cls, store: Store, backbone: "Backbone") -> "StoredBackbone":
        import torch

        architecture, weights = backbone.architecture, weights_bytes(backbone.state_dict())
        side = architecture.preprocessing.size
        with torch.inference_mode():
            features, *taps = backbone.eval()(torch.zeros(1, side, side, 3, dtype=torch.uint8))
        width, token_width = features.shape[1], sum(tokens.shape[2] for tokens in taps)
        key = digest([digest(weights), architecture.taps, architecture.preprocessing.model_dump()])
        stored = cls(store, BackboneManifest(key=key, architecture=architecture, width=width, token_width=token_width))
        if not (stored.folder / "manifest.json").exists():
            (stored.folder / WEIGHTS_FILE).write(weights)
            stored.manifest.save(stored.folder / "manifest.json")
        return stored

    def load(self) -> "Backbone":
        from morelli.models.backbones import build_backbone

        return build_backbone(self.manifest.architecture, read_weights(self.folder))
