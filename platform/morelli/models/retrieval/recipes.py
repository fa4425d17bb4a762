"""The retrieval models' recipes."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from pydantic import Field

from morelli.errors import MorelliError
from morelli.models.settings import RESNET50, ConfigFile, Settings, changed, named

Method = Literal["contrastive", "zero-shot", "context-aware", "cml", "amd", "cca"]


class RetrievalRecipe(Settings):
    method: Method = Field(
        "contrastive", description="retrieval: contrastive or zero-shot; the paper's context-aware, cml, amd or cca."
    )
    classifier: str = Field("", description="retrieval: the MODEL@VERSION to lean on. By default, what is served.")
    attribute: str = Field("author", description="The attribute of context-aware and amd.")
    dimensions: int = Field(256, ge=2, le=2048, description="retrieval: width of each learned space.")
    logits: bool = Field(False, description="retrieval: take the backbone's ImageNet logits for its features.")
    in_turns: bool = Field(False, description="retrieval: train the projections and the backbone in turns.")
    margin: float = Field(0.1, ge=0, lt=1, description="retrieval: Δ of the paper's loss.")
    negatives: float = Field(
        0.8, gt=0, lt=1, description="retrieval: the share of that loss's pairs that do not match."
    )
    attribute_weight: float = Field(
        0.01, ge=0, lt=0.5, description="amd: each attribute classifier's share of the loss."
    )

    @property
    def takes_turns(self) -> bool:
        return self.in_turns and self.train_blocks != 0

    @property
    def starts_from_backbone(self) -> bool:
        """Whether the backbone's own text and image space is part of the model's."""
        return self.method in ("contrastive", "zero-shot")

    @property
    def has_step_loop(self) -> bool:
        return self.method not in ("zero-shot", "cca")

    @property
    def searchable(self) -> set[str]:
        return super().searchable | {"dimensions", "margin", "negatives", "attribute_weight"}

    def ranges(self) -> dict[str, Any]:
        if not self.has_step_loop:
            raise MorelliError(f"{self.method} retrieval is not trained step by step, so it has nothing to sweep.")
        weight = {"attribute_weight": {"low": 0.001, "high": 0.3, "log": True}} if self.method == "amd" else {}
        return super().ranges() | weight


def default() -> RetrievalRecipe:
    return RetrievalRecipe(batch_size=1024, epochs=10, learning_rate=2e-3)


def finetune() -> RetrievalRecipe:
    return RetrievalRecipe(train_blocks=4, batch_size=256, epochs=12)


def paper() -> RetrievalRecipe:
    """Section 5.1 of Garcia, Renoust and Nakashima, and their code where it says more. AdamW without decay is Adam."""
    return RetrievalRecipe(
        method="context-aware",
        backbone=RESNET50,
        taps=0,
        train_blocks=-1,
        in_turns=True,
        logits=True,
        standardise=False,
        hidden=0,
        dropout=0,
        dimensions=128,
        learning_rate=1e-4,
        backbone_learning_rate=1e-4,
        weight_decay=0,
        schedule="constant",
        batch_size=28,
        min_steps=1,
        epochs=100,
    )


def tiny() -> RetrievalRecipe:
    return RetrievalRecipe(backbone="tiny", taps=3, hidden=64, dimensions=32, dropout=0.1, learning_rate=1e-2, epochs=6)


RECIPES: dict[str, Callable[[], RetrievalRecipe]] = {
    recipe.__name__: recipe for recipe in (default, finetune, paper, tiny)
}


def resolve(name: str, config: ConfigFile, settings: Mapping[str, Any]) -> RetrievalRecipe:
    recipe = changed(named(RECIPES, name), config, settings)
    return recipe if recipe.has_step_loop else recipe.model_copy(update={"train_blocks": 0})
