"""A release's text encoder: from queries to vectors for its index."""

from collections.abc import Sequence

from morelli.features.retriever import SHORT_QUERY, Retriever
from morelli.models.retrieval.versions import RetrievalVersion
from morelli.serving.backends import Vector
from morelli.serving.releases import Release


class Reader:
    def __init__(self, release: Release) -> None:
        reference = release.serving.retrieval
        self.retriever = Retriever(RetrievalVersion.open(release.open(), reference)) if reference else None
        if self.retriever:  # short and long queries take different ways, and the first of each would wait
            self(["a", "a " * (SHORT_QUERY + 1)])
            self(["a"])

    def __call__(self, queries: Sequence[str]) -> list[Vector]:
        assert self.retriever
        return list(self.retriever.queries(queries))
