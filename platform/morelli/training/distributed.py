"""The step loop under Ray Train: DDP workers, their shards from Ray Data, checkpoints and resume."""

import json
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import ray.data
import ray.train
import torch
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray.train.torch import TorchConfig, TorchTrainer

from morelli import cluster
from morelli.errors import MorelliError
from morelli.models.architecture import StoredBackbone
from morelli.models.settings import Settings
from morelli.progress import progress
from morelli.store.files import Store, filesystem
from morelli.store.shards import Shards, read_task
from morelli.training.batches import Spool, share
from morelli.training.plan import Plan
from morelli.training.rendezvous import LoopbackTorchConfig

SECONDS_BETWEEN_CHECKPOINTS = 20.0
RETRIES = 2  # after a lost worker or node, from the last checkpoint
THREADS_PER_GPU = 8


@dataclass(frozen=True)
class Placement:
    workers: int
    gpu: bool
    threads: int
    reserved_cpus: float  # half of a worker's part, or the tasks that read its shard would have nowhere to run

    def scaling(self) -> ray.train.ScalingConfig:
        resources = {"CPU": self.reserved_cpus, **({"GPU": 1} if self.gpu else {})}
        return ray.train.ScalingConfig(num_workers=self.workers, use_gpu=self.gpu, resources_per_worker=resources)


def place(workers: int | None, device: cluster.Device, batch_size: int) -> Placement:
    """By default, a worker for each GPU; without GPUs, one worker that has a node's cores."""
    capacity = cluster.capacity(device)
    count = min(capacity.gpus or 1, batch_size) if workers is None else workers
    if not 1 <= count <= batch_size:
        raise MorelliError(f"--workers must be from 1 to {batch_size}, which is the size of this run's batches.")
    most, kind = (capacity.gpus, "GPUs") if capacity.gpus else (2 * capacity.cpus, "workers' worth of CPUs")
    if count > most and not cluster.is_autoscaling():
        raise MorelliError(f"--workers {count} is more than the cluster's {most} {kind}.")
    cpus = min(capacity.cpus / count, THREADS_PER_GPU if capacity.gpus else capacity.cpus_on_largest_node)
    return Placement(count, capacity.gpus > 0, max(1, int(cpus)), int(50 * cpus) / 100)


def fit(
    plan: Plan[Settings], backbone: StoredBackbone, data: Sequence[Shards], run: Store, placement: Placement
) -> dict[str, Any]:
    """Train, or go on from the run's last checkpoint, and return the trainer's final state."""
    local = cluster.is_loopback_only()
    trainer = TorchTrainer(
        _train_worker,
        train_loop_config={"job": _Job(plan, backbone, run, placement.threads, SECONDS_BETWEEN_CHECKPOINTS)},
        torch_config=LoopbackTorchConfig() if local else TorchConfig(),
        scaling_config=placement.scaling(),
        # Ray's own split would drop rows, and deal them differently each time.
        datasets={f"shard-{rank}": _shard(plan, data, rank, placement.workers) for rank in range(placement.workers)},
        dataset_config=ray.train.DataConfig(datasets_to_split=[]),
        run_config=ray.train.RunConfig(
            name="checkpoints",
            storage_path=run.uri.removeprefix("s3://"),
            storage_filesystem=None if run.is_local else PyFileSystem(FSSpecHandler(filesystem(run.uri))),
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
            failure_config=ray.train.FailureConfig(max_failures=RETRIES),
        ),
    )
    with _showing_epochs(run, plan.recipe.epochs):
        checkpoint = trainer.fit().checkpoint
    assert checkpoint is not None
    return _load(checkpoint)


@dataclass(frozen=True)
class _Job:
    plan: Plan[Settings]
    backbone: StoredBackbone
    run: Store
    threads: int
    seconds_between_checkpoints: float


def _shard(plan: Plan[Settings], data: Sequence[Shards], rank: int, workers: int) -> ray.data.Dataset:
    training = plan.lanes.rows_of(share(plan.lanes.count, rank, workers))
    validation = share(len(plan.validation.keys), rank, workers)
    keys = [*plan.training.take(training).all_keys, *plan.validation.take(validation).all_keys]
    slices = [part for shards in data for part in shards.slices(key for key in keys if key in shards.shard_of)]
    tasks = ray.data.from_items([{"task": part} for part in slices], override_num_blocks=-(-len(slices) // 8))
    return tasks.flat_map(read_task, num_cpus=0.5)


def _train_worker(config: dict[str, Any]) -> None:
    job: _Job = config["job"]
    context = ray.train.get_context()
    rank = context.get_world_rank()
    torch.set_num_threads(job.threads)
    shard = ray.train.get_dataset_shard(f"shard-{rank}")
    assert shard is not None
    batches = shard.iter_batches(batch_size=None, batch_format="pyarrow")
    data = Spool(
        item for batch in batches for item in zip(*batch.select(["key", "data"]).to_pydict().values(), strict=True)
    )
    trainer = job.plan.trainer(job.backbone, data, ray.train.torch.get_device(), rank, context.get_world_size())
    if checkpoint := ray.train.get_checkpoint():
        trainer.load_state_dict(_load(checkpoint))
    saved_at = time.monotonic()
    for epoch in trainer.epochs():
        with tempfile.TemporaryDirectory() as folder:
            is_due = trainer.finished or time.monotonic() - saved_at >= job.seconds_between_checkpoints
            if saves := rank == 0 and is_due:
                torch.save(trainer.state_dict(), Path(folder) / "state.pt")
                saved_at = time.monotonic()
            ray.train.report(asdict(epoch), ray.train.Checkpoint.from_directory(folder) if saves else None)
        if rank == 0:
            (job.run / "history.json").write(json.dumps([asdict(epoch) for epoch in trainer.history]).encode())


def _load(checkpoint: ray.train.Checkpoint) -> dict[str, Any]:
    with checkpoint.as_directory() as folder:
        return dict(torch.load(Path(folder) / "state.pt", map_location="cpu", weights_only=True))


@contextmanager
def _showing_epochs(run: Store, epochs: int) -> Iterator[None]:
    """Ray Train's callbacks run in another process, so the bar follows the history in the store."""
    done = threading.Event()

    def follow() -> None:
        shown, is_last = 0, False
        with progress("Training epochs", epochs) as advance:
            while not is_last:
                is_last = done.wait(1)
                with suppress(OSError):
                    if (reached := len(json.loads((run / "history.json").read()))) != shown:
                        advance(reached - shown)
                        shown = reached

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        done.set()
        follower.join()
