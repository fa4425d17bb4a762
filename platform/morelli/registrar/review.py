"""`predict` on a whole collection: the user's own rows with suggestions, likely mistakes, and near-duplicates."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from morelli.collection.collection import Collection, column
from morelli.collection.labels import MISSING
from morelli.collection.works import SUGGESTED_BY
from morelli.errors import MorelliError
from morelli.evaluation.calibration import confidence_threshold
from morelli.features.cache import cached_features
from morelli.features.duplicates import near_duplicates
from morelli.features.runtime import Features
from morelli.features.stage import features_for
from morelli.models.answering import Answering, answering
from morelli.models.answers import TOP, Prediction, guesses
from morelli.models.versions import Version
from morelli.registrar.mistakes import likely_mistakes
from morelli.registrar.opinions import Opinions, medium_opinions, opinions
from morelli.registrar.sheets import Cell, Sheet, check_destination, write_sheets
from morelli.store.files import StoreRoot
from morelli.store.leases import leased

CANDIDATES = 10  # of each work's classes, the best that are weighed against its label


@dataclass(frozen=True)
class Summary:
    threshold: float | None  # the probability from which a suggestion is made; None if the precision is out of reach
    empty: int  # works without a label
    filled: int  # of those, the ones with a suggestion


@dataclass(frozen=True)
class Review:
    sheets: list[Sheet]  # suggestions, mistakes, duplicates
    summary: dict[str, Summary]
    mistakes: int
    duplicates: int
    files: list[str]
    notes: list[str]
    images: list[str]
    opinions: Mapping[str, Opinions]
    top: int

    def predictions(self) -> list[Prediction]:
        """The ranked answers for each work's main image, whatever their probability."""
        ranked = {}
        for name, opinion in self.opinions.items():
            names, known = opinion.classes.names, len(opinion.classes.known)
            rows = (part[:, : self.top].tolist() for part in (opinion.best, opinion.probabilities))
            ranked[name] = [guesses(names, known, *row) for row in zip(*rows, strict=True)]
        versions = {name: opinion.reference for name, opinion in self.opinions.items()}
        return [
            Prediction(image=image, predictions={name: rows[at] for name, rows in ranked.items()}, versions=versions)
            for at, image in enumerate(self.images)
        ]


@leased
def review(
    *,
    collection: str | None = None,
    store: StoreRoot = None,
    model: str | None = None,
    precision: float = 0.9,
    top: int = TOP,
    out: str | os.PathLike[str] | None = None,
) -> Review:
    """Suggest labels that are right at least `precision` of the time, and write the sheets to `out`."""
    if not 0 <= precision < 1 or top < 1:
        raise MorelliError("--precision is a share from 0 to under 1, such as 0.9, and --top is at least 1.")
    opened = Collection.open(collection, store)
    if out:
        check_destination(out, opened)
    versions = answering(opened, model) if model or Version.all(opened) else Answering.of(opened)
    found, features, notes = _opinions(opened, versions.classifiers, max(top, CANDIDATES))
    mistakes = _mistakes(opened.works(), opened.manifest.attributes, found)
    if versions.media:
        found["medium"] = medium_opinions(versions.media, opened.works())
    notes += [] if found else ["This collection has no model, so nothing is suggested."]
    thresholds = {name: _threshold(opinion, precision) for name, opinion in found.items()}
    suggested = {name: _is_suggested(opinion, thresholds[name]) for name, opinion in found.items()}
    sheets = [
        _suggestions(opened, found, suggested),
        mistakes,
        _duplicates(opened.views, features),
    ]
    empty = {name: opinion.labels == MISSING for name, opinion in found.items()}
    return Review(
        sheets=sheets,
        summary={n: Summary(thresholds[n], int(empty[n].sum()), int((empty[n] & suggested[n]).sum())) for n in found},
        mistakes=len(sheets[1].columns["id"]),
        duplicates=len(sheets[2].columns["id"]),
        files=write_sheets(out, sheets) if out else [],
        notes=notes,
        images=column(opened.works(), "image"),
        opinions=found,
        top=top,
    )


