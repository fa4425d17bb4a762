"""What the report says about sweeps: the trials, which settings mattered, and the trade between tasks."""

import warnings
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from morelli.collection.collection import Collection
from morelli.reporting.figures import INK, rendered, short
from morelli.training.space import LAMBDA, settings_at
from morelli.training.trials import Sweep, Trial, sweeps_of

FEWEST_FOR_IMPORTANCE = 6
GREY = "#b5b0a6"


@dataclass(frozen=True)
class SweepSection:
    sweep: Sweep
    parts: list[str]
    settings: dict[int, dict[str, object]]  # of each trial, with a λ of its own for each task
    course: str
    importance: str | None
    trade: str | None


def sweep_sections(collection: Collection) -> list[SweepSection]:
    """The latest sweep of each model."""
    latest = {sweep.model: sweep for sweep in sweeps_of(collection).values() if sweep.best}
    private = set(collection.manifest.attributes) - set(collection.public_attributes)
    return [_section(sweep, private) for sweep in latest.values()]


def _section(sweep: Sweep, private: set[str]) -> SweepSection:
    scored = [trial for trial in sweep.trials if trial.score is not None]
    parts = [name for name in scored[0].parts if name not in private]
    tasks = [name for name in parts if LAMBDA + name in sweep.space]
    settings = {
        trial.number: {LAMBDA + task: trial.settings["lambdas"][task] for task in tasks}
        | {name: value for name, value in trial.settings.items() if name != "lambdas"}
        for trial in sweep.trials
    }
    importance = _importance(sweep, list(settings[1])) if len(scored) >= FEWEST_FOR_IMPORTANCE else None
    return SweepSection(
        sweep, parts, settings, _course(sweep, scored), importance, _trade(scored, tasks) if tasks else None
    )


def _colours(trials: list[Trial]) -> list[str]:
    return [INK if trial.state == "finished" else GREY for trial in trials]


def _course(sweep: Sweep, trials: list[Trial]) -> str:
    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.scatter([trial.number for trial in trials], [trial.score or 0 for trial in trials], 22, _colours(trials))
    if trials[0].number == 1:
        axes.axhline(trials[0].score or 0, color=INK, linewidth=0.8, linestyle=":")
    axes.set(xlabel="trial", ylabel=sweep.measure)
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.spines[["top", "right"]].set_visible(False)
    return rendered(figure)


def _importance(sweep: Sweep, names: list[str]) -> str:
    """Of the λ themselves, and not of the free weights that they are searched through."""
    import optuna

    searched, study = sweep.study(), optuna.create_study(direction="maximize")
    for trial in searched.trials:
        shares = {LAMBDA + task: share for task, share in settings_at(trial.params).get("lambdas", {}).items()}
        facts = {"params": trial.params | shares, "distributions": trial.distributions}
        study.add_trial(optuna.trial.create_trial(value=trial.value, **facts))  # type: ignore[arg-type]
    with warnings.catch_warnings(action="ignore"):
        found = optuna.importance.get_param_importances(
            study, evaluator=optuna.importance.PedAnovaImportanceEvaluator()
        )
    shown = {short(name.replace("_", " ")): share for name, share in reversed(found.items()) if name in names}
    figure = Figure(figsize=(4.2, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.barh(list(shown), list(shown.values()), color=INK)
    axes.set(xlabel="importance")
    axes.spines[["top", "right"]].set_visible(False)
    return rendered(figure)


def _trade(trials: list[Trial], tasks: list[str]) -> str:
    columns = min(4, len(tasks))
    rows = -(-len(tasks) // columns)
    figure = Figure(figsize=(2.7 * columns, 2.7 * rows), layout="constrained")
    for at, task in enumerate(tasks, start=1):
        axes = figure.add_subplot(rows, columns, at)
        points = np.array([[trial.settings["lambdas"][task], trial.parts[task]] for trial in trials])
        axes.scatter(points[:, 0], points[:, 1], 18, _colours(trials))
        axes.set(xlabel=short(LAMBDA + task), ylabel=f"{short(task)} accuracy")
        axes.spines[["top", "right"]].set_visible(False)
    return rendered(figure)
