"""A retrieval model at work: vectors for images, for catalog texts and for queries."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from morelli import cluster
from morelli.features.inference import Loaded, Pictures
from morelli.features.runtime import Features
from morelli.features.texts import QueryEncoder, cached_vectors
from morelli.models.network import CHUNK, padded
from morelli.models.retrieval import agreement
from morelli.models.retrieval.heads import RetrievalHead
from morelli.models.retrieval.texts import Text
from morelli.models.retrieval.versions import RetrievalVersion
from morelli.models.retrieval.vocabulary import Vocabulary

Vectors = NDArray[np.float32]

# A catalog's texts teach nothing about everyday words, so up to this many are read by the backbone alone.
SHORT_QUERY = 20


def field_vectors(texts: Sequence[Text], encode: Callable[[Sequence[str]], Features] | None) -> Features:
    """The text tower's vectors of each title and description, side by side."""
    if encode is None:
        return np.empty((len(texts), 0), np.float16)
    return encode([field for text in texts for field in (text.title, text.description)]).reshape(len(texts), -1)


class Retriever:
    def __init__(
        self, version: RetrievalVersion, loaded: Loaded | None = None, device: cluster.Device = "auto"
    ) -> None:
        self.version, self.loaded, self.device = version, loaded or Loaded(), device
        self.manifest, self.classifier, self.tower = version.manifest, version.classifier, version.text_tower

    @cached_property
    def head(self) -> RetrievalHead:
        return self.version.load_head()

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return self.version.vocabulary()

    @cached_property
    def _encoder(self) -> QueryEncoder | None:
        return QueryEncoder(self.tower) if self.tower else None

    @property
    def reads_text(self) -> bool:
        return bool(self.tower or sum(self.manifest.shape.columns))

    @torch.no_grad()
    def images(self, pictures: Pictures) -> Vectors:
        features = torch.from_numpy(pictures.features(self.version))
        answers = torch.zeros(len(features), dtype=torch.int64)
        if self.classifier and self.manifest.recipe.method == "context-aware":
            task = self.classifier.attributes.index(self.manifest.recipe.attribute)
            answers = self.loaded.head(self.classifier).logits(pictures.inputs(self.classifier))[task].argmax(1)
        chunks = zip(features.split(CHUNK), answers.split(CHUNK), strict=True)
        return torch.cat([self.head.images(part.float(), answer) for part, answer in chunks]).numpy()

    def texts(self, texts: Sequence[Text]) -> Vectors:
        """Through the cache."""
        tower = self.tower
        return self._texts(texts, (lambda fields: cached_vectors(tower, fields, self.device)) if tower else None)

    @torch.no_grad()
    def _texts(self, texts: Sequence[Text], encode: Callable[[Sequence[str]], Features] | None) -> Vectors:
        rows = self.vocabulary.rows(texts, field_vectors(texts, encode))
        return torch.cat([self.head.texts(padded(rows[at : at + CHUNK])) for at in range(0, len(rows), CHUNK)]).numpy()

    def query(self, words: str) -> Vectors:
        """Zeros, if the model knows none of the words."""
        vector = np.zeros(self.manifest.width, np.float32)
        is_short = len(words.split()) <= SHORT_QUERY
        if self._encoder and (is_short or not self.manifest.shape.columns[1]):
            vector[: self.manifest.shape.text] = self._encoder([words])[0]
        elif self.reads_text:
            text = Text(words if is_short or not self.manifest.shape.columns[1] else "", words)
            if self._encoder or self.vocabulary.encode([text]).nnz:
                vector = self._texts([text], self._encoder)[0]
        return vector

    def sample_queries(self, texts: Sequence[Text]) -> list[Vectors]:
        """Short queries and long ones, made of some of the catalog's titles and descriptions."""
        some = texts[:: len(texts) // 2000 + 1]
        titles, long = (
            [text.title for text in some if text.title],
            [Text("", t.description) for t in some if t.description],
        )
        kinds = [self.texts(long)] if long else []
        if titles and self.tower:
            short = cached_vectors(self.tower, titles, self.device).astype(np.float32)
            return [*kinds, np.pad(short, ((0, 0), (0, self.manifest.width - short.shape[1])))]
        return [*kinds, self.texts([Text(title) for title in titles])] if titles else kinds

    def beliefs(self, pictures: Pictures) -> Vectors:
        """Images x label columns: what each label of a text adds to its score with the image."""
        if not (self.classifier and (beliefs := self.vocabulary.beliefs)):
            return np.zeros((len(pictures), 1), np.float32)
        ratios = agreement.log_ratios(beliefs, self.loaded.head(self.classifier), pictures.inputs(self.classifier))
        weighted = [belief.weight * ratio for belief, ratio in zip(beliefs, ratios, strict=True)]
        return torch.cat([torch.zeros(len(pictures), 1), *weighted], dim=1).numpy()

    def label_columns(self, texts: Sequence[Text]) -> NDArray[np.int64]:
        return agreement.label_columns(self.vocabulary.beliefs, texts)
