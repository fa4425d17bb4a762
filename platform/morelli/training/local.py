"""The step loop in this process, on features that are at hand: for folds and comparisons, which publish nothing."""

import torch

from morelli import cluster
from morelli.models.architecture import StoredBackbone
from morelli.models.attributes import AttributeHead
from morelli.training.batches import Blobs
from morelli.training.plan import Plan


def fit_locally(plan: Plan, backbone: StoredBackbone, data: Blobs) -> AttributeHead:
    """The head of the best epoch, not yet calibrated."""
    trainer = plan.trainer(backbone, data, torch.device("cuda" if cluster.has_local_gpu() else "cpu"))
    for _ in trainer.epochs():
        pass
    trainer.model.load_state_dict(trainer.best_weights)
    return trainer.model.head.cpu()
