"""The course of a sweep: which trial comes next, and what is kept of each. It knows nothing of how they are run."""

from morelli.store.files import Store
from morelli.training.history import best_epoch, read_history
from morelli.training.journal import CHECKPOINT
from morelli.training.space import Point, settings_at
from morelli.training.trials import Sweep, Trial, trial_folder


class Explorer:
    def __init__(self, folder: Store, sweep: Sweep, first: Point, parts: list[str], wanted: int) -> None:
        self.folder, self.sweep, self.first, self.parts = folder, sweep, first, parts
        self.unfinished = [trial for trial in sweep.trials if not trial.has_ended]
        self.left = sweep.left_of(wanted)

    def begin(self) -> Trial:
        if self.unfinished:
            trial = self.unfinished.pop(0).model_copy(update={"state": "running", "error": None})
        else:
            point = self.sweep.study().ask(self.sweep.distributions).params if self.sweep.trials else self.first
            trial = Trial(number=len(self.sweep.trials) + 1, point=point, settings=settings_at(point))
        self._record(trial)
        return trial

    def end(self, number: int, was_stopped: bool = False, error: str | None = None) -> None:
        history = read_history(trial_folder(self.folder, number))
        facts = {"state": "failed" if error else "stopped" if was_stopped else "finished", "error": error}
        scores = {}
        if history and history[-1].has_diverged:
            facts = {"state": "diverged"}
        elif history:
            best = best_epoch(history)
            scores = {
                "score": best.validation_score,
                "parts": dict(zip(self.parts, best.validation_parts, strict=True)),
            }
        leader = self.sweep.best
        self._record(self.sweep.trials[number - 1].model_copy(update={**facts, **scores, "epochs": len(history)}))
        for trial in (leader, self.sweep.trials[number - 1]):  # only the best one's weights will be needed
            if trial and trial.has_ended and trial != self.sweep.best:
                (trial_folder(self.folder, trial.number) / CHECKPOINT).remove()

    def _record(self, trial: Trial) -> None:
        self.sweep = self.sweep.with_trial(trial)
        self.sweep.save(self.folder / "manifest.json")
