"""A trainer's state in the store. It is replaced whole, so a kill or a full disk leaves the one before."""

from collections.abc import Mapping
from typing import Any

import torch

from morelli.store.files import Store
from morelli.training.journal import CHECKPOINT


def save_checkpoint(folder: Store, state: Mapping[str, Any]) -> None:
    with (folder / CHECKPOINT).writing() as file:
        try:
            torch.save(dict(state), file)
        except RuntimeError as error:  # which is how PyTorch passes on a failed write
            raise error.__context__ or error from None


def load_checkpoint(folder: Store) -> dict[str, Any] | None:
    if not (folder / CHECKPOINT).exists():
        return None
    with (folder / CHECKPOINT).open() as file:
        return dict(torch.load(file, map_location="cpu", weights_only=True))