def _opinions(
    collection: Collection, classifiers: Mapping[str, Version], top: int
) -> tuple[dict[str, Opinions], Features, list[str]]:
    """Opinions of each work, the features of each image, and notes."""
    keys, is_main = column(collection.views, "_key"), np.array(column(collection.views, "_view")) == 0
    if not classifiers:
        cached = cached_features(collection.store, keys)
        if cached is None:
            raise MorelliError(
                f"{collection.name} has neither a model nor features. Run `morelli build` on its source."
            )
        return {}, cached, []
    by_version, notes = {}, []
    for reference, version in {version.reference: version for version in classifiers.values()}.items():
        features = features_for(version, keys)
        by_version[reference] = opinions(version, collection.works(), features[is_main], top)
        if version.manifest.recipe.train_blocks:
            notes.append(
                f"The backbone of {reference} learned this catalog's labels, so it finds fewer of its mistakes."
            )
    return {name: by_version[version.reference][name] for name, version in classifiers.items()}, features, notes


def _names_a_class(opinion: Opinions) -> NDArray[np.bool_]:
    return np.asarray(opinion.best[:, 0] < len(opinion.classes.known))  # "none of the known" is nothing to write down


def _threshold(opinion: Opinions, precision: float) -> float | None:
    rows = _names_a_class(opinion) & (opinion.labels != MISSING) & opinion.is_unseen
    right = opinion.best[rows, 0] == opinion.labels[rows]
    return confidence_threshold(opinion.probabilities[rows, 0], right, precision) if precision else 0


def _is_suggested(opinion: Opinions, threshold: float | None) -> NDArray[np.bool_]:
    return _names_a_class(opinion) & (opinion.probabilities[:, 0] >= (np.inf if threshold is None else threshold))


def _suggestions(
    collection: Collection, found: Mapping[str, Opinions], suggested: Mapping[str, NDArray[np.bool_]]
) -> Sheet:
    """Every row of the catalog as it was, those that were rejected too."""
    catalog, manifest = collection.table("catalog"), collection.manifest
    own = {
        name.removeprefix("column:"): column(catalog, name)
        for name in catalog.column_names
        if name.startswith("column:")
    }
    sheet = Sheet("suggestions", dict(own), numeric=set(own) - {manifest.columns.get(name) for name in ("id", "image")})
    position = {id: at for at, id in enumerate(column(collection.works(), "id"))}
    rows = [position.get(id) for id in column(catalog, "id")]
    for name, opinion in found.items():
        shown = [at if at is not None and suggested[name][at] else None for at in rows]
        known = opinion.classes.known
        sheet.add(f"suggested {name}", [None if at is None else known[opinion.best[at, 0]] for at in shown])
        sheet.add(
            f"{name} probability", [None if at is None else _rounded(opinion.probabilities[at, 0]) for at in shown]
        )
    references = ", ".join(dict.fromkeys(opinion.reference for opinion in found.values()))
    sheet.add(SUGGESTED_BY, [None if at is None else references for at in rows])
    reasons = defaultdict(list)
    for problem in collection.problems():
        reasons[problem.catalog, problem.row].append(problem.reason)
    places = zip(column(catalog, "catalog"), column(catalog, "row"), strict=True)
    sheet.add("problem", ["; ".join(reasons.get(place, ())) or None for place in places])
    return sheet


def _mistakes(works: pa.Table, attributes: Sequence[str], found: Mapping[str, Opinions]) -> Sheet:
    """The least probable label first."""
    ids, rows, titles, images = (column(works, name) for name in ("id", "_row", "title", "image"))
    listed = [(name, mistake) for name in found for mistake in likely_mistakes(works, attributes, found[name])]
    given = {name: column(works, name) for name in found}
    cells = [
        [ids[at], rows[at], titles[at], name, given[name][at], _rounded(own), other, _rounded(best), images[at]]
        for name, (at, own, other, best) in sorted(listed, key=lambda item: item[1].probability)
    ]
    headers = [
        "id",
        "row",
        "title",
        "attribute",
        "catalog says",
        "its probability",
        "suggested",
        "probability",
        "image",
    ]
    return _sheet("mistakes", headers, cells)


def _duplicates(views: pa.Table, features: Features) -> Sheet:
    ids, titles, images = (column(views, name) for name in ("id", "title", "image"))
    rows = [
        [ids[a], ids[b], _rounded(cosine), titles[a], titles[b], images[a], images[b]]
        for a, b, cosine in near_duplicates(features, views["_hash"].to_numpy())
        if ids[a] != ids[b]
    ]
    return _sheet("duplicates", ["id", "other id", "similarity", "title", "other title", "image", "other image"], rows)


def _sheet(name: str, headers: Sequence[str], rows: Sequence[Sequence[Cell]]) -> Sheet:
    return Sheet(name, {header: [row[at] for row in rows] for at, header in enumerate(headers)})


def _rounded(probability: float) -> float:
    return round(float(probability), 3)
