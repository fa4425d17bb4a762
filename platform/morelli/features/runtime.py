"""Runtimes: a stored backbone at one precision, as a function from clean images to features."""

import itertools
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from morelli.models.architecture import Precision, StoredBackbone

Features = NDArray[np.float16]  # as the cache holds them, so that a new image and a cached one get the same answer

INT8_FILE = "int8.onnx"
BATCH_SIZE = {"cpu": 8, "cuda": 128}


class Runtime(Protocol):
    def __call__(self, jpegs: Sequence[bytes]) -> Features: ...


def load_runtime(backbone: StoredBackbone, precision: Precision, threads: int, gpu: bool = False) -> Runtime:
    if precision == "int8":
        return Int8Runtime(backbone, (backbone.folder / INT8_FILE).read(), threads)
    return TorchRuntime(backbone, precision, threads, "cuda" if gpu else "cpu")


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Int8Runtime:
    """One image a thread: cores never wait on each other, and an answer is the same to the bit in any batch."""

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

        torch.set_num_threads(threads)
        self.module = backbone.load().to(device)
        self.module.network.to(torch.bfloat16 if precision == "bf16" else torch.float32)
        self.device = device
        self.pool = ThreadPoolExecutor(threads)

    def __call__(self, jpegs: Sequence[bytes]) -> Features:
        import torch

        decoded = self.pool.map(self.module.architecture.preprocessing.pixels, jpegs)  # runs ahead of the network
        outputs = []
        with torch.inference_mode():
            while batch := list(itertools.islice(decoded, BATCH_SIZE[self.device])):
                outputs.append(self.module(torch.from_numpy(np.stack(batch)).to(self.device)))
        return torch.cat(outputs).half().cpu().numpy()
