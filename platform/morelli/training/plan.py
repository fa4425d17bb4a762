"""A plan: all that a worker needs for its part of a run, short of the data itself."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import torch

from morelli.errors import MorelliError
from morelli.models.architecture import BackboneManifest, StoredBackbone
from morelli.models.network import Head, Network
from morelli.models.settings import Settings
from morelli.training.batches import Blobs, Examples, Lanes, Loader
from morelli.training.loop import Trainer
from morelli.training.objectives import Objective

R = TypeVar("R", bound=Settings, covariant=True)


class NothingToLearn(MorelliError):
    """The collection lacks the labels that a model needs."""


@dataclass(frozen=True)
class Plan(ABC, Generic[R]):
    recipe: R
    training: Examples
    validation: Examples
    measure: ClassVar[str]  # the name of the validation score

    @property
    @abstractmethod
    def parts(self) -> list[str]:
        """The names of that score's parts."""

    @abstractmethod
    def new_head(self, backbone: BackboneManifest) -> Head: ...

    @abstractmethod
    def objective(self) -> Objective: ...

    @property
    def lanes(self) -> Lanes:
        return Lanes.of(len(self.training.keys), self.recipe)

    def trainer(
        self, backbone: StoredBackbone, data: Blobs, device: torch.device, rank: int = 0, workers: int = 1
    ) -> Trainer:
        """One worker's part of the run. `data` holds images if the recipe trains the backbone, and else features."""
        module = preprocessing = None
        if self.recipe.train_blocks:
            module, preprocessing = backbone.load(), backbone.manifest.architecture.preprocessing
            module.train_upper(self.recipe.train_blocks)
        torch.manual_seed(self.recipe.seed)
        model = Network(self.new_head(backbone.manifest), module)
        loader = Loader(
            self.training, self.validation, data, self.lanes, self.recipe.seed, preprocessing, rank, workers
        )
        return Trainer(model, self.recipe, self.objective(), loader, device)
