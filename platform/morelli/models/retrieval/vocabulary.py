"""A text's sparse columns: the tf-idf of its title and of its description, and its labels."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from morelli.collection.labels import Classes
from morelli.models.retrieval.agreement import Belief
from morelli.models.retrieval.texts import Text, labels_of
from morelli.store.manifest import Manifest, Record

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_WORDS = 30_000  # in a field
_WORDS: dict[str, Any] = {"token_pattern": r"\b[^\W\d_]{2,}\b", "strip_accents": "unicode", "stop_words": "english"}


class Words(Record):
    """One field's tf-idf."""

    idf: dict[str, float] = Field({})

    @classmethod
    def fit(cls, texts: Sequence[str], min_count: int) -> "Words":
        from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

        counter = CountVectorizer(max_features=MOST_WORDS, **_WORDS)
        if not any(map(counter.build_analyzer(), texts)):
            return cls()
        counts = counter.fit_transform(list(filter(None, texts)))
        found = zip(counter.get_feature_names_out(), TfidfTransformer().fit(counts).idf_, counts.sum(0).A1, strict=True)
        return cls(idf={word: round(idf, 4) for word, idf, count in found if count >= min_count})

    @cached_property
    def _vectorizer(self) -> Any:
        from sklearn.feature_extraction.text import TfidfVectorizer

        vectorizer = TfidfVectorizer(vocabulary=list(self.idf), dtype=np.float32, **_WORDS)
        vectorizer.idf_ = np.array(list(self.idf.values()))
        return vectorizer

    def encode(self, texts: Sequence[str]) -> "csr_array":
        from scipy.sparse import csr_array

        return csr_array(self._vectorizer.transform(texts) if self.idf else (len(texts), 0))


class Vocabulary(Manifest):
    """The sparse columns of a text, all from the training split: its title's words, its description's, its labels."""

    title: Words = Words()
    description: Words = Words()
    attributes: list[Classes] = Field([])
    beliefs: list[Belief] = Field([])  # the classes that a classifier is asked about

    @property
    def sizes(self) -> tuple[int, int, int]:
        return len(self.title.idf), len(self.description.idf), sum(classes.count for classes in self.attributes)

    def encode(self, texts: Sequence[Text]) -> "csr_array":
        from scipy.sparse import csr_array, hstack

        parts = [self.title.encode([t.title for t in texts]), self.description.encode([t.description for t in texts])]
        for classes in self.attributes:
            labels = labels_of(texts, classes)
            rows = np.flatnonzero(labels >= 0)
            parts.append(csr_array((np.ones(len(rows)), (rows, labels[rows])), (len(texts), classes.count)))
        return hstack(parts, format="csr", dtype=np.float32)

    def rows(self, texts: Sequence[Text], vectors: NDArray[np.floating]) -> list[NDArray[np.float32]]:
        """Each text as a head takes it: its row of `vectors`, then the number and the value of each sparse column."""
        if not sum(self.sizes):
            return list(vectors.astype(np.float32))
        sparse = self.encode(texts)
        pairs = np.split(np.stack([sparse.indices, sparse.data], axis=1), sparse.indptr[1:-1])
        return [
            np.concatenate([own, columns.ravel()], dtype=np.float32)
            for own, columns in zip(vectors, pairs, strict=True)
        ]
