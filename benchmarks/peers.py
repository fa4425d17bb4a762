"""The same work by a package from PyPI, in an environment of its own. It prints its seconds for each image.

Loading the model, a warm-up, validation and checkpoints are not timed. This file imports nothing of Morelli's.
"""

import importlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

BATCH, TRAINING_BATCH = 8, 28
_QUIET = {"FIFTYONE_DO_NOT_TRACK": "true", "NO_ALBUMENTATIONS_UPDATE": "1", "WANDB_MODE": "disabled"}


def measure(names: Sequence[str], environments: Path | None, files: Sequence[Path]) -> Iterator[tuple[str, float]]:
    """The seconds for all the files, of each peer that has a virtual environment named after it."""
    for name in names:
        if environments and (python := environments / name / "bin/python").exists():
            with tempfile.TemporaryDirectory() as folder:
                (images := Path(folder, "images")).mkdir()
                for at, file in enumerate(files):
                    (images / f"{at:06}.jpg").write_bytes(file.read_bytes())
                command = [str(python.absolute()), "-P", __file__, name]
                output = subprocess.check_output(command, cwd=folder, env=os.environ | _QUIET, text=True)
            yield name, float(output.split()[-1]) * len(files)


def clip_retrieval(files: list[str], workers: int) -> float:
    """The reader and the mapper of `clip-retrieval inference`, on open_clip's copy of the same weights."""
    model, package = "open_clip:ViT-B-16-SigLIP2/webli", "clip_retrieval.clip_inference"
    reader, mapper = (importlib.import_module(f"{package}.{part}") for part in ("reader", "mapper"))
    embed = mapper.ClipMapper(True, False, False, False, model, False, "")
    loading = {"clip_model": model, "use_jit": False, "warmup_batch_size": 1, "clip_cache_path": None}
    _, preprocess, tokenizer = mapper.load_clip(**loading)
    started = time.perf_counter()
    batches = reader.FilesReader(lambda keys: keys, preprocess, tokenizer, "images", BATCH, workers, enable_text=False)
    count = sum(len(embed(batch)["image_embs"]) for batch in batches)
    return (time.perf_counter() - started) / count


def fiftyone(files: list[str], workers: int) -> float:
    package, transformers = importlib.import_module("fiftyone"), importlib.import_module("transformers")
    siglip = transformers.AutoModel.from_pretrained("google/siglip2-base-patch16-224")
    model = importlib.import_module("fiftyone.utils.transformers").convert_transformers_model(siglip)
    for some in (files[:BATCH], files):
        started = time.perf_counter()
        vectors = package.Dataset.from_images(some).compute_embeddings(model, batch_size=BATCH, num_workers=workers)
    return (time.perf_counter() - started) / len(vectors)


def autogluon(files: list[str], workers: int) -> float:
    settings = {
        "model.names": ["timm_image"],
        "model.timm_image.checkpoint_name": "resnet50.tv_in1k",
        "model.timm_image.train_transforms": ["resize_shorter_side", "center_crop", "random_horizontal_flip"],
        "optim.optim_type": "sgd",
        "optim.max_epochs": 1,
        "optim.val_check_interval": 1.0,
        "optim.top_k": 1,
        "env.batch_size": TRAINING_BATCH,
        "env.per_gpu_batch_size": TRAINING_BATCH,
        "env.num_workers": workers,
    }
    predictor = importlib.import_module("autogluon.multimodal").MultiModalPredictor("label", "multiclass")
    table = _labelled(files)
    return seconds_an_image(lambda: predictor.fit(table, tuning_data=table[:4], hyperparameters=settings))


def ludwig(files: list[str], workers: int) -> float:
    """It takes a ResNet's weights only from torchvision's own server, so it starts from random ones."""
    encoder = {"type": "resnet", "model_variant": 50, "use_pretrained": False}
    config = {
        "input_features": [{"name": "image", "type": "image", "encoder": encoder}],
        "output_features": [{"name": "label", "type": "category"}],
        "trainer": {"epochs": 1, "batch_size": TRAINING_BATCH, "optimizer": {"type": "sgd", "momentum": 0.9}},
        "backend": {"type": "local"},
    }
    model, table = importlib.import_module("ludwig.api").LudwigModel(config), _labelled(files)
    return seconds_an_image(lambda: model.train(training_set=table, validation_set=table[:4]))


def _labelled(files: list[str]) -> Any:
    labels = [f"class {at % 4}" for at in range(len(files))]
    return importlib.import_module("pandas").DataFrame({"image": files, "label": labels})


def seconds_an_image(train: Callable[[], object]) -> float:
    """From the optimiser's first step to its last, so that every library is timed alike."""
    from torch import cuda
    from torch.optim.optimizer import register_optimizer_step_post_hook

    def note(*_: object) -> None:
        if cuda.is_available():
            cuda.synchronize()
        steps.append(time.perf_counter())

    steps: list[float] = []
    with register_optimizer_step_post_hook(note):
        train()
    return (steps[-1] - steps[0]) / (len(steps) - 1) / TRAINING_BATCH


if __name__ == "__main__":
    peers = {"clip-retrieval": clip_retrieval, "fiftyone": fiftyone, "autogluon": autogluon, "ludwig": ludwig}
    print("\n", peers[sys.argv[1]](sorted(map(str, Path("images").absolute().iterdir())), os.cpu_count() or 1))
