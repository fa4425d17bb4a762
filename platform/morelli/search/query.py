"""`search`: one query, without Ray."""

import os
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from morelli.collection.collection import Collection
from morelli.collection.images import clean_image
from morelli.collection.locations import Originals, file_at
from morelli.errors import ImageError, MorelliError
from morelli.search.filters import Filters, Wanted
from morelli.search.searcher import Results, Searcher, check_text
from morelli.search.stored import StoredIndex
from morelli.store.files import StoreRoot, absolute, digest

if TYPE_CHECKING:
    from morelli.features.retriever import Retriever

Opened = tuple[Searcher, Callable[[], "Retriever"]]
_last: dict[str, Opened] = {}  # so that a program's second query loads nothing


def search(
    text: str | None = None,
    *,
    image: str | os.PathLike[str] | None = None,
    like: str | None = None,
    texts: bool = False,
    k: int = 10,
    where: Wanted | None = None,
    since: int | None = None,
    until: int | None = None,
    keywords: bool = True,
    collection: str | None = None,
    store: StoreRoot = None,
) -> Results:
    """The k works that best fit some words, an image, or the work whose id is `like`.

    With `texts`, the image is compared with the catalog's texts and not with its pictures. `where` gives a field the
    value, or the values, that a work must have, and `since` and `until` are years.
    """
    if sum(query is not None for query in (text, image, like)) != 1:
        raise MorelliError("Give one query: some words, --image FILE, or --like ID.")
    if texts and image is None:
        raise MorelliError("--texts finds the texts that fit an image. Add --image FILE.")
    opened, filters = Collection.open(collection, store), Filters(where or {}, since, until)
    if text is not None:
        check_text(text)
    searcher, retriever = _opened(opened)
    if text is not None:
        return searcher.by_text(text, retriever().queries([text])[0], k, filters, keywords)
    if image is None:
        return searcher.like(str(like), k, filters)
    try:
        with Originals() as originals, originals.fetch(file_at(absolute(image)).uri) as original:
            jpeg = clean_image(original).jpeg
    except ImageError as error:
        raise MorelliError(f"{image}: {error}.") from None
    from morelli.features.inference import NewImages

    picture = NewImages([jpeg], retriever().loaded)
    [vector] = retriever().images(picture)
    if texts:
        return searcher.texts_for(vector, retriever().beliefs(picture)[0], k, filters)
    return searcher.by_image(vector, k, filters)


def _opened(collection: Collection) -> Opened:
    index = StoredIndex.served(collection)
    state = digest([index.folder.uri, index.manifest.model_dump(), collection.manifest.model_dump()])
    if state not in _last:
        _last.clear()
        searcher = Searcher(index)

        @cache
        def retriever() -> "Retriever":
            from morelli.features.retriever import Retriever  # with PyTorch, which `like` does without

            return Retriever(searcher.version)

        _last[state] = searcher, retriever
    return _last[state]
