"""The step loop under Ray Train: DDP workers, their shards from Ray Data, checkpoints and resume."""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from types import SimpleNamespace
from typing import Any
from unittest import mock

import ray.data
import ray.train
import torch
from ray.train.torch import TorchConfig, TorchTrainer

from morelli import cluster, loopback
from morelli.models.architecture import StoredBackbone
from morelli.models.settings import Settings
from morelli.progress import progress, say
from morelli.store.files import Store
from morelli.store.shards import Shards, Slice, read_slices, read_task
from morelli.training.batches import Spool, share
from morelli.training.checkpoints import load_checkpoint, save_checkpoint
from morelli.training.history import read_history, record_epoch
from morelli.training.placement import Placement
from morelli.training.plan import Plan
from morelli.training.rendezvous import LoopbackTorchConfig

SECONDS_BETWEEN_CHECKPOINTS = 20.0
RETRIES = 3  # after a lost worker or node, from the last checkpoint


def fit(
    plan: Plan[Settings], backbone: StoredBackbone, data: Sequence[Shards], run: Store, placement: Placement
) -> None:
    """Train, or go on from the run's checkpoint, and leave the final state there."""
    with training(plan, backbone, data, run, placement) as train, _showing_epochs(run, plan.recipe.epochs):
        train()


@contextmanager
def training(
    plan: Plan[Settings], backbone: StoredBackbone, data: Sequence[Shards], run: Store, placement: Placement
) -> Iterator[Callable[[], object]]:
    """Yield the function that trains. On leaving, an unfinished run is stopped and gives its workers back."""
    cluster.quieten()
    cluster.check_shared(backbone.store.uri)
    if placement.gpu and ray.available_resources().get("GPU", 0) < placement.workers:
        say(f"Waiting for {placement.workers} whole GPUs: some are in use, or have yet to start.")
    shares = [slices_for(plan, data, rank, placement.workers) for rank in range(placement.workers)]
    job = _Job(plan, backbone, shares, run, placement.threads, SECONDS_BETWEEN_CHECKPOINTS)
    # Checkpoints go to the store, so Ray Train's own folder holds nothing that a worker or a later run needs.
    with tempfile.TemporaryDirectory(prefix="morelli-", ignore_cleanup_errors=True) as scratch:
        trainer = _Interruptible(
            _train_worker,
            train_loop_config={"job": job},
            torch_config=LoopbackTorchConfig() if loopback.is_set() else TorchConfig(),
            scaling_config=scaling(placement),
            # Ray's own split would drop rows, and deal them differently each time.
            datasets={f"shard-{rank}": _dataset(part) for rank, part in enumerate(shares) if plan.recipe.train_blocks},
            dataset_config=ray.train.DataConfig(datasets_to_split=[]),
            run_config=ray.train.RunConfig(
                storage_path=scratch,
                failure_config=ray.train.FailureConfig(max_failures=RETRIES),
            ),
        )
        try:
            yield trainer.fit
        finally:
            trainer.abort()


class _Interruptible(TorchTrainer):
    """Ray Train's own answer to Ctrl-C ends the whole process, also a notebook's, and stays in place afterwards."""

    controller: Any = None

    def fit(self) -> Any:
        as_if_main = SimpleNamespace(current_thread=threading.main_thread, main_thread=threading.main_thread)
        # The one place that hands out the controller is reached only from the main thread, which a sweep is not on.
        with mock.patch("ray.train.v2.api.data_parallel_trainer.threading", as_if_main), cluster.own_errors():
            return super().fit()

    def _register_sigint_handler(self, controller: Any) -> None:
        self.controller = controller

    def abort(self) -> None:
        """A controller that is only killed leaves its workers' CPUs and GPUs reserved until the job ends."""
        if self.controller:
            with suppress(ray.exceptions.RayError):
                ray.get(self.controller.abort.remote(), timeout=30)
            ray.kill(self.controller)


def scaling(placement: Placement) -> ray.train.ScalingConfig:
    return ray.train.ScalingConfig(
        num_workers=placement.workers,
        use_gpu=placement.gpu,
        resources_per_worker={"CPU": placement.reserved_cpus, **({"GPU": 1} if placement.gpu else {})},
        placement_strategy="PACK" if placement.gpu else "SPREAD",  # a CPU worker uses more than it reserves
    )


@dataclass(frozen=True)
class _Job:
    plan: Plan[Settings]
    backbone: StoredBackbone
    shares: Sequence[Sequence[Slice]]  # of each worker
    run: Store
    threads: int
    seconds_between_checkpoints: float


def slices_for(plan: Plan[Settings], data: Sequence[Shards], rank: int = 0, workers: int = 1) -> list[Slice]:
    training = plan.lanes.rows_of(share(plan.lanes.count, rank, workers))
    validation = share(len(plan.validation.keys), rank, workers)
    keys = [*plan.training.take(training).all_keys, *plan.validation.take(validation).all_keys]
    return [part for shards in data for part in shards.slices(key for key in keys if key in shards.shard_of)]


def _dataset(slices: Sequence[Slice]) -> ray.data.Dataset:
    tasks = ray.data.from_items([{"task": part} for part in slices], override_num_blocks=-(-len(slices) // 8))
    return tasks.flat_map(read_task, num_cpus=0.5)


def _rows(job: _Job, rank: int) -> Iterator[tuple[str, bytes]]:
    """Images stream through Ray Data. Features are far smaller, and are read before it would have started."""
    if not job.plan.recipe.train_blocks:
        yield from read_slices(job.shares[rank])
        return
    shard = ray.train.get_dataset_shard(f"shard-{rank}")
    assert shard is not None
    for batch in shard.iter_batches(batch_size=None, batch_format="pyarrow"):
        yield from zip(*batch.select(["key", "data"]).to_pydict().values(), strict=True)


def _train_worker(config: dict[str, Any]) -> None:
    job: _Job = config["job"]
    context = ray.train.get_context()
    rank = context.get_world_rank()
    torch.set_num_threads(job.threads)
    data = Spool(_rows(job, rank))
    trainer = job.plan.trainer(job.backbone, data, ray.train.torch.get_device(), rank, context.get_world_size())
    if state := load_checkpoint(job.run):
        trainer.load_state_dict(state)
    del state
    saved_at = time.monotonic()
    for epoch in trainer.epochs():
        if rank == 0:
            record_epoch(job.run, trainer.history, job.plan.parts)
            if trainer.finished or time.monotonic() - saved_at >= job.seconds_between_checkpoints:
                save_checkpoint(job.run, trainer.state_dict())
                saved_at = time.monotonic()
        ray.train.report(asdict(epoch))


@contextmanager
def _showing_epochs(run: Store, epochs: int) -> Iterator[None]:
    """Ray Train's callbacks run in another process, so the bar follows the history in the store."""
    done = threading.Event()

    def follow() -> None:
        shown, is_last = 0, False
        with progress("Training epochs", epochs) as advance:
            while not is_last:
                is_last = done.wait(1)
                with suppress(Exception):  # the workers report a store that is away
                    if (reached := len(read_history(run))) != shown:
                        advance(reached - shown)
                        shown = reached

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        done.set()
        follower.join()
