"""A backbone as the store keeps it, so that workers and servers need no model hub. Reading this needs no PyTorch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from morelli.models.preprocessing import Preprocessing
from morelli.store.files import Store, digest
from morelli.store.manifest import Manifest, Record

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


@dataclass(frozen=True)
class StoredBackbone:
    store: Store
    manifest: BackboneManifest

    @property
    def folder(self) -> Store:
        return self.store / "backbones" / self.manifest.key

    @classmethod
    def save(cls, store: Store, backbone: "Backbone") -> "StoredBackbone":
        import safetensors.torch
        import torch

        architecture = backbone.architecture
        weights = safetensors.torch.save({name: value.contiguous() for name, value in backbone.state_dict().items()})
        side = architecture.preprocessing.size
        with torch.inference_mode():
            width = backbone.eval()(torch.zeros(1, side, side, 3, dtype=torch.uint8)).shape[1]
        key = digest([digest(weights), architecture.taps, architecture.preprocessing.model_dump()])
        stored = cls(store, BackboneManifest(key=key, architecture=architecture, width=width))
        if not (stored.folder / "manifest.json").exists():
            (stored.folder / "weights.safetensors").write(weights)
            stored.manifest.save(stored.folder / "manifest.json")
        return stored

    def load(self) -> "Backbone":
        import safetensors.torch

        from morelli.models.backbones import build_backbone

        weights = safetensors.torch.load((self.folder / "weights.safetensors").read())
        return build_backbone(self.manifest.architecture, weights)
