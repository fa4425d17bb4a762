"""SigLIP's text tower as the store keeps it. Its vectors lie in the space of the image tower's pooled output.

Most of its weights are the table of token vectors, of which a text needs 64 rows. So the table stands in a file of its
own, which is mapped and not loaded, and the network begins after the lookup.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import sentencepiece
import tokenizers
from numpy.typing import NDArray

from morelli.models.architecture import StoredBackbone
from morelli.models.pretrained import loading, model_source
from morelli.progress import say
from morelli.store.files import Store, digest
from morelli.store.manifest import Manifest
from morelli.store.tensors import WEIGHTS_FILE, read_weights, weights_bytes

if TYPE_CHECKING:
    from morelli.models.backbones import TextNetwork

SENTENCEPIECE_FILE = "tokenizer.model"
TOWER_FILE = "text-tower.json"  # in the folder of the backbone that it belongs to


class TextTowerManifest(Manifest):
    key: str  # names the weights and the tokenizer
    config: dict[str, Any]
    pad: int


@dataclass(frozen=True)
class StoredTextTower:
    store: Store
    manifest: TextTowerManifest
    cpu_batch: ClassVar[int] = 8  # one passage is too little work for a pass over the weights

    @property
    def folder(self) -> Store:
        return self.store / "text-towers" / self.manifest.key

    @property
    def width(self) -> int:
        return int(self.manifest.config["projection_size"])

    @property
    def tokens(self) -> int:
        """The most that it reads at once."""
        return int(self.manifest.config["max_position_embeddings"])

    @cached_property
    def tokenize(self) -> Callable[[str], list[int]]:
        """From a text to its tokens, with the end mark. The tower was trained on lower case."""
        if model := (self.folder / SENTENCEPIECE_FILE).read_if_there():  # it loads in a fortieth of the time
            pieces = sentencepiece.SentencePieceProcessor(model_proto=model, add_eos=True)
            return lambda text: list(pieces.encode(text.lower()))
        tokenizer = tokenizers.Tokenizer.from_buffer((self.folder / "tokenizer.json").read())
        return lambda text: list(tokenizer.encode(text.lower()).ids)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.store, self.manifest)  # a worker reads the tokenizer for itself

    def feature_folder(self, precision: str) -> Store:
        return self.store / "text-features" / f"{self.manifest.key}-{precision}"

    def reader(self) -> Callable[[bytes], NDArray[np.float16]]:
        table = np.frombuffer((self.folder / "tokens.float16").mapped(), np.float16)
        table = table.reshape(-1, self.manifest.config["hidden_size"])
        tokenize, padding = self.tokenize, [self.manifest.pad] * self.tokens  # as in its training
        return lambda passage: table[(tokenize(passage.decode()) + padding)[: self.tokens]]

    def load(self) -> "TextNetwork":
        from morelli.models.backbones import TextNetwork

        return TextNetwork(self.manifest.config, read_weights(self.folder)).eval()


def text_tower_of(backbone: StoredBackbone) -> StoredTextTower | None:
    """The text tower that was trained with a backbone, if it has one. It is brought into the store once."""
    architecture, file = backbone.manifest.architecture, backbone.folder / TOWER_FILE
    if architecture.config.get("model_type") != "siglip_vision_model":
        return None
    if not file.exists():
        with loading(architecture.name):
            manifest = _fetch(backbone.store, model_source(architecture.name), architecture.revision)
        if manifest is None:
            return None
        manifest.save(file)
    return StoredTextTower(backbone.store, TextTowerManifest.load(file))


def _fetch(store: Store, source: str, revision: str | None) -> TextTowerManifest | None:
    import torch
    import transformers

    options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    config = getattr(transformers.AutoConfig.from_pretrained(source, **options), "text_config", None)
    if config is None or config.hidden_act != "gelu_pytorch_tanh":
        return None
    say("Fetching its text tower")
    network = transformers.SiglipTextModel.from_pretrained(source, dtype=torch.float32, **options)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, **options)
    tokenizer.backend_tokenizer.no_padding()
    tokenizer.backend_tokenizer.no_truncation()
    weights = dict(network.state_dict())
    table = weights.pop("embeddings.token_embedding.weight")
    files = {
        "tokens.float16": table.half().numpy().tobytes(),
        "tokenizer.json": tokenizer.backend_tokenizer.to_str().encode(),
        WEIGHTS_FILE: weights_bytes(weights),
    }
    manifest = TextTowerManifest(
        key=digest([digest(data) for data in files.values()]),
        config=json.loads(network.config.to_json_string(use_diff=False)),
        pad=tokenizer.pad_token_id,
    )
    for name, data in (files | _sentencepiece(source, revision, tokenizer)).items():
        (StoredTextTower(store, manifest).folder / name).write(data)
    return manifest


def _sentencepiece(source: str, revision: str | None, tokenizer: Any) -> dict[str, bytes]:
    """The tokenizer in its other form, where the model comes with one that gives the same tokens."""
    from transformers.utils import cached_file

    path = cached_file(source, SENTENCEPIECE_FILE, revision=revision, _raise_exceptions_for_missing_entries=False)
    if path is None:
        return {}
    model, probe = Path(path).read_bytes(), "st. jérôme's “study”, c. 1475-80 (oil on lime); 北斎"
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model, add_eos=True)
    return {SENTENCEPIECE_FILE: model} if pieces.encode(probe) == tokenizer.backend_tokenizer.encode(probe).ids else {}
