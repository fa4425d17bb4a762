"""The attribute classifiers' recipes: their settings, and the four that come ready."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from pydantic import Field, NonNegativeFloat, field_validator, model_validator

from morelli.errors import MorelliError
from morelli.models.settings import RESNET50, ConfigFile, Names, Settings, changed, named


class Recipe(Settings):
    attributes: Names = Field((), description="An attribute to learn. By default, all that have the labels.")
    lambdas: dict[str, NonNegativeFloat] = Field(
        {}, description="Loss weights, as type=0.4,author=0.3. They sum to 1; other attributes share what is left."
    )
    graph_weight: float = Field(0, ge=0, lt=1, description="λe: the graph projection's share of the loss.")
    walk_p: float = Field(1, ge=0.05, le=20, description="node2vec's p. Above 1, walks turn back less.")
    walk_q: float = Field(1, ge=0.05, le=20, description="node2vec's q. Below 1, walks stray further.")
    evidence: bool = Field(False, description="context: add the evidence of similar works and of the graph.")
    beside: Names = Field((), description="baseline: a MODEL@VERSION whose answers join the features.")
    captions: str = Field("", description="baseline: a column whose words join the features.")
    captioner: str = Field("", description="baseline: a Hugging Face captioning model whose words join them.")
    min_class_works: int = Field(11, ge=1, description="Training works that a class needs; rarer ones are Unknown.")
    label_smoothing: float = Field(0.1, ge=0, lt=1, description="Probability spread evenly over all classes.")

    @field_validator("lambdas", mode="before")
    @classmethod
    def _parse_pairs(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        pairs = [pair.split("=") for pair in value.split(",")]
        if any(len(pair) != 2 for pair in pairs):
            raise ValueError("write them as type=0.4,author=0.3")
        return {name.strip(): weight.strip() for name, weight in pairs}

    @model_validator(mode="after")
    def _lambdas_fit(self) -> Self:
        if not sum(self.lambdas.values()) <= 1.001:
            raise ValueError(f"The lambdas sum to {sum(self.lambdas.values()):g}, and must sum to 1")
        return self

    @model_validator(mode="after")
    def _one_side_input(self) -> Self:
        if sum(map(bool, (self.beside, self.captions, self.captioner))) > 1:
            raise ValueError("Give only one of --beside, --captions and --captioner")
        return self

    @property
    def has_captions(self) -> bool:
        return bool(self.captions or self.captioner)

    @property
    def searchable(self) -> set[str]:
        return super().searchable | {"label_smoothing", *(["graph_weight"] if self.graph_weight else [])}

    def ranges(self) -> dict[str, Any]:
        return super().ranges() | ({"graph_weight": {"low": 0.01, "high": 0.9}} if self.graph_weight else {})

    def task_weights(self, attributes: Sequence[str]) -> list[float]:
        """The λ of each attribute."""
        if unknown := self.lambdas.keys() - set(attributes):
            raise MorelliError(f"The lambdas name {min(unknown)}, but the run learns only {', '.join(attributes)}.")
        left, others = 1 - sum(self.lambdas.values()), [name for name in attributes if name not in self.lambdas]
        if not others and not math.isclose(left, 0, abs_tol=0.011):
            raise MorelliError(f"The lambdas sum to {1 - left:g}, and must sum to 1.")
        weights = [self.lambdas[name] if name in self.lambdas else max(0, left) / len(others) for name in attributes]
        return [weight / sum(weights) for weight in weights]


def default() -> Recipe:
    """Frozen SigLIP 2: the best result for the time."""
    return Recipe()


def finetune() -> Recipe:
    """The same with its upper blocks trained, for GPUs."""
    return Recipe(train_blocks=4, batch_size=128, epochs=12)


def paper() -> Recipe:
    """The settings of Garcia, Renoust and Nakashima's own code."""
    return Recipe(
        backbone=RESNET50,
        taps=0,
        train_blocks=-1,
        standardise=False,
        hidden=0,
        dropout=0,
        label_smoothing=0,
        optimizer="sgd",
        learning_rate=1e-3,
        backbone_learning_rate=1e-3,
        weight_decay=0,
        schedule="constant",
        batch_size=28,
        min_steps=1,
        epochs=300,
        patience=30,
    )


def tiny() -> Recipe:
    """Runs in seconds and downloads nothing."""
    return Recipe(backbone="tiny", taps=3, hidden=64, dropout=0.1, min_class_works=3, learning_rate=1e-2, epochs=6)


RECIPES: dict[str, Callable[[], Recipe]] = {recipe.__name__: recipe for recipe in (default, finetune, paper, tiny)}


# The four models are configurations of one. These are the settings that belong to a model, with its defaults.
MODELS: dict[str, dict[str, Any]] = {
    "mtl": {},
    "kgm": {"graph_weight": 0.1, "walk_p": 1, "walk_q": 1},
    "context": {"graph_weight": 0.1, "walk_p": 1, "walk_q": 1, "evidence": True},
    "baseline": {"beside": (), "captions": "", "captioner": ""},
}
SINGLE_TASK = ("kgm", "baseline")
MODEL_NAMES = (*MODELS, "media", "retrieval")


def model_named(name: str) -> str:
    if name.lower() not in MODEL_NAMES:
        raise MorelliError(f"There is no model {name!r}. There are: {', '.join(MODEL_NAMES)}.")
    return name.lower()


def resolve(model: str, name: str, config: ConfigFile, settings: Mapping[str, Any]) -> Recipe:
    """A named recipe for a model, changed by a YAML file, and then by single settings."""
    base = named(RECIPES, name)
    recipe = changed(base.model_copy(update=MODELS[model]), config, settings)
    for owner, own in MODELS.items():
        for setting in own.keys() - MODELS[model].keys():
            if getattr(recipe, setting) != getattr(base, setting):
                raise MorelliError(f"{setting} is a setting of {owner}, and not of {model}.")
    if model in SINGLE_TASK and len(recipe.attributes) > 1:
        raise MorelliError(f"A {model} model learns one attribute. Train one for each, or train mtl or context.")
    return recipe
