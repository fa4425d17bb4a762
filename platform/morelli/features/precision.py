"""Choosing the fastest precision that the hardware has, and checking that it gives the features it should."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from morelli import cluster
from morelli.features.runtime import INT8_FILE, Encoder, Int8Runtime, cpu_has_bf16, load_runtime
from morelli.models.architecture import Precision
from morelli.progress import say
from morelli.store.manifest import Manifest

MIN_COSINE = 0.99
PROBE_IMAGES = 16


class Int8Check(Manifest):
    """The outcome of quantising a backbone. It publishes the int8 model, if that passed."""

    cosine: float | None  # the lowest, to fp32; None where the backbone was not quantised

    @property
    def passed(self) -> bool:
        return self.cosine is not None and self.cosine >= MIN_COSINE


def cosines(a: NDArray[np.floating], b: NDArray[np.floating]) -> NDArray[np.float64]:
    a, b = a.astype(np.float64), b.astype(np.float64)
    return np.asarray((a * b).sum(1) / np.maximum(np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1), 1e-30))


def best_precision(encoder: Encoder, probes: Sequence[bytes], gpu: bool) -> Precision:
    """bf16 on a GPU and on CPUs that have it; else int8, if it matches fp32 on the probe images; else fp32."""
    if gpu or cpu_has_bf16():
        return "bf16"
    return "int8" if int8_check(encoder, probes).passed else "fp32"


def int8_check(encoder: Encoder, probes: Sequence[bytes]) -> Int8Check:
    """Quantise a backbone and compare it with fp32, once for each store."""
    file = encoder.folder / "int8.json"
    if not file.exists():
        Int8Check(cosine=_quantise(encoder, probes)).save(file)
    return Int8Check.load(file)


def _quantise(encoder: Encoder, probes: Sequence[bytes]) -> float | None:
    import torch

    from morelli.features import int8

    module = encoder.load()
    if not int8.gains_from_int8(module):
        return None
    say("Preparing the int8 runtime")
    try:
        model = int8.export_int8(module, encoder.reader()(probes[0]))
    except torch.onnx.OnnxExporterError:
        say("This backbone does not export to ONNX, so it will run in fp32.")
        return None
    del module
    exact = load_runtime(encoder, "fp32", cluster.usable_cpus())(probes)
    cosine = float(np.nan_to_num(cosines(Int8Runtime(encoder, model, cluster.usable_cpus())(probes), exact)).min())
    if cosine >= MIN_COSINE:
        (encoder.folder / INT8_FILE).write(model)
    else:
        say(f"int8 reaches only cosine {cosine:.3f} to fp32 with this backbone, so it will run in fp32.")
    return cosine
