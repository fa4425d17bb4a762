"""A sweep's trials under Ray Tune, with ASHA to stop those that fall behind."""

import io
import math
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, redirect_stdout
from dataclasses import asdict, dataclass, replace
from types import SimpleNamespace
from typing import Any, cast
from unittest import mock

import ray
import torch
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from morelli import cluster
from morelli.capacity import Capacity
from morelli.models.architecture import StoredBackbone
from morelli.models.settings import Settings
from morelli.store.files import Store
from morelli.store.shards import Shards, packed, unpacked
from morelli.training import distributed
from morelli.training.batches import Blobs
from morelli.training.checkpoints import save_checkpoint
from morelli.training.explorer import Explorer
from morelli.training.history import Epoch, read_history, record_epoch
from morelli.training.journal import last_line
from morelli.training.placement import Placement
from morelli.training.plan import Plan
from morelli.training.space import largest
from morelli.training.trials import trial_folder

FIRST_RUNG = 3  # epochs. A third of the trials go on from there, and a third of those from three times as many
GPU_FOR_A_TRIAL = 0.25  # on cached features
SLICES_IN_BLOCK = 32
_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # or Ctrl-C would look like the sweep's end
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # a failure has no score
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
}


@dataclass(frozen=True)
class Trials:
    """What all trials of a sweep share."""

    plan: Plan[Settings]
    backbone: StoredBackbone
    data: Sequence[Shards]
    folder: Store
    placement: Placement | None  # of each trial's own Ray Train run; None on cached features

    def plan_with(self, settings: dict[str, Any]) -> Plan[Settings]:
        return replace(self.plan, recipe=self.plan.recipe.model_copy(update=settings))

    def run_cached(self, config: dict[str, Any], data: Blobs, report: Callable[[Epoch], None]) -> None:
        plan, folder = self.plan_with(config["settings"]), trial_folder(self.folder, config["number"])
        trainer = plan.trainer(self.backbone, data, torch.device("cuda" if _has_gpu() else "cpu"))
        for epoch in trainer.epochs():
            record_epoch(folder, trainer.history, plan.parts)
            if trainer.finished:
                save_checkpoint(folder, {key: trainer.state_dict()[key] for key in ("best_weights", "history")})
            else:  # a trial that has come to its end is not to be stopped
                report(epoch)


