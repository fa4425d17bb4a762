"""What a sweep searches: a range or some choices for each setting."""

from collections.abc import Mapping, Sequence
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from pydantic import AliasChoices, Field

from morelli.errors import MorelliError
from morelli.models.settings import ConfigFile, Settings, read_yaml, spelled
from morelli.store.manifest import Record

Space = dict[str, BaseDistribution]
Point = dict[str, Any]

LAMBDA = "λ "  # before an attribute's name. A point holds free weights, and their shares of the sum are the λ


class _Range(Record):
    low: float = Field(validation_alias=AliasChoices("low", "min"), allow_inf_nan=False)
    high: float = Field(validation_alias=AliasChoices("high", "max"), allow_inf_nan=False)
    log: bool = False


def space_of(recipe: Settings, tasks: Sequence[str], additions: Mapping[str, Any] | ConfigFile) -> Space:
    """The recipe's own ranges, changed by a mapping or a YAML file. `tasks` are those that have a λ."""
    added = spelled(additions) if isinstance(additions, Mapping) else read_yaml(additions) if additions else {}
    if added.get("lambdas") is not None:
        raise MorelliError("The lambdas are searched on their simplex. `lambdas: null` keeps the recipe's.")
    space: Space = {}
    if len(tasks) > 1 and "lambdas" not in added:
        space = {LAMBDA + task: FloatDistribution(0, 1) for task in tasks}
    for name, values in (recipe.ranges() | added).items():
        if values is not None:
            space[name] = _distribution(recipe, name, values)
        elif name not in type(recipe).model_fields:
            recipe.checked({name: values})
    if not space:
        raise MorelliError("The space leaves nothing to search.")
    return space


def _distribution(recipe: Settings, name: str, values: Any) -> BaseDistribution:
    def checked(value: Any) -> Any:
        return getattr(recipe.checked(recipe.model_dump() | {name: value}), name)

    if name in type(recipe).model_fields and name not in recipe.searchable:
        raise MorelliError(
            f"A sweep of this model cannot search {name}, since its trials share their data and their measure. Give it "
            f"as a flag, in one sweep for each value. It can search: {', '.join(sorted(recipe.searchable))}."
        )
    if not isinstance(values, Mapping):
        if not (choices := [checked(value) for value in (values if isinstance(values, list | tuple) else [values])]):
            raise MorelliError(f"The space gives {name} no choices.")
        return CategoricalDistribution(list(dict.fromkeys(choices)))
    try:
        bounds = _Range.checked(spelled(values))
    except MorelliError as error:
        raise MorelliError(f"Write the range of {name} as {{low: 0.1, high: 0.5}}, perhaps with log: true.") from error
    low, high = checked(bounds.low), checked(bounds.high)
    if isinstance(low, bool) or low > high or (bounds.log and low <= 0):
        raise MorelliError(f"The range of {name} must be of numbers, from low to high, and above 0 with log: true.")
    return (IntDistribution if isinstance(low, int) else FloatDistribution)(low, high, log=bounds.log)


def own_point(recipe: Settings, space: Space, weights: Mapping[str, float]) -> Point:
    return {
        name: weights[name.removeprefix(LAMBDA)] if name.startswith(LAMBDA) else getattr(recipe, name) for name in space
    }


def settings_at(point: Point) -> dict[str, Any]:
    weights = {name.removeprefix(LAMBDA): value for name, value in point.items() if name.startswith(LAMBDA)}
    lambdas = {"lambdas": {task: weight / sum(weights.values()) for task, weight in weights.items()}} if weights else {}
    return lambdas | {name: value for name, value in point.items() if not name.startswith(LAMBDA)}


def largest(space: Space, recipe: Settings, name: str) -> int:
    """Of a whole-number setting, in any trial."""
    searched = space.get(name)
    return int(max(getattr(recipe, name), getattr(searched, "high", 0), *getattr(searched, "choices", ())))
