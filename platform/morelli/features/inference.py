"""Pictures as models see them: works of a collection through the cache, or new images through this process."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol, TypeVar, cast
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
from torch import Tensor

from morelli import cluster
from morelli.collection.collection import column
from morelli.features.captions import Captioner, word_numbers
from morelli.features.runtime import Array, Features, Runtime, load_runtime
from morelli.features.side import inputs_for, joined, side_by_side
from morelli.features.stage import features_for, precision_for
from morelli.models.architecture import Precision
from morelli.models.attributes import AttributeHead
from morelli.models.stored import ModelManifest, StoredModel
from morelli.models.versions import Version

T = TypeVar("T")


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
    """Backbones and heads, each loaded at its first use, and shared with all others in the process that hold it."""

    _shared: ClassVar[WeakValueDictionary[Hashable, Any]] = WeakValueDictionary()
    _loading = threading.RLock()

    def __init__(self) -> None:
        self._held: dict[Hashable, Any] = {}
        self._precisions: dict[tuple[str, Precision], Precision] = {}
        self._versions: dict[str, Version] = {}

    def once(self, key: Hashable, load: Callable[[], T]) -> T:
        if key not in self._held:
            with self._loading:
                self._held[key] = self._shared[key] = self._shared.get(key) or load()
        return cast(T, self._held[key])

    def runtime(self, version: StoredModel[ModelManifest]) -> Runtime:
        backbone, gpu = version.backbone, cluster.has_local_gpu()
        if (trained_on := (backbone.manifest.key, version.manifest.precision)) not in self._precisions:
            self._precisions[trained_on] = precision_for(version, gpu)
        precision = self._precisions[trained_on]
        return self.once(
            (backbone.folder, precision), lambda: load_runtime(backbone, precision, cluster.usable_cpus(), gpu)
        )

    def head(self, classifier: Version) -> AttributeHead:
        return self.once((classifier.folder, classifier.manifest.created), classifier.load_head)

    def beside(self, classifier: Version) -> list[Version]:
        for reference in set(classifier.pinned) - self._versions.keys():
            self._versions[reference] = Version.open(classifier.collection, reference)
        return [self._versions[reference] for reference in classifier.pinned]


@dataclass(frozen=True)
class NewImages:
    """Clean images. However many models ask, they go through each backbone once."""

    jpegs: Sequence[bytes]
    loaded: Loaded
    keep_tokens: bool = False  # for heat maps
    _outputs: dict[tuple[Runtime, bytes], list[Array]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.jpegs)

    def outputs(self, version: StoredModel[ModelManifest]) -> list[Array]:
        """The features; and with `keep_tokens`, the tokens at each tap."""
        runtime = self.loaded.runtime(version)
        if new := [jpeg for jpeg in self.jpegs if (runtime, jpeg) not in self._outputs]:
            rows = (list(row) for batch in runtime.outputs(new, self.keep_tokens) for row in zip(*batch, strict=True))
            self._outputs.update(((runtime, jpeg), row) for jpeg, row in zip(new, rows, strict=True))
        return [np.stack(part) for part in zip(*(self._outputs[runtime, jpeg] for jpeg in self.jpegs), strict=True)]

    def others(self, jpegs: Sequence[bytes]) -> "NewImages":
        """They share with these all that either computes."""
        return replace(self, jpegs=jpegs)

    def only(self, rows: list[int]) -> "NewImages":
        return self.others([self.jpegs[row] for row in rows])

    def features(self, version: StoredModel[ModelManifest]) -> Features:
        return self.outputs(version)[0].astype(np.float16)

    def inputs(self, classifier: Version) -> Tensor:
        classifier.check_needs_only_pixels()
        recipe, side = classifier.manifest.recipe, np.empty((len(self.jpegs), 0), np.float32)
        if recipe.beside:
            side = side_by_side([self.probabilities(other) for other in self.loaded.beside(classifier)])
        elif recipe.captioner:
            captioner = self.loaded.once(recipe.captioner, lambda: Captioner(recipe.captioner))
            side = word_numbers(captioner(self.jpegs), classifier.manifest.vocabulary)
        return joined(self.features(classifier), side)

    def probabilities(self, classifier: Version) -> list[Tensor]:
        return self.loaded.head(classifier).probabilities(self.inputs(classifier))
