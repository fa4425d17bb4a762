"""A sweep's manifest: all its trials so far. The search keeps no other state, so this is all that a resume needs."""

from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from morelli.collection.collection import Collection
from morelli.store.files import Store
from morelli.store.manifest import Record
from morelli.training.journal import RunManifest

if TYPE_CHECKING:
    from optuna import Study
    from optuna.distributions import BaseDistribution


class Trial(Record):
    number: int  # from 1, which has the recipe's own settings
    point: dict[str, Any]
    settings: dict[str, Any]  # the point, as a recipe takes it
    # "stopped" is by the scheduler, for falling behind. A resume tries again those that are running or failed.
    state: Literal["running", "finished", "stopped", "diverged", "failed"] = "running"
    epochs: int = 0
    score: float | None = None  # on validation, at its best epoch
    parts: dict[str, float] = Field({})
    error: str | None = None

    @property
    def has_ended(self) -> bool:
        return self.state not in ("running", "failed")


class Sweep(RunManifest):
    measure: str
    space: dict[str, str]  # each setting's distribution, in Optuna's JSON
    trials: list[Trial] = Field([])
    version: int | None = None  # made of the best trial
    outcome: str | None = None  # whether that was promoted, and why

    @property
    def best(self) -> Trial | None:
        """Of those that ran to their end. Of equals, the earlier."""
        finished = [trial for trial in self.trials if trial.state == "finished"]
        return max(finished, key=lambda trial: trial.score or 0, default=None)

    def left_of(self, wanted: int) -> int:
        """How many trials have still to run."""
        return max(wanted, len(self.trials)) - sum(trial.has_ended for trial in self.trials)

    def with_trial(self, trial: Trial) -> "Sweep":
        others = [other for other in self.trials if other.number != trial.number]
        return self.model_copy(update={"trials": sorted([*others, trial], key=lambda each: each.number)})

    @property
    def distributions(self) -> dict[str, "BaseDistribution"]:
        from optuna.distributions import json_to_distribution

        return {name: json_to_distribution(text) for name, text in self.space.items()}

    def study(self) -> "Study":
        """Optuna's view of the trials that have ended."""
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=len(self.trials))
        study, distributions = optuna.create_study(direction="maximize", sampler=sampler), self.distributions
        for trial in (trial for trial in self.trials if trial.has_ended):
            try:
                value = 0 if trial.state == "diverged" else trial.score
                study.add_trial(optuna.trial.create_trial(params=trial.point, distributions=distributions, value=value))
            except ValueError:  # the recipe's own settings may lie outside the space
                continue
        return study


def sweeps_of(collection: Collection) -> dict[Store, Sweep]:
    """By their folders, oldest first."""
    folders = [collection.folder / "sweeps" / name for name in (collection.folder / "sweeps").names()]
    found = {folder: Sweep.load(folder / "manifest.json") for folder in folders if (folder / "manifest.json").exists()}
    return dict(sorted(found.items(), key=lambda item: item[1].began))


def trial_folder(sweep: Store, number: int) -> Store:
    return sweep / "trials" / str(number)
