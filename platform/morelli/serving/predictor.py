"""Attributes for new images, in this process. The command, the Python function and HTTP all answer through it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from morelli import cluster
from morelli.features.captions import Captioner, word_numbers
from morelli.features.runtime import Runtime, load_runtime, usable_cpus
from morelli.features.side import joined, side_by_side
from morelli.features.stage import precision_for
from morelli.models.answers import TOP, Guess, Prediction, guesses
from morelli.models.attributes import AttributeHead
from morelli.models.versions import Version, VersionManifest


class _Loaded(NamedTuple):
    manifest: VersionManifest
    head: AttributeHead
    runtime: tuple[str, str]
    captioner: Captioner | None


class Predictor:
    """Versions that share a backbone share one pass through it."""

    def __init__(self, classifiers: Mapping[str, Version]) -> None:
        self.references = {attribute: version.reference for attribute, version in classifiers.items()}
        self.models: dict[str, _Loaded] = {}  # each after those whose answers it takes in
        self.runtimes: dict[tuple[str, str], Runtime] = {}
        for version in classifiers.values():
            self._load(version)

    def _load(self, version: Version) -> None:
        if version.reference in self.models:
            return
        version.check_needs_only_pixels()
        recipe, gpu = version.manifest.recipe, cluster.has_local_gpu()
        for reference in recipe.beside:
            self._load(Version.open(version.collection, reference))
        precision = precision_for(version, gpu)
        runtime = (version.manifest.backbone.key, precision)
        if runtime not in self.runtimes:
            self.runtimes[runtime] = load_runtime(version.backbone, precision, usable_cpus(), gpu)
        captioner = Captioner(recipe.captioner) if recipe.captioner else None
        self.models[version.reference] = _Loaded(version.manifest, version.load_head(), runtime, captioner)

    def _probabilities(self, jpegs: Sequence[bytes]) -> dict[str, list[Tensor]]:
        features = {key: runtime(jpegs) for key, runtime in self.runtimes.items()}
        found: dict[str, list[Tensor]] = {}
        for reference, model in self.models.items():
            side = np.empty((len(jpegs), 0), np.float32)
            if model.manifest.recipe.beside:
                side = side_by_side([found[other] for other in model.manifest.recipe.beside])
            elif model.captioner:
                side = word_numbers(model.captioner(jpegs), model.manifest.vocabulary)
            found[reference] = model.head.probabilities(joined(features[model.runtime], side))
        return found

    def __call__(self, jpegs: Sequence[bytes], top: int = TOP) -> list[Prediction]:
        """An answer for each clean image."""
        if not jpegs:
            return []
        ranked: dict[str, list[list[Guess]]] = {}
        for reference, tasks in self._probabilities(jpegs).items():
            for classes, probabilities in zip(self.models[reference].manifest.classes, tasks, strict=True):
                if self.references.get(classes.attribute) == reference:
                    best = probabilities.topk(min(top, classes.count))
                    ranked[classes.attribute] = guesses(classes, best.indices.tolist(), best.values.tolist())
        return [
            Prediction(
                image=None, predictions={name: ranked[name][at] for name in self.references}, versions=self.references
            )
            for at in range(len(jpegs))
        ]
