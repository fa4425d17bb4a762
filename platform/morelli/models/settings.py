"""The settings that every model's recipes share, and how a user's file and flags change a recipe."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, Field

from morelli.errors import MorelliError
from morelli.store.manifest import Record

SIGLIP = "google/siglip2-base-patch16-224"
RESNET50 = "timm/resnet50.tv_in1k"  # plain `resnet50` means other weights than the paper's
LAST_MAP = -1  # in place of a number of taps: the features are the last block's whole output, unpooled

ConfigFile = str | os.PathLike[str] | None
# Given one by one, or with commas between them.
Names = Annotated[
    tuple[str, ...],
    AfterValidator(lambda texts: tuple(name.strip() for text in texts for name in text.split(",") if name.strip())),
]


class Settings(Record):
    backbone: str = Field(SIGLIP, description="A timm or Hugging Face vision model, or a folder that holds one.")
    taps: int = Field(4, ge=0, description="Evenly spaced blocks whose token means join the pooled vector.")
    train_blocks: int = Field(0, ge=-1, description="Upper backbone blocks to train: 0 for none, -1 for all of it.")
    standardise: bool = Field(True, description="Give each feature zero mean and unit variance.")
    hidden: int = Field(1024, ge=0, description="Width of the hidden layer; 0 leaves it out.")
    dropout: float = Field(0.3, ge=0, lt=1, description="Dropout before and after the hidden layer.")
    optimizer: Literal["adamw", "sgd"] = Field("adamw", description="adamw, or sgd with momentum 0.9.")
    learning_rate: float = Field(1e-3, gt=0, description="Peak learning rate of all but the backbone.")
    backbone_learning_rate: float = Field(2e-5, gt=0, description="Peak learning rate of the trained blocks.")
    weight_decay: float = Field(0.1, ge=0, description="Weight decay.")
    schedule: Literal["one-cycle", "constant"] = Field("one-cycle", description="one-cycle or constant.")
    batch_size: int = Field(256, ge=1, description="Images in a step, over all workers together.")
    min_steps: int = Field(
        16, ge=1, description="A small collection gets smaller batches, for this many steps an epoch."
    )
    epochs: int = Field(15, ge=1, description="The most epochs to train.")
    patience: int = Field(10, ge=1, description="Epochs without a better validation score before stopping.")
    mixed_precision: bool = Field(True, description="Train in bf16 where the hardware has it.")
    seed: int = Field(0, ge=0, lt=2**32, description="Seed of the weights, the order of batches and the augmentation.")

    @property
    def backbone_taps(self) -> int:
        return self.taps

    @property
    def takes_turns(self) -> bool:
        """Whether the head and the backbone are trained in turns, and not together."""
        return False

    @property
    def searchable(self) -> set[str]:
        """The settings that a sweep's trials can differ in, since they change neither the data nor the measure."""
        unused = set() if self.train_blocks else {"backbone_learning_rate"}
        return Settings.model_fields.keys() - {"backbone", "taps", "train_blocks", *unused}

    def ranges(self) -> dict[str, Any]:
        """What a sweep searches by default, beside the λ of each task."""
        rates = [name for name in ("learning_rate", "backbone_learning_rate") if name in self.searchable]
        return {name: {"low": getattr(self, name) / 5, "high": getattr(self, name) * 10, "log": True} for name in rates}

    def for_one_run(self) -> Self:
        return self


R = TypeVar("R", bound=Settings)


def named(recipes: Mapping[str, Callable[[], R]], name: str) -> R:
    if name not in recipes:
        raise MorelliError(
            f"There is no recipe {name!r}. There are: {', '.join(recipes)}. A YAML file goes in --config."
        )
    return recipes[name]()


def changed(recipe: R, config: ConfigFile, settings: Mapping[str, Any]) -> R:
    """By a YAML file, and then by single settings."""
    return recipe.checked({**recipe.model_dump(), **(read_yaml(config) if config else {}), **settings})


def read_yaml(path: str | os.PathLike[str]) -> dict[str, Any]:
    import yaml

    try:
        content = yaml.safe_load(Path(path).expanduser().read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise MorelliError(f"Cannot read the settings in {path}: {error}") from error
    if not isinstance(content, dict):
        raise MorelliError(f"{path} must hold one setting a line, such as `epochs: 20`.")
    return spelled(content)


def spelled(settings: Mapping[Any, Any]) -> dict[str, Any]:
    """With their names as the code spells them."""
    return {str(name).strip().lower().replace("-", "_").replace(" ", "_"): value for name, value in settings.items()}
