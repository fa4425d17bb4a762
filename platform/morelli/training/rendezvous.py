"""How the workers of a one-machine cluster find each other: by a file, since PyTorch's TCP store listens everywhere."""

import datetime
import shutil
import tempfile
from dataclasses import dataclass
from typing import Any

import ray
from ray.train.torch import TorchConfig
from ray.train.torch.config import _TorchBackend
from torch import distributed


class _LoopbackBackend(_TorchBackend):
    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        self.folder = tempfile.mkdtemp(prefix="morelli-")
        backend = "nccl" if worker_group.get_resources_per_worker().get("GPU") else "gloo"
        count, timeout = len(worker_group), datetime.timedelta(seconds=backend_config.timeout_s)
        arguments = {"backend": backend, "init_method": f"file://{self.folder}/group", "timeout": timeout}
        joins = [
            worker_group.execute_single_async(rank, _join, arguments | {"rank": rank, "world_size": count})
            for rank in range(count)
        ]
        ray.get(joins)

    def on_shutdown(self, worker_group: Any, backend_config: Any) -> None:
        super().on_shutdown(worker_group, backend_config)
        shutil.rmtree(self.folder, ignore_errors=True)


def _join(arguments: dict[str, Any]) -> None:
    distributed.init_process_group(**arguments)


@dataclass
class LoopbackTorchConfig(TorchConfig):
    @property
    def backend_cls(self) -> type[_TorchBackend]:
        return _LoopbackBackend
