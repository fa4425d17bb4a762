"""The CUDA paths on generated inputs, with only PyTorch and torchvision: python benchmarks/gpu.py

It times decoding, and then SigLIP 2 base's image tower and a ResNet50 in inference and in training, in fp32, bf16,
channels-last and compiled. It stops starting new rows after eight minutes. `--device cpu --quick` checks the script.
"""

import argparse
import copy
import importlib.util
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import Tensor, nn
from torchvision.io import decode_jpeg, encode_jpeg

MINUTES = 8
Step = Callable[[], object]


def siglip(layers: int) -> nn.Module:
    """Morelli's own module, loaded from its file so that none of Morelli's other dependencies are needed."""
    spec = importlib.util.spec_from_file_location(
        "siglip", Path(__file__).parents[1] / "platform/morelli/models/siglip.py"
    )
    assert spec
    assert spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    sizes = {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12, "num_hidden_layers": layers}
    tower: nn.Module = module.ImageTower(sizes | {"layer_norm_eps": 1e-6, "patch_size": 16, "image_size": 224})
    for parameter in tower.parameters():
        nn.init.normal_(parameter, std=0.02)
    return tower


def decoding(device: str, count: int) -> Iterator[tuple[str, Step]]:
    fields = nn.functional.interpolate(torch.rand(count, 3, 40, 40), (256, 320), mode="bicubic").clamp(0, 1)
    jpegs = [encode_jpeg((255 * field).byte(), quality=95) for field in fields]
    pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
    yield "on 8 CPU threads, as Morelli does", lambda: torch.stack(list(pool.map(decode_jpeg, jpegs))).to(device)
    yield "on the device", lambda: torch.stack(decode_jpeg(jpegs, device=device))


def steps(model: nn.Module, device: str, count: int) -> Iterator[tuple[str, Step]]:
    ways = {
        "fp32": (False, False, False),
        "bf16": (True, False, False),
        "bf16, channels-last": (True, True, False),
        "bf16, channels-last, compiled": (True, True, True),
    }
    for trains in (False, True):
        for name, way in ways.items():
            yield f"{'training' if trains else 'inference'}, {name}", step(model, device, count, trains, *way)


def step(model: Any, device: str, count: int, trains: bool, bf16: bool, last: bool, compiled: bool) -> Step:
    """Inference casts the weights, and training uses autocast."""
    layout = torch.channels_last if last else torch.contiguous_format
    kind = torch.bfloat16 if bf16 and not trains else torch.float32
    model = copy.deepcopy(model).to(device, kind, memory_format=layout).train(trains)
    images = torch.rand(count, 3, 224, 224).to(device, kind, memory_format=layout)
    optimizer, forward = torch.optim.SGD(model.parameters(), 1e-6), torch.compile(model) if compiled else model

    def run() -> None:
        with torch.set_grad_enabled(trains), torch.autocast(device, torch.bfloat16, enabled=bf16 and trains):
            output = forward(images)
        if trains:
            pooled: Tensor = output[0] if isinstance(output, tuple) else output
            pooled.float().square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()

    return run


def seconds_of(work: Step, device: str, turns: int) -> float:
    started = 0.0
    for count in (min(3, turns), turns):  # the first to warm up
        started = time.perf_counter()
        for _ in range(count):
            work()
        torch.get_device_module(device).synchronize()
    return (time.perf_counter() - started) / turns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, and nothing compiled")
    arguments = parser.parse_args()
    device, end = arguments.device, time.monotonic() + 60 * MINUTES
    if device == "cuda" and not torch.cuda.is_available():
        raise SystemExit("PyTorch finds no GPU here.")
    count, turns = (2, 1) if arguments.quick else (64, 10)
    print(
        f"{torch.cuda.get_device_name() if device == 'cuda' else device}, PyTorch {torch.__version__}, batch {count}\n"
    )
    print("| what | how | images a second |\n| --- | --- | --- |")
    parts = {
        "decoding": decoding(device, count),
        "SigLIP 2": steps(siglip(layers=1 if arguments.quick else 12), device, count),
        "ResNet50": steps(torchvision.models.resnet50(), device, count),
    }
    for what, ways in parts.items():
        for how, work in ways:
            is_left_out = time.monotonic() > end or (arguments.quick and "compiled" in how)
            rate = "not run" if is_left_out else f"{count / seconds_of(work, device, turns):,.0f}"
            print(f"| {what} | {how} | {rate} |", flush=True)


if __name__ == "__main__":
    main()
