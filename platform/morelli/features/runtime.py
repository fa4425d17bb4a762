"""Runtimes: a stored encoder at one precision, as a function from clean images, or passages, to features.

On a CPU each thread takes one image, so that cores never wait on each other; an image that comes alone gets them all.
Either way its features are the same to the bit.
"""

import itertools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from morelli.models.architecture import Precision
from morelli.store.files import Store

Features = NDArray[np.float16]  # as the cache holds them, so that a new image and a cached one get the same answer
Array = NDArray[Any]

INT8_FILE = "int8.onnx"
GPU_BATCH = 128
MOST_THREADS_FOR_ONE = 8


class Encoder(Protocol):
    """A backbone or a text tower in the store."""

    cpu_batch: ClassVar[int]

    @property
    def store(self) -> Store: ...

    @property
    def folder(self) -> Store: ...

    def feature_folder(self, precision: str) -> Store: ...

    def reader(self) -> Callable[[bytes], Array]:
        """The function from a clean image, or a passage, to the module's input."""

    def load(self) -> Any:
        """A module that gives the features, and then any tapped tokens. Its `network` may run at a lower precision."""


def cpu_has_bf16() -> bool:
    """Native bf16. PyTorch emulates it elsewhere, many times slower than fp32."""
    import torch

    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def as_features(rows: Sequence[bytes | memoryview]) -> Features:
    return np.frombuffer(bytearray().join(rows), dtype=np.float16).reshape(len(rows), -1)


class Runtime(ABC):
    batch_size = 1

    def __init__(self, encoder: Encoder, threads: int, pool: ThreadPoolExecutor) -> None:
        self.read, self.threads, self.pool = encoder.reader(), threads, pool
        self._callers: set[int] = set()

    @abstractmethod
    def _run(self, inputs: Array, tokens: bool, threads: int = 1) -> list[Array]:
        """The features of a batch; with `tokens`, its tapped tokens after them."""

    def __call__(self, items: Sequence[bytes]) -> Features:
        return np.concatenate([features for features, *_ in self.outputs(items)]).astype(np.float16)

    def outputs(self, items: Sequence[bytes], tokens: bool = False) -> list[list[Array]]:
        """For each batch."""
        with self._calling() as is_only_caller:
            if is_only_caller and len(items) == 1:
                return [self._run(self.read(items[0])[None], tokens, min(self.threads, MOST_THREADS_FOR_ONE))]
            inputs = self.pool.map(self.read, items)  # runs ahead of the network
            batches = iter(lambda: list(itertools.islice(inputs, self.batch_size)), [])
            return list(self._map(lambda batch: self._run(np.stack(batch), tokens), batches))

    def _map(self, work: Callable[[Any], list[Array]], batches: Iterable[Any]) -> Iterator[list[Array]]:
        return self.pool.map(work, batches)

    @contextmanager
    def _calling(self) -> Iterator[bool]:
        self._callers.add(threading.get_ident())
        try:
            yield len(self._callers) == 1
        finally:
            self._callers.discard(threading.get_ident())


def load_runtime(
    encoder: Encoder, precision: Precision, threads: int, gpu: bool = False, cpu_batch: int | None = None
) -> Runtime:
    if precision == "int8":
        return Int8Runtime(encoder, (encoder.folder / INT8_FILE).read(), threads)
    return TorchRuntime(encoder, precision, threads, gpu, GPU_BATCH if gpu else cpu_batch or encoder.cpu_batch)


class Int8Runtime(Runtime):
    def __init__(self, encoder: Encoder, model: bytes, threads: int) -> None:
        super().__init__(encoder, threads, ThreadPoolExecutor(threads))
        self.model, self.sessions, self.lock = model, dict[int, Any](), threading.Lock()

    def _session(self, threads: int) -> Any:
        import onnxruntime

        with self.lock:
            if threads not in self.sessions:
                options = onnxruntime.SessionOptions()
                options.intra_op_num_threads, options.log_severity_level = threads, 3
                options.add_session_config_entry("session.force_spinning_stop", "1")
                self.sessions[threads] = onnxruntime.InferenceSession(self.model, options, ["CPUExecutionProvider"])
            return self.sessions[threads]

    def _run(self, inputs: Array, tokens: bool, threads: int = 1) -> list[Array]:
        return list(self._session(threads).run(None, {"input": inputs})[: None if tokens else 1])


class TorchRuntime(Runtime):
    def __init__(self, encoder: Encoder, precision: Precision, threads: int, gpu: bool, batch_size: int) -> None:
        import torch

        from morelli.models.siglip import pack_weights

        super().__init__(encoder, threads, _torch_pool(threads, 1))
        self.device, self.batch_size = "cuda" if gpu else "cpu", batch_size
        self.module = encoder.load()
        self.module.network.to(torch.bfloat16 if precision == "bf16" else torch.float32)
        self.module.to(self.device)
        if precision == "bf16" and not gpu and cpu_has_bf16():
            pack_weights(self.module)

    @cached_property
    def _wide_pool(self) -> ThreadPoolExecutor:
        return _torch_pool(1, min(self.threads, MOST_THREADS_FOR_ONE))

    def _map(self, work: Callable[[Any], list[Array]], batches: Iterable[Any]) -> Iterator[list[Array]]:
        return super()._map(work, batches) if self.device == "cpu" else map(work, batches)

    def _run(self, inputs: Array, tokens: bool, threads: int = 1) -> list[Array]:
        import torch

        if threads > 1:
            return self._wide_pool.submit(self._run, inputs, tokens).result()
        with torch.inference_mode():
            outputs = self.module(torch.from_numpy(inputs).to(self.device))
            return [output.cpu().numpy() for output in outputs[: None if tokens else 1]]


def _torch_pool(size: int, cores: int) -> ThreadPoolExecutor:
    """Threads in each of which PyTorch keeps to so many cores. The caller's own thread keeps all that it had."""
    import torch

    own, started = torch.get_num_threads(), threading.Barrier(size)

    def keep_to_cores(_: int) -> None:
        torch.get_num_threads()  # a thread takes the process's setting at its first use, which must not come later
        torch.set_num_threads(cores)
        started.wait()

    pool = ThreadPoolExecutor(size)
    list(pool.map(keep_to_cores, range(size)))
    torch.set_num_threads(own)
    return pool
