"""The step loop, for every recipe. Plain PyTorch: it works together with others wherever a process group exists."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor, distributed, nn

from morelli.features.runtime import cpu_has_bf16
from morelli.models.network import BatchDropout, Network
from morelli.models.settings import Settings
from morelli.training.batches import Batch, Loader
from morelli.training.history import Epoch, best_epoch
from morelli.training.objectives import Objective, Validation

IMAGES_FOR_STATISTICS = 256  # enough to standardise the features of a backbone that is about to change anyway


class Trainer:
    def __init__(
        self, model: Network, recipe: Settings, objective: Objective, loader: Loader, device: torch.device
    ) -> None:
        self.recipe, self.objective, self.loader, self.device = recipe, objective, loader, device
        if loader.workers > 1 and device.type == "cuda" and model.backbone is not None:
            from timm.layers import convert_sync_batchnorm  # PyTorch's own drops the activations in timm's norm layers

            model = convert_sync_batchnorm(model)
        self.model = model.to(device)
        for module in model.modules():
            if isinstance(module, BatchDropout):
                module.share = (loader.own_lanes, loader.lanes.count)
        self.optimizer = _optimizer(model, recipe)
        self.scheduler = torch.optim.lr_scheduler.LambdaLR(self.optimizer, self._learning_rate_factor)
        self.history: list[Epoch] = []
        self.best_weights: dict[str, Tensor] = {}

    @property
    def best(self) -> Epoch:
        return best_epoch(self.history)

    @property
    def finished(self) -> bool:
        if not self.history:
            return False
        last = self.history[-1]
        stalled = last.epoch - self.best.epoch >= self.recipe.patience
        return last.epoch >= self.recipe.epochs or stalled or last.has_diverged

    def epochs(self) -> Iterator[Epoch]:
        """Train to the end, pausing after each epoch so that the caller can report it and save `state_dict`."""
        if not self.history and self.recipe.standardise:
            self._standardise()
        stepper: nn.Module = self.model
        if self.loader.workers > 1:
            unused = self.model.backbone is not None  # such as a mask token
            stepper = nn.parallel.DistributedDataParallel(self.model, find_unused_parameters=unused)
        while not self.finished:
            number = len(self.history) + 1
            loss = self._train_epoch(stepper, number)
            self.history.append(Epoch(number, loss, *self.validate()))
            if self.best.epoch == number:
                self.best_weights = {
                    name: value.to("cpu", copy=True) for name, value in self.model.state_dict().items()
                }
            yield self.history[-1]

    def _train_epoch(self, stepper: nn.Module, number: int) -> float:
        torch.manual_seed(self.recipe.seed * 100_003 + number)  # so a resumed epoch draws what an unbroken one does
        stepper.train()
        total = torch.zeros((), device=self.device)
        head_rests = self.recipe.takes_turns and self.model.backbone is not None and is_backbones_turn(self.history)
        self.model.backbone_rests = self.recipe.takes_turns and not head_rests
        for batch in self.loader.training_batches(number):
            loss = self.objective.loss(*self._run(stepper, batch), self.loader)
            # DDP averages the workers' gradients, and the goal is the mean over the whole batch.
            (loss * self.loader.workers / self.loader.lanes.count).backward()
            if head_rests:
                self.model.head.zero_grad()
            self.optimizer.step()
            self.optimizer.zero_grad()
            self.scheduler.step()
            total += loss.detach()
        return self.loader.summed(total).item() / self.loader.lanes.rows

    @torch.no_grad()
    def validate(self) -> Validation:
        self.model.eval()
        if self.loader.workers > 1:
            for buffer in self.model.buffers():  # score the batch-norm statistics that will be saved
                distributed.broadcast(buffer, src=0)
        results = (self._run(self.model, batch) for batch in self.loader.validation_batches())
        return self.objective.validate(results, self.loader, self.device)

    def _run(self, model: nn.Module, batch: Batch) -> tuple[Any, Batch]:
        batch = batch.to(self.device)
        with self._autocast():
            return model(batch.inputs, batch.side), batch

    @torch.no_grad()
    def _standardise(self) -> None:
        head, lanes = self.model.head, self.loader.lanes
        steps = lanes.steps if self.model.backbone is None else -(-IMAGES_FOR_STATISTICS // lanes.count)
        moments = torch.zeros(3, len(head.mean), dtype=torch.float64, device=self.device)
        for inputs, *_ in itertools.islice(self.loader.training_batches(0, augment=False), steps):
            features = self.model.eval().features(inputs.to(self.device)).double()
            moments += torch.stack([torch.ones_like(features), features, features**2]).sum(1)
        count, total, squares = self.loader.summed(moments)
        deviation = (squares / count - (total / count) ** 2).clamp(min=0).sqrt()
        head.mean.copy_(total / count)
        head.scale.copy_(deviation.clamp(min=0.01 * deviation.mean().item() + 1e-8))  # a constant feature stays small

    def _learning_rate_factor(self, step: int) -> float:
        """One cycle: a cosine up over the first 30% of the steps, and another down to nothing."""
        if self.recipe.schedule == "constant":
            return 1
        done = (step + 0.5) / (self.recipe.epochs * self.loader.lanes.steps)
        phase = done / 0.3 if done < 0.3 else (1 - done) / 0.7
        return (1 - math.cos(math.pi * phase)) / 2

    def _autocast(self) -> torch.autocast:
        is_gpu = self.device.type == "cuda"
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False) if is_gpu else cpu_has_bf16()
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.recipe.mixed_precision and has_bf16)

    def state_dict(self) -> dict[str, Any]:
        parts = {name: getattr(self, name).state_dict() for name in ("model", "optimizer", "scheduler")}
        return parts | {"best_weights": self.best_weights, "history": [asdict(epoch) for epoch in self.history]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in ("model", "optimizer", "scheduler"):
            getattr(self, name).load_state_dict(state[name])
        self.best_weights = state["best_weights"]
        self.history = [Epoch(**epoch) for epoch in state["history"]]


def is_backbones_turn(history: Sequence[Epoch]) -> bool:
    """The head begins, and the turn passes with each epoch that is not the best so far."""
    return sum(best_epoch(history[: at + 1]) is not epoch for at, epoch in enumerate(history)) % 2 == 1


def _optimizer(model: Network, recipe: Settings) -> torch.optim.Optimizer:
    groups: list[dict[str, Any]] = [
        {"params": [p for p in model.head.parameters() if p.requires_grad], "lr": recipe.learning_rate}
    ]
    if model.backbone is not None:
        trained = [parameter for parameter in model.backbone.parameters() if parameter.requires_grad]
        groups.append({"params": trained, "lr": recipe.backbone_learning_rate})
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=0.9, weight_decay=recipe.weight_decay)
    return torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)
