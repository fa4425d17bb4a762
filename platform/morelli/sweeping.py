"""`sweep`: search a model's settings, make a version of the best, and serve that if it beats the served one."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from optuna.distributions import distribution_to_json

from morelli import cluster
from morelli.collection.collection import Collection
from morelli.errors import MorelliError
from morelli.evaluation.contest import contest
from morelli.features.stage import Embedded
from morelli.managing import promote_version
from morelli.models.promotion import AnyVersion, Serving
from morelli.models.recipes import model_named
from morelli.models.settings import ConfigFile
from morelli.progress import progress
from morelli.store.files import Store, StoreRoot, digest
from morelli.store.leases import alone, leased
from morelli.store.manifest import Record
from morelli.store.shards import Shards
from morelli.training.explorer import Explorer
from morelli.training.journal import CHECKPOINT, INPUTS
from morelli.training.placement import check_placeable, place
from morelli.training.plan import Plan
from morelli.training.run import Run
from morelli.training.space import Space, own_point, space_of
from morelli.training.train import new_run, resolve
from morelli.training.trials import Sweep, Trial, trial_folder

MOST_TRIALS = 2000


class Swept(Record):
    model: str
    version: int
    sweep: str
    measure: str  # of each trial's score
    trials: list[Trial]
    best: Trial
    metrics: dict[str, Any]  # of the version, on the validation split
    promoted: bool
    notes: list[str]


@leased
def sweep(
    model: str,
    *,
    trials: int = 20,
    space: Mapping[str, Any] | ConfigFile = None,
    promote: bool = True,
    collection: str | None = None,
    store: StoreRoot = None,
    recipe: str = "default",
    config: ConfigFile = None,
    workers: int | None = None,
    device: cluster.Device = "auto",
    **settings: Any,
) -> Swept:
    """Run trials until the sweep has `trials` of them, so the same call resumes, and a larger number adds to it.

    `space` is a YAML file or a mapping that changes what is searched. `settings` are those of the model's recipes.
    """
    if not 1 <= trials <= MOST_TRIALS:
        raise MorelliError(f"--trials must be from 1 to {MOST_TRIALS:,}.")
    kind, opened = model_named(model), Collection.open(collection, store)
    run = new_run(opened, kind, recipe, resolve(kind, recipe, config, settings).for_one_run(), device)
    searched = space_of(run.recipe, list(run.task_weights), space)
    check_placeable(workers, device, run.batch_size)
    embedded = None if run.recipe.train_blocks else run.embed()
    distributions = {name: distribution_to_json(values) for name, values in searched.items()}
    name = digest([run.fingerprint, embedded and embedded.precision, distributions])[:12]
    with alone(opened.store, opened.name, name) as is_free:
        if not is_free:
            raise MorelliError(f"This very sweep is running already, as {name}. See `morelli runs`.")
        sweeping = _Sweeping(run, embedded, workers, opened.folder / "sweeps" / name, distributions)
        if sweeping.sweep.left_of(trials):
            sweeping.search(searched, trials)
        return sweeping.conclude(promote)


class _Sweeping:
    def __init__(
        self, run: Run[Any, Any], embedded: Embedded | None, workers: int | None, folder: Store, space: dict[str, str]
    ) -> None:
        self.run, self.embedded, self.workers = run, embedded, workers
        self.folder, self.file = folder, folder / "manifest.json"
        self.sweep = Sweep.load(self.file) if self.file.exists() else self._new(space)

    @cached_property
    def inputs(self) -> tuple[Plan[Any], list[Shards]]:
        return self.run.inputs(self.folder, self.embedded)

    def _new(self, space: dict[str, str]) -> Sweep:
        run, (plan, _) = self.run, self.inputs
        facts = {"model": run.model, "recipe_name": run.recipe_name, "backbone": run.backbone.manifest.key}
        return Sweep(recipe=run.recipe, measure=plan.measure, space=space, **facts)

    def search(self, space: Space, trials: int) -> None:
        run, (plan, data) = self.run, self.inputs
        begun = self.sweep.model_copy(update={"state": "begun", "error": None})
        explorer = Explorer(self.folder, begun, own_point(run.recipe, space, run.task_weights), plan.parts, trials)
        cluster.connect()
        from morelli.training import tuning  # Ray reads its settings on import, so only once it is connected

        placement = None if self.embedded else place(self.workers, run.device, run.batch_size)
        shared = tuning.Trials(plan, run.backbone, data, self.folder, placement)
        total = max(trials, len(begun.trials))
        with progress("Trials", total, done=total - explorer.left) as advance:
            tuning.run_trials(shared, explorer, run.device, advance)
        self.sweep = explorer.sweep

    def conclude(self, promote: bool) -> Swept:
        sweep, best = self.sweep, self.sweep.best
        if best is None:
            reason = f"No trial came to its end. The first: {sweep.trials[0].error or 'it diverged'}."
            sweep.model_copy(update={"state": "failed", "error": reason}).save(self.file)
            raise MorelliError(reason)
        version: AnyVersion = self._version_of(best)
        # Once only, or running a finished sweep again would undo a rollback.
        outcome = sweep.outcome if version.number == sweep.version else None
        outcome = outcome or (_challenge(version, self.run.device) if promote else None)
        sweep.model_copy(update={"state": "finished", "version": version.number, "outcome": outcome}).save(self.file)
        for scratch in (self.folder / INPUTS, trial_folder(self.folder, best.number) / CHECKPOINT):
            scratch.remove()
        failures = [f"Trial {trial.number} failed: {trial.error}" for trial in sweep.trials if trial.error]
        return Swept(
            model=sweep.model,
            version=version.number,
            sweep=self.folder.name,
            measure=sweep.measure,
            trials=sweep.trials,
            best=best,
            metrics=dict(version.manifest.metrics),
            promoted=version.reference in Serving.of(version.collection).answers.values(),
            notes=[*self.run.notes, *failures, outcome or f"To serve it: morelli promote {version.reference}"],
        )

    def _version_of(self, trial: Trial) -> Any:
        """From the trial's own weights. Its run's name finds it again, should the sweep be cut off after this."""
        run, folder = self.run, trial_folder(self.folder, trial.number)
        recipe = run.recipe.model_copy(update=trial.settings)
        winner = new_run(run.collection, run.model, run.recipe_name, recipe, run.device)
        name = f"{winner.fingerprint}-{self.folder.name}-{trial.number}"
        if made := [version for version in winner.earlier_versions() if version.manifest.run == name]:
            return made[0]
        if not (folder / CHECKPOINT).exists():  # it became a version, and `clean` has removed that
            return (winner.reuse() or winner.train(self.workers))[0]
        return winner.finish(winner.fitted(replace(self.inputs[0], recipe=winner.recipe), folder, self.embedded, name))


def _challenge(version: AnyVersion, device: cluster.Device) -> str:
    if getattr(version.manifest.recipe, "captions", None):
        return f"{version.reference} reads a column that a new image does not have, so it cannot be served."
    result = contest(version)
    if result and not result.is_won and result.served != [version.reference]:
        verdict = "stays served"
    else:
        promote_version(version, by_build=False, device=device)
        verdict = f"gives way to {version.reference}"
    if result is None or result.served == [version.reference]:
        return f"{version.reference} is served."
    scores = f"{result.served_score:.4f} against the winner's {result.challenger_score:.4f}"
    return f"{' with '.join(result.served)} {verdict}: on validation, it has {scores} in {result.measure}."
