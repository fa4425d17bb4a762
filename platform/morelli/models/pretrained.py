"""Finding a backbone by name, on a model hub or in a folder, and bringing it into the store once."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest import mock

from morelli.errors import MorelliError
from morelli.models.architecture import Architecture, BackboneManifest, StoredBackbone
from morelli.models.preprocessing import Preprocessing
from morelli.progress import say
from morelli.store.files import Store, digest

if TYPE_CHECKING:
    from torch import nn

    from morelli.models.backbones import Backbone


class BackboneUnavailable(MorelliError):
    """It cannot be downloaded, or is not a vision model."""


def stored_backbone(store: Store, name: str, taps: int) -> StoredBackbone:
    """The store's copy of a backbone. A name keeps the revision that it first had, so cached features stay valid."""
    alias = _alias(store, name, taps)
    if alias.exists():
        stored = StoredBackbone(store, BackboneManifest.load(alias))
        if (stored.folder / "manifest.json").exists():  # or it has been cleaned away
            return stored
    say(f"Fetching the backbone {name}")
    stored = StoredBackbone.save(store, load_pretrained(name, taps))
    stored.manifest.save(alias)
    return stored


def is_stored(store: Store, name: str, taps: int) -> bool:
    return _alias(store, name, taps).exists()


def _alias(store: Store, name: str, taps: int) -> Store:
    files = sorted(Path(name).expanduser().resolve().iterdir()) if _is_model_folder(name) else []
    identity = [name, taps, [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]]
    return store / "backbones" / "names" / f"{digest(identity)}.json"


def load_pretrained(name: str, taps: int) -> "Backbone":
    if name == "tiny":
        return _tiny(taps)
    with loading(name):
        source = model_source(name)
        if _is_model_folder(name):
            config, revision = Path(source) / "config.json", None
        else:
            import huggingface_hub

            config = Path(huggingface_hub.hf_hub_download(source, "config.json"))
            revision = config.parent.name
        if "pretrained_cfg" in json.loads(config.read_bytes()):
            return _from_timm(name, revision, taps)
        return _from_transformers(name, source, revision, taps)


def class_layer(architecture: Architecture) -> "nn.Linear":
    """The layer from a timm model's pooled vector to its ImageNet logits, which a backbone is stored without."""
    if architecture.library == "timm":
        with loading(architecture.name):
            layer: nn.Linear = _timm_model(architecture.name, architecture.revision).get_classifier()
        if hasattr(layer, "in_features"):
            return layer
    raise MorelliError(f"{architecture.name} has no class logits. Name a timm classifier, or add --no-logits.")


@contextmanager
def loading(name: str) -> Iterator[None]:
    """One message for the many ways in which fetching a model fails."""
    import transformers

    if not os.environ.get("MORELLI_VERBOSE"):
        transformers.logging.set_verbosity_error()  # it lists every weight of the tower that is not being loaded
        transformers.logging.disable_progress_bar()
    is_offline = not _is_model_folder(name) and not _hub_answers()
    try:
        with mock.patch("huggingface_hub.constants.HF_HUB_OFFLINE", is_offline):
            yield
    except (OSError, ValueError, RuntimeError) as error:
        reason = str(error).strip().splitlines()[0].rstrip(".")
        cure = "Name a timm or Hugging Face vision model, or a folder with its config.json and model.safetensors."
        if is_offline and isinstance(error, OSError):
            reason = "it is not in the cache, and the model hub cannot be reached"
            cure = f"Run `hf download {model_source(name)}` on another machine, and copy ~/.cache/huggingface here."
        raise BackboneUnavailable(f"Cannot load the backbone {name}: {reason}. {cure}") from error


def _hub_answers() -> bool:
    """Unless it is told that it is offline, the hub's client tries each optional file for half a minute."""
    import huggingface_hub

    try:
        huggingface_hub.get_session().head(huggingface_hub.constants.ENDPOINT, timeout=10)
    except Exception as error:  # its HTTP library has changed more than once, and a slow answer is still an answer
        return "Read" in type(error).__name__
    return True


