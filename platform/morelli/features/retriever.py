"""A retrieval model at work: vectors for images, for catalog texts and for queries."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from morelli import cluster
from morelli.features.inference import Loaded, Pictures
from morelli.features.runtime import Features
from morelli.features.texts import QueryEncoder, cached_vectors
from morelli.models.network import CHUNK, padded
from morelli.models.retrieval import agreement
from morelli.models.retrieval.heads import RetrievalHead
from morelli.models.retrieval.recipes import RetrievalRecipe
from morelli.models.retrieval.texts import Text
from morelli.models.retrieval.versions import RetrievalVersion
from morelli.models.retrieval.vocabulary import Vocabulary
from morelli.models.text_tower import StoredTextTower
from morelli.models.versions import Version

Vectors = NDArray[np.float32]

# A catalog's texts teach nothing about everyday words, so up to this many are read by the backbone alone.
SHORT_QUERY = 20


def text_rows(
    texts: Sequence[Text], vocabulary: Vocabulary, encode: Callable[[Sequence[str]], Features] | None
) -> list[Vectors]:
    """Texts as a head takes them. `encode` gives the text tower's vectors, where there is one."""
    fields = [field for text in texts for field in (text.title, text.description)]
    vectors = encode(fields).reshape(len(texts), -1) if encode else np.empty((len(texts), 0), np.float16)
    return vocabulary.rows(texts, vectors)


def through_cache(tower: StoredTextTower | None, device: cluster.Device) -> Callable[[Sequence[str]], Features] | None:
    return partial(cached_vectors, tower, device=device) if tower else None


def class_answers(recipe: RetrievalRecipe, classifier: Version | None, pictures: Pictures, loaded: Loaded) -> Tensor:
    """The class that the paper's model sets beside each picture's features; zeros for the other methods."""
    if classifier is None or recipe.method != "context-aware":
        return torch.zeros(len(pictures), dtype=torch.int64)
    logits = loaded.head(classifier).logits(pictures.inputs(classifier))
    return logits[classifier.attributes.index(recipe.attribute)].argmax(1)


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
        return self.loaded.once(self.tower.folder, partial(QueryEncoder, self.tower)) if self.tower else None

    @torch.no_grad()
    def images(self, pictures: Pictures) -> Vectors:
        features = torch.from_numpy(pictures.features(self.version))
        answers = class_answers(self.manifest.recipe, self.classifier, pictures, self.loaded)
        chunks = zip(features.split(CHUNK), answers.split(CHUNK), strict=True)
        return torch.cat([self.head.images(part.float(), answer) for part, answer in chunks]).numpy()

    def texts(self, texts: Sequence[Text]) -> Vectors:
        return self._texts(texts, through_cache(self.tower, self.device))

    @torch.no_grad()
    def _texts(self, texts: Sequence[Text], encode: Callable[[Sequence[str]], Features] | None) -> Vectors:
        rows = text_rows(texts, self.vocabulary, encode)
        return torch.cat([self.head.texts(padded(rows[at : at + CHUNK])) for at in range(0, len(rows), CHUNK)]).numpy()

    def queries(self, queries: Sequence[str]) -> Vectors:
        """Zeros, where the model knows none of the words."""
        vectors, shape = np.zeros((len(queries), self.manifest.width), np.float32), self.manifest.shape
        is_title = [len(words.split()) <= SHORT_QUERY or not shape.columns[1] for words in queries]
        plain = [at for at, is_one in enumerate(is_title) if is_one] if self._encoder else []
        if self._encoder and plain:
            vectors[plain, : shape.text] = self._encoder([queries[at] for at in plain])
        for at in set(range(len(queries))) - set(plain) if self.version.reads_text else ():
            text = Text(queries[at] if is_title[at] else "", queries[at])
            if self._encoder or self.vocabulary.encode([text]).nnz:
                vectors[at] = self._texts([text], self._encoder)[0]
        return vectors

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
