"""The step loop in this process, on features that are at hand: for folds and comparisons, which publish nothing."""

from typing import Any

import torch

from morelli import cluster
from morelli.models.architecture import StoredBackbone
from morelli.training.batches import Blobs
from morelli.training.plan import Plan


def fit_locally(plan: Plan[Any], backbone: StoredBackbone, data: Blobs) -> Any:
    """The head of the best epoch, not yet calibrated."""
    trainer = plan.trainer(backbone, data, torch.device("cuda" if cluster.has_local_gpu() else "cpu"))
    for _ in trainer.epochs():
        pass
    trainer.model.load_state_dict(trainer.best_weights)
    return trainer.model.head.cpu()
