"""Attributes for new images, in this process. The command, the Python function and HTTP all answer through it."""

from collections.abc import Mapping, Sequence

import torch

from morelli import cluster
from morelli.features.runtime import Runtime, load_runtime, usable_cpus
from morelli.features.stage import precision_for
from morelli.models.answers import TOP, Guess, Prediction, guesses
from morelli.models.versions import Version


class Predictor:
    """Versions that share a backbone share one pass through it."""

    def __init__(self, classifiers: Mapping[str, Version]) -> None:
        self.references = {attribute: version.reference for attribute, version in classifiers.items()}
        self.versions = {version.reference: version for version in classifiers.values()}
        self.heads = {reference: version.load_head() for reference, version in self.versions.items()}
        self.runtimes: dict[tuple[str, str], Runtime] = {}
        self.runtime_of: dict[str, tuple[str, str]] = {}
        gpu = cluster.has_local_gpu()
        for reference, version in self.versions.items():
            precision = precision_for(version, gpu)
            key = self.runtime_of[reference] = (version.manifest.backbone.key, precision)
            if key not in self.runtimes:
                self.runtimes[key] = load_runtime(version.backbone, precision, usable_cpus(), gpu)

    def __call__(self, jpegs: Sequence[bytes], top: int = TOP) -> list[Prediction]:
        """An answer for each clean image."""
        if not jpegs:
            return []
        features = {key: torch.from_numpy(runtime(jpegs)) for key, runtime in self.runtimes.items()}
        ranked: dict[str, list[list[Guess]]] = {}
        for reference, version in self.versions.items():
            tasks = self.heads[reference].probabilities(features[self.runtime_of[reference]])
            for classes, probabilities in zip(version.manifest.classes, tasks, strict=True):
                if self.references.get(classes.attribute) == reference:
                    best = probabilities.topk(min(top, classes.count))
                    ranked[classes.attribute] = guesses(classes, best.indices.tolist(), best.values.tolist())
        return [
            Prediction(
                image=None, predictions={name: ranked[name][at] for name in self.references}, versions=self.references
            )
            for at in range(len(jpegs))
        ]
