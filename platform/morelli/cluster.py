"""The Ray cluster: joining or starting it, what it offers, and spreading work over it."""

import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import Any, Literal, TypeVar

from morelli import loopback
from morelli.capacity import Capacity, Node
from morelli.errors import MorelliError

Device = Literal["auto", "cpu", "cuda"]
Task = TypeVar("Task")

UNLIMITED_NODES = 1024


def is_verbose() -> bool:
    return bool(os.environ.get("MORELLI_VERBOSE"))


def is_named() -> bool:
    """Whether there is a cluster to join: by RAY_ADDRESS, which a job has too, or since `ray.init` was called."""
    return bool(os.environ.get("RAY_ADDRESS")) or ("ray" in sys.modules and sys.modules["ray"].is_initialized())


def connect() -> None:
    """Make sure that this process has a cluster. One that it starts ends with it."""
    if not is_named():
        os.environ.update(loopback.SETTINGS)
    verbose = is_verbose()
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "info" if verbose else "fatal")  # it prints to the terminal
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.1")  # each epoch's report waits for one check
    import ray

    level = logging.INFO if verbose else logging.CRITICAL  # a failure is raised, and need not be logged as well
    if not ray.is_initialized():
        options: dict[str, Any] = {"log_to_driver": verbose, "logging_level": level}
        _divert_rays_notices(verbose)
        try:
            with nullcontext() if verbose else _muted():
                ray.init(**options) if is_named() else loopback.start_cluster(options)
        except (ConnectionError, ray.exceptions.AuthenticationError) as error:
            raise MorelliError(f"Cannot reach the Ray cluster (see RAY_ADDRESS): {error}") from error


def _divert_rays_notices(verbose: bool) -> None:
    """Ray tells of a lost worker on standard output, whatever its settings, and that is where the JSON goes."""
    from ray._private import worker

    printing = worker.print_worker_logs
    worker.print_worker_logs = lambda data, *_, **__: printing(data, sys.stderr) if verbose else None


def quieten() -> None:
    """Ray's libraries each set up their own output when they are imported, so this comes after that."""
    if "ray.data" in sys.modules:
        sys.modules["ray.data"].DataContext.get_current().enable_progress_bars = False
    for name in ("ray.data", "ray.train", "ray.tune", "ray.serve"):
        logging.getLogger(name).setLevel(logging.INFO if is_verbose() else logging.CRITICAL)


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


def capacity(device: Device = "auto") -> Capacity:
    connect()
    import ray
    from ray._private.state import state

    def node(resources: Any) -> Node:
        return Node(int(resources.get("CPU", 0)), 0 if device == "cpu" else int(resources.get("GPU", 0)))

    autoscaler = state.get_cluster_config()
    found = Capacity(
        [node(running["Resources"]) for running in ray.nodes() if running["Alive"]],
        [
            node(group.resources)
            for group in (autoscaler.node_group_configs if autoscaler else ())
            for _ in range(group.max_count if 0 <= group.max_count < UNLIMITED_NODES else UNLIMITED_NODES)
        ],
    )
    if device == "cuda" and not found.gpus:
        raise MorelliError("This cluster has no GPU, and cannot start one. Leave out --device cuda.")
    if not any(node.cpus for node in (*found.present, *found.possible)):
        raise MorelliError("This cluster has no CPU to give to tasks, and cannot start one. Add a worker node.")
    return found


def nodes_with(path: str) -> dict[str, bool]:
    """For each node that runs tasks, whether it has a local file."""
    connect()
    import ray

    own = ray.get_runtime_context().get_node_id()
    nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    look = ray.remote(lambda: os.path.exists(path))
    return {
        node: node == own or ray.get(look.options(num_cpus=0, label_selector={"ray.io/node-id": node}).remote())
        for node in nodes
    }


def check_shared(store: str) -> None:
    if not store.startswith("s3://") and not all(nodes_with(store).values()):
        raise MorelliError(f"Some nodes of the cluster cannot see the store {store}. Use an s3:// --store.")


def spread(work: Callable[..., Any], tasks: Sequence[Task], **options: Any) -> Iterator[Any]:
    """Run `work`, a function or a callable class, on each task with Ray Data, and yield its results as they come."""
    connect()
    import ray.data

    quieten()
    dataset = ray.data.from_items([{"task": task} for task in tasks], override_num_blocks=len(tasks))
    with own_errors():
        for batch in dataset.map(work, **options).iter_batches(batch_size=None, prefetch_batches=0):
            yield from batch["done"]


def run_here(work: Callable[..., Any], tasks: Sequence[Task], threads: int = 1) -> Iterator[Any]:
    """As `spread`, in this process: for work that is done before a cluster would have started."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(lambda task: work({"task": task})["done"], tasks)
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def own_errors() -> Iterator[None]:
    """Raise a full disk or a user's mistake as what it is, without the wrapping that Ray gives it."""
    try:
        yield
    except Exception as error:
        raise root_cause(error) from None


def root_cause(error: BaseException) -> BaseException:
    """The innermost error that a user can act on; else the error itself."""
    inner = [*getattr(error, "worker_failures", {}).values(), getattr(error, "cause", None)]
    inner += [getattr(error, name, None) for name in ("_base_exc", "controller_failure")]
    found = (root_cause(cause) for cause in inner if isinstance(cause, BaseException))
    return next((cause for cause in found if isinstance(cause, OSError | MorelliError)), error)


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def has_local_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


def has_gpus(device: Device = "auto") -> bool:
    """Whether the work will run on GPUs. Starts no local cluster to find out."""
    if device == "cuda" or (device == "auto" and is_named()):
        return capacity(device).gpus > 0
    return device == "auto" and has_local_gpu()
