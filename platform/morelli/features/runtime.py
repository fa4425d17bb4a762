"""Runtimes: a stored backbone at one precision, as a function from clean images to features.

On a CPU each thread takes one image: cores never wait on each other, and an answer is the same to the bit in any batch.
"""

import itertools
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from morelli.models.architecture import Precision, StoredBackbone
from morelli.models.preprocessing import Pixels

Features = NDArray[np.float16]  # as the cache holds them, so that a new image and a cached one get the same answer

INT8_FILE = "int8.onnx"
GPU_BATCH = 128


class Runtime(Protocol):
    def __call__(self, jpegs: Sequence[bytes]) -> Features: ...


def load_runtime(backbone: StoredBackbone, precision: Precision, threads: int, gpu: bool = False) -> Runtime:
    if precision == "int8":
        return Int8Runtime(backbone, (backbone.folder / INT8_FILE).read(), threads)
    return TorchRuntime(backbone, precision, threads, "cuda" if gpu else "cpu")


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Int8Runtime:
    def __init__(self, backbone: StoredBackbone, model: bytes, threads: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self.preprocessing = backbone.manifest.architecture.preprocessing
        self.pool = ThreadPoolExecutor(threads)

    def __call__(self, jpegs: Sequence[bytes]) -> Features:
        return np.concatenate(list(self.pool.map(self._embed, jpegs))).astype(np.float16)

    def _embed(self, jpeg: bytes) -> NDArray[np.float32]:
        return np.asarray(self.session.run(None, {"pixels": self.preprocessing.pixels(jpeg)[None]})[0])


class TorchRuntime:
    def __init__(self, backbone: StoredBackbone, precision: Precision, threads: int, device: str) -> None:
        import torch

        self.module = backbone.load().to(device)
        self.module.network.to(torch.bfloat16 if precision == "bf16" else torch.float32)
        self.device = device
        self.pool = single_threaded_pool(threads)

    def __call__(self, jpegs: Sequence[bytes]) -> Features:
        pixels = self.module.architecture.preprocessing.pixels
        if self.device == "cpu":
            return np.concatenate(list(self.pool.map(lambda jpeg: self._embed([pixels(jpeg)]), jpegs)))
        decoded = self.pool.map(pixels, jpegs)  # runs ahead of the network
        batches = iter(lambda: list(itertools.islice(decoded, GPU_BATCH)), [])
        return np.concatenate([self._embed(batch) for batch in batches])

    def _embed(self, batch: Sequence[Pixels]) -> Features:
        import torch

        with torch.inference_mode():
            return np.asarray(self.module(torch.from_numpy(np.stack(batch)).to(self.device)).half().cpu())


def single_threaded_pool(threads: int) -> ThreadPoolExecutor:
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
