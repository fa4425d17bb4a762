"""`search`: one query, without Ray."""

import os

from morelli.collection.collection import Collection
from morelli.collection.images import clean_image
from morelli.collection.locations import Originals, file_at
from morelli.errors import ImageError, MorelliError
from morelli.search.filters import Filters, Wanted
from morelli.search.searcher import Results, Searcher, check_text
from morelli.search.stored import StoredIndex
from morelli.store.files import StoreRoot, absolute

_open: dict[str, tuple[object, Searcher]] = {}  # the last one, so that a program's second query loads nothing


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
        return _searcher(opened).by_text(text, k, filters, keywords)
    if image is None:
        return _searcher(opened).like(str(like), k, filters)
    try:
        with Originals() as originals, originals.fetch(file_at(absolute(image)).uri) as original:
            jpeg = clean_image(original).jpeg
    except ImageError as error:
        raise MorelliError(f"{image}: {error}.") from None
    return (_searcher(opened).texts_for if texts else _searcher(opened).by_image)(jpeg, k, filters)


def _searcher(collection: Collection) -> Searcher:
    index, place = StoredIndex.served(collection), collection.folder.uri
    state = (index.number, index.manifest, collection.manifest)
    if place not in _open or _open[place][0] != state:
        _open.clear()
        _open[place] = state, Searcher(collection)
    return _open[place][1]
