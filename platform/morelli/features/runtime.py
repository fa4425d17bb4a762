"""Runtimes: a stored encoder at one precision, as a function from clean images, or passages, to features.

On a CPU each thread takes one image: cores never wait on each other, and an answer is the same to the bit in any batch.
"""

import itertools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from morelli.models.architecture import Precision
from morelli.store.files import Store

Features = NDArray[np.float16]  # as the cache holds them, so that a new image and a cached one get the same answer
Runtime = Callable[[Sequence[bytes]], Features]

INT8_FILE = "int8.onnx"
GPU_BATCH = 128


class Encoder(Protocol):
    """A backbone or a text tower in the store."""

    cpu_batch: ClassVar[int]

    @property
    def folder(self) -> Store: ...

    def feature_folder(self, precision: str) -> Store: ...

    def reader(self) -> Callable[[bytes], NDArray[Any]]:
        """The function from a clean image, or a passage, to the module's input."""

    def load(self) -> Any:
        """The PyTorch module. Its `network` is the part that may run at a lower precision."""


def load_runtime(encoder: Encoder, precision: Precision, threads: int, gpu: bool = False) -> Runtime:
    if precision == "int8":
        return Int8Runtime(encoder, (encoder.folder / INT8_FILE).read(), threads)
    return TorchRuntime(encoder, precision, threads, "cuda" if gpu else "cpu")


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Int8Runtime:
    def __init__(self, encoder: Encoder, model: bytes, threads: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self.read = encoder.reader()
        self.pool = ThreadPoolExecutor(threads)

    def __call__(self, items: Sequence[bytes]) -> Features:
        return np.concatenate(list(self.pool.map(self._embed, items))).astype(np.float16)

    def _embed(self, item: bytes) -> NDArray[np.float32]:
        return np.asarray(self.session.run(None, {"input": self.read(item)[None]})[0])


class TorchRuntime:
    def __init__(self, encoder: Encoder, precision: Precision, threads: int, device: str) -> None:
        import torch

        self.module = encoder.load().to(device)
        self.module.network.to(torch.bfloat16 if precision == "bf16" else torch.float32)
        self.read = encoder.reader()
        self.device, self.batch_size = device, encoder.cpu_batch if device == "cpu" else GPU_BATCH
        self.pool = _single_threaded_pool(threads)

    def __call__(self, items: Sequence[bytes]) -> Features:
        inputs = self.pool.map(self.read, items)  # runs ahead of the network
        batches = iter(lambda: list(itertools.islice(inputs, self.batch_size)), [])
        outputs = self.pool.map(self._embed, batches) if self.device == "cpu" else map(self._embed, batches)
        return np.concatenate(list(outputs))

    def _embed(self, batch: Sequence[NDArray[Any]]) -> Features:
        import torch

        with torch.inference_mode():
            features: Features = self.module(torch.from_numpy(np.stack(batch)).to(self.device)).half().cpu().numpy()
        return features


def _single_threaded_pool(threads: int) -> ThreadPoolExecutor:
    """Threads in which PyTorch keeps to one core. The caller's own thread keeps all that it had."""
    import torch

    own, started = torch.get_num_threads(), threading.Barrier(threads)

    def keep_to_one_core(_: int) -> None:
        torch.get_num_threads()  # a thread takes the process's setting at its first use, which must not come later
        torch.set_num_threads(1)
        started.wait()

    pool = ThreadPoolExecutor(threads)
    list(pool.map(keep_to_one_core, range(threads)))
    torch.set_num_threads(own)
    return pool