def run_trials(trials: Trials, explorer: Explorer, device: cluster.Device, advance: Callable[[int], None]) -> None:
    cluster.quieten()
    cluster.check_shared(trials.backbone.store.uri)
    trainable, at_once = _trainable(trials, cluster.capacity(device))
    at_once = min(at_once, max(2, explorer.left // 4))  # more would leave Optuna and ASHA nothing to go by
    scheduler = _Scheduler(explorer, largest(explorer.sweep.distributions, trials.plan.recipe, "epochs"))
    search = tune.search.ConcurrencyLimiter(_Search(explorer), at_once)
    with tempfile.TemporaryDirectory(prefix="morelli-") as scratch, mock.patch.dict(os.environ, _SETTINGS):
        tuner = tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(
                search_alg=search, scheduler=scheduler, num_samples=explorer.left, reuse_actors=not trials.placement
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=int(cluster.is_verbose()),
                callbacks=[_Recorder(explorer, scheduler, advance)],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                failure_config=tune.FailureConfig(max_failures=1),  # once more, for a lost node
            ),
        )
        with cluster.own_errors(), redirect_stdout(sys.stderr if cluster.is_verbose() else io.StringIO()):
            tuner.fit()  # which prints even when it is told not to


def _trainable(trials: Trials, capacity: Capacity) -> tuple[Any, int]:
    """With how many of it the cluster can run at once."""
    if placement := trials.placement:  # it only waits for its workers, so it must leave them all the CPUs
        room = capacity.most_gpus if placement.gpu else capacity.most_cpus // placement.threads
        trainable = tune.with_resources(tune.with_parameters(_TrainRun, trials=trials), {"CPU": 0.01})
        return trainable, max(1, room // placement.workers)
    # In Ray's shared memory, each node has one copy for all its actors, and maps from disk what does not fit.
    slices, read = distributed.slices_for(trials.plan, trials.data), ray.remote(packed)
    blocks = [read.remote(slices[at : at + SLICES_IN_BLOCK]) for at in range(0, len(slices), SLICES_IN_BLOCK)]
    ray.wait(blocks, num_returns=len(blocks), fetch_local=False)
    trainable = tune.with_parameters(_on_features, trials=replace(trials, data=()), blocks=blocks)
    if capacity.gpus:
        at_once = math.floor(capacity.most_gpus / GPU_FOR_A_TRIAL)
        return tune.with_resources(trainable, {"CPU": 1, "GPU": GPU_FOR_A_TRIAL}), at_once
    return tune.with_resources(trainable, {"CPU": 1}), capacity.most_cpus


def _has_gpu() -> bool:
    return ray.is_initialized() and bool(ray.get_gpu_ids())


def _on_features(config: dict[str, Any], trials: Trials, blocks: list[Any]) -> dict[str, str] | None:
    try:
        trials.run_cached(config, unpacked(ray.get(blocks)), lambda epoch: tune.report(asdict(epoch)))
    except Exception as error:  # raised, it would cost Tune its actor, and the same failure once more
        return {"failure": last_line(error)}
    return None


class _TrainRun(tune.Trainable):
    """A class, since Tune gives only those the time to end their Train run when it stops them."""

    def setup(self, config: dict[str, Any], **shared: Trials) -> None:
        trials, self.reported, self.ending = shared["trials"], 0, ExitStack()
        plan, self.folder = trials.plan_with(config["settings"]), trial_folder(trials.folder, config["number"])
        run = distributed.training(plan, trials.backbone, trials.data, self.folder, cast(Placement, trials.placement))
        self.result = ThreadPoolExecutor(1).submit(self.ending.enter_context(run))

    def step(self) -> dict[str, Any]:
        while not wait([self.result], timeout=0.2).done:
            if len(history := read_history(self.folder)) > self.reported:
                self.reported += 1
                return asdict(history[self.reported - 1])
        error = self.result.exception()
        return {"done": True, "failure": error and last_line(error)}

    def cleanup(self) -> None:
        self.ending.close()


class _Search(Searcher):
    def __init__(self, explorer: Explorer) -> None:
        super().__init__(metric="validation_score", mode="max")
        self.explorer = explorer

    def suggest(self, trial_id: str) -> dict[str, Any]:
        trial = self.explorer.begin()
        return {"number": trial.number, "settings": trial.settings}

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        """`_Recorder` does this, since it is told of lost trials too."""

    def save(self, checkpoint_path: str) -> None:
        """The explorer has saved all that there is."""
        open(checkpoint_path, "wb").close()


class _Scheduler(ASHAScheduler):
    """The first trial, which the others are measured against, is never stopped."""

    def __init__(self, explorer: Explorer, epochs: int) -> None:
        first_rung = max(1, min(FIRST_RUNG, epochs // 3))
        options: dict[str, Any] = {
            "max_t": max(first_rung, epochs - 1),
            "grace_period": first_rung,
            "stop_last_trials": False,
        }
        super().__init__("epoch", "validation_score", "max", reduction_factor=3, **options)
        self.stopped: set[int] = set()
        for ended in (trial for trial in explorer.sweep.trials if trial.has_ended):  # so a resume keeps its standards
            trial: Any = SimpleNamespace(trial_id=f"ended-{ended.number}")
            self.on_trial_add(trial, trial)
            for epoch in read_history(trial_folder(explorer.folder, ended.number)):
                super().on_trial_result(trial, trial, asdict(epoch))

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        number = trial.config["number"]
        if super().on_trial_result(tune_controller, trial, result) == self.CONTINUE or number == 1:
            return self.CONTINUE
        self.stopped.add(number)
        return self.STOP


class _Recorder(tune.Callback):
    def __init__(self, explorer: Explorer, scheduler: _Scheduler, advance: Callable[[int], None]) -> None:
        self.explorer, self.scheduler, self.advance = explorer, scheduler, advance

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks, for a restore that is never asked of it

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self._end(trial.config["number"], trial.last_result.get("failure"))

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self._end(trial.config["number"], "its process was lost twice, perhaps for lack of memory")

    def _end(self, number: int, error: str | None) -> None:
        self.explorer.end(number, number in self.scheduler.stopped, error)
        self.advance(1)
