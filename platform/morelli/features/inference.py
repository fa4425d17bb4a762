"""Pictures as models see them: works of a collection through the cache, or new images through this process."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from torch import Tensor

from morelli import cluster
from morelli.collection.collection import column
from morelli.features.captions import Captioner, word_numbers
from morelli.features.runtime import Features, Runtime, load_runtime, usable_cpus
from morelli.features.side import inputs_for, joined, side_by_side
from morelli.features.stage import features_for, precision_for
from morelli.models.attributes import AttributeHead
from morelli.models.stored import ModelManifest, StoredModel
from morelli.models.versions import Version


class Pictures(Protocol):
    def __len__(self) -> int: ...

    def features(self, version: StoredModel[ModelManifest]) -> Features: ...

    def inputs(self, classifier: Version) -> Tensor:
        """Its features, and whatever it takes beside them."""


@dataclass(frozen=True)
class Works:
    table: pa.Table

    def __len__(self) -> int:
        return len(self.table)

    def features(self, version: StoredModel[ModelManifest]) -> Features:
        return features_for(version, column(self.table, "_key"))

    def inputs(self, classifier: Version) -> Tensor:
        return inputs_for(classifier, self.table)


class Loaded:
    """Backbones and heads, each loaded at its first use. Versions on one backbone share its runtime."""

    def __init__(self) -> None:
        self._runtimes: dict[tuple[str, str], Runtime] = {}
        self._precisions: dict[tuple[str, str], Any] = {}
        self._heads: dict[str, AttributeHead] = {}
        self._captioners: dict[str, Captioner] = {}

    def runtime(self, version: StoredModel[ModelManifest]) -> Runtime:
        backbone, gpu = version.backbone, cluster.has_local_gpu()
        if (trained := (backbone.manifest.key, version.manifest.precision)) not in self._precisions:
            self._precisions[trained] = precision_for(version, gpu)
        if (key := (backbone.manifest.key, self._precisions[trained])) not in self._runtimes:
            self._runtimes[key] = load_runtime(backbone, key[1], usable_cpus(), gpu)
        return self._runtimes[key]

    def head(self, classifier: Version) -> AttributeHead:
        if classifier.folder.uri not in self._heads:
            self._heads[classifier.folder.uri] = classifier.load_head()
        return self._heads[classifier.folder.uri]

    def captioner(self, name: str) -> Captioner:
        if name not in self._captioners:
            self._captioners[name] = Captioner(name)
        return self._captioners[name]


@dataclass(frozen=True)
class NewImages:
    """Clean images. However many models ask, they go through each backbone once."""

    jpegs: Sequence[bytes]
    loaded: Loaded
    _features: dict[Runtime, Features] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.jpegs)

    def features(self, version: StoredModel[ModelManifest]) -> Features:
        if (runtime := self.loaded.runtime(version)) not in self._features:
            self._features[runtime] = runtime(self.jpegs)
        return self._features[runtime]

    def inputs(self, classifier: Version) -> Tensor:
        classifier.check_needs_only_pixels()
        recipe, side = classifier.manifest.recipe, np.empty((len(self.jpegs), 0), np.float32)
        if recipe.beside:
            side = side_by_side(
                [self.probabilities(Version.open(classifier.collection, name)) for name in recipe.beside]
            )
        elif recipe.captioner:
            side = word_numbers(self.loaded.captioner(recipe.captioner)(self.jpegs), classifier.manifest.vocabulary)
        return joined(self.features(classifier), side)

    def probabilities(self, classifier: Version) -> list[Tensor]:
        return self.loaded.head(classifier).probabilities(self.inputs(classifier))
