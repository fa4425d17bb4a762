"""Epochs that train a backbone, against a plain PyTorch loop over the JPEG files; and the whole way to a model.

All sides are timed on the same few batches of 28 works after a warm-up step, without validation or the start of Ray.
The whole way is an ingest of all of SemArt, its embedding as timed on a fiftieth and scaled, and `train mtl`.
"""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import timm
import torch
from torchvision.transforms import v2

import morelli
import peers
from baselines import DEVICE, EagerSiglip, loader, precision
from embedding import own
from morelli.collection.collection import Collection, column
from morelli.models import recipes
from morelli.models.pretrained import stored_backbone
from morelli.store.files import Store
from morelli.training.batches import Spool
from morelli.training.classifier_plan import plan_run
from peers import TRAINING_BATCH, seconds_an_image
from table import Inputs, Row, timed

STEPS = 5 if DEVICE == "cpu" else 200
CLASSES = 400


def plain_model(recipe: str) -> tuple[Any, Any]:
    if recipe == "paper":
        model = timm.create_model("resnet50.tv_in1k", pretrained=True, num_classes=CLASSES).to(DEVICE)
        return model, torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9)
    siglip = EagerSiglip().requires_grad_(False)
    for part in (siglip.model.encoder.layers[-4:], siglip.model.post_layernorm, siglip.model.head):
        part.requires_grad_(True)
    model = torch.nn.Sequential(siglip, torch.nn.Linear(3840, 1024), torch.nn.GELU(), torch.nn.Linear(1024, CLASSES))
    return model.to(DEVICE), torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 2e-5)


def plain(recipe: str, files: Sequence[Path], lower: bool) -> float:
    model, optimizer = plain_model(recipe)
    crops = [v2.PILToTensor(), v2.Resize(256), v2.CenterCrop(256), v2.RandomCrop(224), v2.RandomHorizontalFlip()]
    transform = v2.Compose([*crops, v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5] * 3, [0.5] * 3)])

    def epoch() -> None:
        for pixels in loader(files, transform, TRAINING_BATCH):
            with precision(lower):
                logits = model.train()(pixels.to(DEVICE))
            loss = torch.nn.functional.cross_entropy(logits.float(), torch.arange(len(pixels), device=DEVICE))
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    return seconds_an_image(epoch) * len(files)


def step_loop(collection: Collection, name: str, count: int) -> float:
    recipe = recipes.resolve("mtl", name, None, {"min_steps": 1, "standardise": False, "batch_size": TRAINING_BATCH})
    plan = plan_run(collection, "mtl", recipe)
    plan = replace(plan, training=plan.training.take(range(count)), validation=plan.validation.take([]))
    backbone = stored_backbone(collection.store, recipe.backbone, recipe.taps)
    trainer = plan.trainer(backbone, Spool(collection.images.items(plan.training.keys)), torch.device(DEVICE))
    return seconds_an_image(lambda: next(trainer.epochs())) * count


def whole_way(inputs: Inputs, built: Collection) -> float:
    files = sorted((inputs.semart / "Images").iterdir())
    with tempfile.TemporaryDirectory() as folder:
        store = Store.at(f"{folder}/store")
        embedding = own(files[::50], store, "fiftieth")[0] * len(files) / len(files[::50])
        (store / "features").remove()
        Path(store.uri, "features").symlink_to((built.store / "features").uri)
        ingest = timed(lambda: morelli.ingest(inputs.semart, "all", store=store.uri))
        return ingest + embedding + timed(lambda: morelli.train("mtl", collection="all", store=store.uri))


def rows(inputs: Inputs) -> Iterator[Row]:
    collection, paper_epoch = Collection.open(inputs.collection), (0.0, 0.0)
    files = [Path(image) for image in column(collection.works("train"), "image")]
    count = STEPS * TRAINING_BATCH
    for name in ("paper", "finetune"):
        exact, lower = (plain(name, files[:count], lower) for lower in (False, True))
        taken = step_loop(collection, name, count)
        yield Row(f"an epoch of `{name}`", f"{count} files", exact, taken, lower, count)
        if name == "paper":
            for peer, theirs in peers.measure(["autogluon", "ludwig"], inputs.peers, files[:count]):
                yield Row(f"an epoch of `paper`, against {peer}", f"{count} files", theirs, taken, of=count)
            paper_epoch = exact * len(files) / count, lower * len(files) / count
    work = "SemArt to a model that beats Table 1, against one epoch of ResNet50"
    yield Row(work, "all of it, scaled", paper_epoch[0], whole_way(inputs, collection), paper_epoch[1])
