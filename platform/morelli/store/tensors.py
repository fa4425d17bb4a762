"""Weights in the store, as safetensors."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from morelli.store.files import Store

if TYPE_CHECKING:
    from torch import Tensor

WEIGHTS_FILE = "weights.safetensors"


def weights_bytes(weights: Mapping[str, "Tensor"]) -> bytes:
    import safetensors.torch

    return safetensors.torch.save({name: value.contiguous() for name, value in weights.items()})


def read_weights(folder: Store) -> dict[str, "Tensor"]:
    """From a disk they are mapped, and not copied."""
    import safetensors.torch

    file = folder / WEIGHTS_FILE
    return safetensors.torch.load_file(file.uri) if file.is_local else safetensors.torch.load(file.read())
