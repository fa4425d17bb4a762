"""The cores and GPUs that a cluster has, and that it may grow to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

MOST_CPUS_FOR_A_GPU = 8  # enough to decode for it


class Node(NamedTuple):
    cpus: int
    gpus: int = 0


@dataclass(frozen=True)
class Capacity:
    """What the cluster offers one stage."""

    present: Sequence[Node]
    possible: Sequence[Node] = ()  # all that an autoscaler may have running

    @property
    def cpus(self) -> int:
        return max(1, sum(node.cpus for node in self.present))

    @property
    def gpus(self) -> int:
        """Those that are there; or one, if it can be started."""
        return sum(node.gpus for node in self.present) or min(1, self.most_gpus)

    @property
    def most_cpus(self) -> int:
        return max(self.cpus, sum(node.cpus for node in self.possible))

    @property
    def most_gpus(self) -> int:
        return max(sum(node.gpus for node in nodes) for nodes in (self.present, self.possible))

    @property
    def cpus_on_largest_node(self) -> int:
        return max(1, *(node.cpus for node in self.present))

    @property
    def cpus_for_a_gpu(self) -> float:
        shares = (node.cpus / node.gpus for node in (*self.present, *self.possible) if node.gpus)
        return min(MOST_CPUS_FOR_A_GPU, *shares)
