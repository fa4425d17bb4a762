"""`predict`: attributes for image files, without Ray."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from morelli import cluster
from morelli.collection import catalogs
from morelli.collection.collection import Collection
from morelli.collection.images import clean_image, is_image_name
from morelli.collection.locations import Originals, file_at, is_folder, list_files
from morelli.collection.works import SUGGESTED_BY
from morelli.errors import FetchError, ImageError, MorelliError
from morelli.features.inference import Loaded, NewImages
from morelli.models.answering import answering
from morelli.models.answers import TOP, Prediction
from morelli.progress import progress, say
from morelli.registrar.sheets import Sheet, check_destination, write_sheets
from morelli.serving.heatmaps import Heatmaps
from morelli.serving.predictor import Predictor
from morelli.store.files import StoreRoot, absolute

Location = str | os.PathLike[str]

CHUNK = 32
MOST_DECODERS = 4  # each may hold a large scan


def predict(
    paths: Location | Iterable[Location],
    *,
    collection: str | None = None,
    store: StoreRoot = None,
    model: str | None = None,
    top: int = TOP,
    out: Location | None = None,
    heatmap: Location | None = None,
) -> list[Prediction]:
    """One answer for each image among files, folders and zips, in their order. An unusable file's has an `error`.

    `heatmap` is a folder for pictures of where each image looks like its medium; or one such file, for one image.
    """
    if top < 1:
        raise MorelliError("--top must be at least 1.")
    opened = Collection.open(collection, store)
    if out:
        check_destination(out, opened)
    uris = _images([paths] if isinstance(paths, str | os.PathLike) else paths)
    loaded = Loaded()
    predictor = Predictor(answering(opened, model), loaded)
    heatmaps = Heatmaps(predictor.media_model(), heatmap, uris) if heatmap else None
    answers: list[Prediction] = []
    decoders = min(MOST_DECODERS, cluster.usable_cpus())
    with ExitStack() as stack:
        advance = stack.enter_context(progress("Predicting", len(uris))) if len(uris) > CHUNK else lambda _: None
        pool, originals = stack.enter_context(ThreadPoolExecutor(decoders)), stack.enter_context(Originals())
        for start in range(0, len(uris), CHUNK):
            chunk = uris[start : start + CHUNK]
            cleaned = list(pool.map(lambda uri: _clean(originals, uri), chunk))
            images = NewImages([jpeg for jpeg in cleaned if isinstance(jpeg, bytes)], loaded, bool(heatmaps))
            found = enumerate(predictor(images, top))
            for uri, jpeg in zip(chunk, cleaned, strict=True):
                if isinstance(jpeg, str):
                    answers.append(Prediction(image=uri, predictions={}, versions={}, error=jpeg))
                    continue
                row, answer = next(found)
                answer = answer.model_copy(update={"image": uri})
                answers.append(heatmaps.add(answer, images.only([row]), originals) if heatmaps else answer)
            advance(len(chunk))
    if all(answer.error for answer in answers):
        raise MorelliError(f"{'No image could be read. ' * (len(answers) > 1)}{answers[0].image}: {answers[0].error}.")
    if out:
        write_sheets(out, [_sheet(answers, list(predictor.references))])
    return answers


def _images(paths: Iterable[Location]) -> list[str]:
    uris: list[str] = []
    passed_over: list[str] = []
    for location in map(absolute, paths):
        if is_folder(location):
            files = list_files(location)
            uris += [file.uri for file in files if is_image_name(file.name)]
            passed_over += [file.name for file in files if not is_image_name(file.name)]
        elif location.lower().endswith(catalogs.SUFFIXES):
            passed_over.append(file_at(location).name)
        else:
            uris.append(file_at(location).uri)
    if not uris:
        raise MorelliError("There is no image there. For the works of a catalog, give --out and no path.")
    if passed_over:
        say(f"Passed over {len(passed_over):,} files that are not images, such as {passed_over[0]}.")
    return list(dict.fromkeys(uris))


def _clean(originals: Originals, uri: str) -> bytes | str:
    try:
        with originals.fetch(uri) as original:
            return clean_image(original).jpeg
    except (ImageError, FetchError) as error:
        return str(error)


def _sheet(answers: Sequence[Prediction], attributes: Sequence[str]) -> Sheet:
    sheet = Sheet("predictions", {"image": [answer.image for answer in answers]})
    for name in attributes:
        guesses = [answer.predictions[name][0] if answer.predictions else None for answer in answers]
        sheet.add(f"suggested {name}", [guess.label if guess else None for guess in guesses])
        sheet.add(f"{name} probability", [guess.probability if guess else None for guess in guesses])
    if "medium" in attributes:
        sheet.add("suggested media", [answer.media.label if answer.media else None for answer in answers])
    sheet.add(SUGGESTED_BY, [", ".join(dict.fromkeys(answer.versions.values())) for answer in answers])
    sheet.add("problem", [answer.error for answer in answers])
    return sheet
