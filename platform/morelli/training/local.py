"""The step loop in this process, on features that are at hand: for folds and comparisons, which publish nothing."""

from collections.abc import Mapping

import numpy as np
import torch

from morelli import cluster
from morelli.evaluation.metrics import calibrate
from morelli.features.runtime import Features
from morelli.models.architecture import StoredBackbone
from morelli.models.attributes import AttributeHead
from morelli.training.plan import Plan


def fit_locally(plan: Plan, backbone: StoredBackbone, features: Mapping[str, Features]) -> AttributeHead:
    data = {key: vector.data for key, vector in features.items()}
    trainer = plan.trainer(backbone, data, torch.device("cuda" if cluster.has_local_gpu() else "cpu"))
    for _ in trainer.epochs():
        pass
    trainer.model.load_state_dict(trainer.best_weights)
    head = trainer.model.head.cpu()
    if plan.validation.keys:
        calibrate(head, np.stack([features[key] for key in plan.validation.keys]), plan.validation.labels)
    return head
