"""Joining a Ray cluster, or starting a local one that listens on loopback and calls nobody."""

import logging
import os
import site
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar
from unittest import mock

from morelli.errors import MorelliError

Device = Literal["auto", "cpu", "cuda"]
Task = TypeVar("Task")

LOCAL_ONLY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",  # no such scheme, so even the "stats are off" report stays unsent
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this binds Ray to loopback on Linux too
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}
# Tasks exchange their results through the store, so Ray's default of 30% of memory would lie unused.
OBJECT_STORE_BYTES = 512 * 2**20


@dataclass(frozen=True)
class Capacity:
    """What the cluster offers one stage."""

    cpus: int
    cpus_on_largest_node: int
    gpus: int


def is_loopback_only() -> bool:
    return os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") == "0"


def is_named() -> bool:
    """Whether the user has chosen a cluster: by RAY_ADDRESS, which a job has too, or by calling `ray.init`."""
    return bool(os.environ.get("RAY_ADDRESS")) or ("ray" in sys.modules and sys.modules["ray"].is_initialized())


def connect() -> None:
    """Make sure that this process has a cluster. One that it starts ends with it."""
    if not is_named():
        os.environ.update(LOCAL_ONLY)
    verbose = bool(os.environ.get("MORELLI_VERBOSE"))
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "info" if verbose else "fatal")  # it prints to the terminal
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.1")  # each epoch's report waits for one check
    import ray
    import ray.data

    options: dict[str, Any] = {"log_to_driver": verbose, "logging_level": logging.INFO if verbose else logging.ERROR}
    if not ray.is_initialized():
        try:
            with nullcontext() if verbose else _muted():
                ray.init(**options) if is_named() else _start_local(options)
        except (ConnectionError, ray.exceptions.AuthenticationError) as error:
            raise MorelliError(f"Cannot reach the Ray cluster (see RAY_ADDRESS): {error}") from error
    ray.data.DataContext.get_current().enable_progress_bars = False
    for name in ("ray.data", "ray.train", "ray.serve"):
        logging.getLogger(name).setLevel(options["logging_level"])


@contextmanager
def _muted() -> Iterator[None]:
    """Ray's core greets on the process's own standard error, past Python's logging. Its failures are raised."""
    original = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


def _start_local(options: dict[str, Any]) -> None:
    import ray
    from ray._private import ray_constants
    from ray._private.node import Node

    ray_constants.ENABLE_RAY_CLUSTER = False  # read from the environment at import, which the user may have done
    start_api_server = Node.start_api_server

    def start_without_cloud_probe(node: Node, **arguments: Any) -> None:
        # The head asks cloud metadata addresses where it runs, unless its HOME holds this file. Only it gets that HOME.
        home = Path(tempfile.mkdtemp(prefix="home", dir=node.get_session_dir_path()))
        (home / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        if (Path.home() / ".ray").exists():
            (home / ".ray").symlink_to(Path.home() / ".ray")  # the cluster's token
        with mock.patch.dict(os.environ, HOME=str(home), PYTHONUSERBASE=site.getuserbase()):
            start_api_server(node, **arguments)

    with mock.patch.object(Node, "start_api_server", start_without_cloud_probe):
        ray.init(address="local", include_dashboard=False, object_store_memory=OBJECT_STORE_BYTES, **options)


def capacity(device: Device = "auto") -> Capacity:
    connect()
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cpus = [int(node.get("CPU", 0)) for node in nodes]
    gpus = 0 if device == "cpu" else sum(int(node.get("GPU", 0)) for node in nodes)
    if device == "cuda" and not gpus:
        if not is_autoscaling():
            raise MorelliError("This cluster has no GPU. Leave out --device cuda.")
        gpus = 1
    return Capacity(cpus=max(1, sum(cpus)), cpus_on_largest_node=max(1, *cpus), gpus=gpus)


def is_autoscaling() -> bool:
    """Whether nodes may yet be added: `ray up` leaves its config on the head, and KubeRay marks its pods."""
    launched = Path.home() / "ray_bootstrap_config.yaml"
    return "RAY_CLOUD_INSTANCE_ID" in os.environ or (launched.exists() and "provider" in launched.read_text())


def spread(work: Callable[..., Any], tasks: Sequence[Task], **options: Any) -> Iterator[Any]:
    """Run `work`, a function or a callable class, on each task with Ray Data, and yield its results as they come."""
    connect()
    import ray.data

    dataset = ray.data.from_items([{"task": task} for task in tasks], override_num_blocks=len(tasks))
    for batch in dataset.map(work, **options).iter_batches(batch_size=None, prefetch_batches=0):
        yield from batch["done"]


def has_local_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


def has_gpus(device: Device = "auto") -> bool:
    """Whether the work will run on GPUs. Starts no local cluster to find out."""
    if device == "cuda" or (device == "auto" and is_named()):
        return capacity(device).gpus > 0
    return device == "auto" and has_local_gpu()
