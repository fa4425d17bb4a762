"""How many workers a run gets, and what each of them takes of the cluster."""

from dataclasses import dataclass

from morelli import cluster
from morelli.errors import MorelliError


@dataclass(frozen=True)
class Placement:
    workers: int
    gpu: bool
    threads: int
    reserved_cpus: float  # half of a worker's part, or the tasks that read its shard would have nowhere to run


def place(workers: int | None, device: cluster.Device, batch_size: int) -> Placement:
    """By default, a worker for each GPU; without GPUs, one worker that has a node's cores."""
    capacity = cluster.capacity(device)
    count = min(capacity.gpus or 1, batch_size) if workers is None else workers
    most, kind = (capacity.most_gpus, "GPUs") if capacity.gpus else (2 * capacity.most_cpus, "workers' worth of CPUs")
    if not 1 <= count <= batch_size:
        raise MorelliError(f"--workers must be from 1 to {batch_size}, which is the size of this run's batches.")
    if count > most:
        raise MorelliError(f"--workers {count} is more than the cluster's {most} {kind}, even at its largest.")
    even_share = min(capacity.most_cpus / count, capacity.cpus_on_largest_node)
    cpus = capacity.cpus_for_a_gpu if capacity.gpus else even_share
    return Placement(count, capacity.gpus > 0, max(1, int(cpus)), cpus // 2 or int(50 * cpus) / 100)


def check_placeable(workers: int | None, device: cluster.Device, batch_size: int) -> None:
    """Refuse what the cluster cannot give before any long stage. The defaults always fit, so they start no cluster."""
    if workers is not None or device == "cuda":
        place(workers, device, batch_size)