def model_source(name: str) -> str:
    """The folder, or the hub's repository."""
    if _is_model_folder(name):
        return str(Path(name).expanduser())
    return name if "/" in name else f"timm/{_with_timm_tag(name)}"


def _is_model_folder(name: str) -> bool:
    return name != "tiny" and (Path(name).expanduser() / "config.json").is_file()


def _with_timm_tag(name: str) -> str:
    import timm

    config = timm.models.get_pretrained_cfg(name, allow_unregistered=False)
    return f"{config.architecture}.{config.tag}"


def _timm_model(name: str, revision: str | None, **options: Any) -> Any:
    import timm

    source = f"hf-hub:{model_source(name)}@{revision}" if revision else f"local-dir:{model_source(name)}"
    return timm.create_model(source, pretrained=True, **options)


def _from_timm(name: str, revision: str | None, taps: int) -> "Backbone":
    from morelli.models.backbones import TimmBackbone

    network = _timm_model(name, revision, num_classes=0)
    config = network.pretrained_cfg
    size = config["input_size"][-1]
    preprocessing = Preprocessing(
        size=size,
        crop_from=None if config.get("crop_mode") == "squash" else max(size, round(size / config["crop_pct"])),
        resample="bilinear" if config["interpolation"] == "bilinear" else "bicubic",
        mean=config["mean"],
        std=config["std"],
    )
    architecture = Architecture(
        name=name,
        revision=revision,
        library="timm",
        config={"model_name": config["architecture"]},
        preprocessing=preprocessing,
        taps=taps,
    )
    return TimmBackbone(architecture, network).eval()


def _from_transformers(name: str, source: str, revision: str | None, taps: int) -> "Backbone":
    import torch
    import transformers

    from morelli.models.backbones import TransformersBackbone

    config = transformers.AutoConfig.from_pretrained(source, revision=revision, trust_remote_code=False)
    config = getattr(config, "vision_config", config)
    network, loaded = transformers.AutoModel.from_pretrained(
        source, config=config, revision=revision, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
    )
    if network.main_input_name != "pixel_values":
        raise ValueError("it is not a vision model.")
    if untrained := [key for key in loaded["missing_keys"] if "pooler" not in key]:
        raise ValueError(f"its checkpoint has no weights for {untrained[0]}.")
    if loaded["missing_keys"]:
        for parameter in network.pooler.parameters():
            parameter.detach().zero_()  # unused, but random values would give the backbone a new key each time
    processor = transformers.AutoImageProcessor.from_pretrained(source, revision=revision, trust_remote_code=False)
    short_side = processor.size.get("shortest_edge")
    crop = processor.crop_size.get("height") if getattr(processor, "do_center_crop", False) else None
    size = crop or short_side or processor.size["height"]
    preprocessing = Preprocessing(
        size=size,
        crop_from=max(size, short_side) if short_side else None,
        resample="bilinear" if processor.resample == 2 else "bicubic",
        mean=processor.image_mean,
        std=processor.image_std,
    )
    architecture = Architecture(
        name=name,
        revision=revision,
        library="transformers",
        config=json.loads(network.config.to_json_string(use_diff=False)),
        preprocessing=preprocessing,
        taps=taps,
        pooler=not loaded["missing_keys"],
    )
    return TransformersBackbone(architecture, network).eval()


def _tiny(taps: int) -> "Backbone":
    """Three seeded random convolutions: enough to tell colours and textures apart, with nothing to download."""
    import torch

    from morelli.models.backbones import build_backbone

    half = (0.5, 0.5, 0.5)
    preprocessing = Preprocessing(size=48, crop_from=None, resample="bilinear", mean=half, std=half)
    config = {"widths": [16, 32, 48]}
    architecture = Architecture(
        name="tiny", revision=None, library="tiny", config=config, preprocessing=preprocessing, taps=taps
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return build_backbone(architecture)
