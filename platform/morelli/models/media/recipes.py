"""The media models' recipes."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from morelli.errors import MorelliError
from morelli.models.settings import LAST_MAP, ConfigFile, Names, Settings, changed, named


class MediaRecipe(Settings):
    head: Literal["linear", "gap", "fc"] = Field(
        "linear", description="media: linear, on token means; or the paper's gap or fc, on the last feature map."
    )
    media: Names = Field(("ten",), description="media: ten, four, or your own, as oil,gouache,encaustic=wax.")
    min_side: int = Field(64, ge=0, description="media: leave out images whose short side has fewer pixels.")
    max_side: int = Field(0, ge=0, description="media: leave out images whose long side has more; 0 for no limit.")
    per_artist: int = Field(50, ge=0, description="media: the most works of one artist in one medium; 0 for no limit.")
    exclude: str = Field("", description="media: a table of works to leave out, with columns id and reason.")
    crop_borders: bool = Field(False, description="media: cut off plain borders and mounts.")
    by_artist: bool = Field(True, description="media: keep each artist's works in one split.")
    min_medium_works: int = Field(15, ge=3, description="media: works that a medium needs.")
    folds: int = Field(0, ge=0, le=20, description="media: test on one of so many folds, in place of 70/15/15.")
    fold: int = Field(1, ge=1, description="media: that fold's number.")
    balance: float = Field(0.75, ge=0, le=1, description="media: at 1 each medium weighs the same; at 0 each work.")
    runs: int = Field(1, ge=1, description="media: seeds to train, each to a version of its own.")

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.train_blocks or self.hidden:
            raise ValueError("A media model has a frozen backbone and no hidden layer, which its heat maps depend on")
        if self.folds == 1 or self.fold > max(1, self.folds):
            raise ValueError("--folds must be at least 2, and --fold at most that")
        if self.head == "linear" and not self.taps:
            raise ValueError("The linear head reads token means, so --taps must be at least 1")
        return self

    @property
    def backbone_taps(self) -> int:
        return self.taps if self.head == "linear" else LAST_MAP

    @property
    def searchable(self) -> set[str]:
        return super().searchable - {"hidden"} | {"balance"}

    def ranges(self) -> dict[str, Any]:
        return super().ranges() | {"balance": {"low": 0, "high": 1}}

    def for_one_run(self) -> Self:
        return self.model_copy(update={"runs": 1})


def default() -> MediaRecipe:
    """On the token means that the classifiers use, so that no image goes through the backbone again."""
    return MediaRecipe(hidden=0, patience=15, batch_size=128)


def paper() -> MediaRecipe:
    """The paper's settings. It names neither its optimiser, nor its dropout, nor its limits."""
    return MediaRecipe(
        head="gap",
        backbone="timm/vgg19.tv_in1k",
        standardise=False,
        hidden=0,
        dropout=0.5,
        crop_borders=True,
        balance=0,
        runs=5,
        optimizer="sgd",
        learning_rate=1e-3,
        weight_decay=0,
        schedule="constant",
        batch_size=32,
        min_steps=1,
        epochs=100,
        patience=100,
    )


def tiny() -> MediaRecipe:
    return MediaRecipe(backbone="tiny", taps=3, hidden=0, dropout=0.1, min_medium_works=6, learning_rate=1e-2, epochs=6)


RECIPES: dict[str, Callable[[], MediaRecipe]] = {recipe.__name__: recipe for recipe in (default, paper, tiny)}


def resolve(name: str, config: ConfigFile, settings: Mapping[str, Any]) -> MediaRecipe:
    if name == "finetune":
        raise MorelliError("A media model's backbone stays frozen. Its recipes are default, paper and tiny.")
    return changed(named(RECIPES, name), config, settings)
