"""A head's whole input for a collection's works: their features, and what two of the baselines set beside them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from morelli.collection.collection import Collection, column
from morelli.collection.columns import field_name
from morelli.errors import MorelliError
from morelli.features.captions import generated_captions, word_numbers
from morelli.features.stage import features_for
from morelli.models.recipes import Recipe
from morelli.models.versions import Version


def inputs_for(version: Version, works: pa.Table) -> Tensor:
    side = side_inputs(version.collection, works, version.manifest.recipe, version.manifest.vocabulary)
    return joined(features_for(version, column(works, "_key")), side)


def joined(features: NDArray[np.float16], side: NDArray[np.float32]) -> Tensor:
    return torch.from_numpy(np.concatenate([features, side], axis=1) if side.size else features)


def side_inputs(
    collection: Collection, works: pa.Table, recipe: Recipe, vocabulary: Sequence[str]
) -> NDArray[np.float32]:
    if recipe.beside:
        versions = [Version.open(collection, reference) for reference in recipe.beside]
        return side_by_side([version.load_head().probabilities(inputs_for(version, works)) for version in versions])
    if recipe.has_captions:
        return word_numbers(captions_of(collection, works, recipe), vocabulary)
    return np.empty((len(works), 0), np.float32)


def side_by_side(probabilities: Sequence[Sequence[Tensor]]) -> NDArray[np.float32]:
    return torch.cat([task for tasks in probabilities for task in tasks], dim=1).numpy()


def captions_of(collection: Collection, works: pa.Table, recipe: Recipe) -> Sequence[str | None]:
    if recipe.captioner:
        return generated_captions(collection, column(works, "_key"), recipe.captioner)
    headers = {field_name(header): name for name, header in collection.manifest.columns.items()}
    name = field_name(recipe.captions)
    name = name if name in works.column_names else headers.get(name, name)
    if name not in works.column_names or not any(column(collection.views, name)):
        raise MorelliError(
            f"{collection.name} has no captions under {recipe.captions!r}. Ingest with --column description=HEADER."
        )
    return column(works, name)
