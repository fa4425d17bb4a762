"""Attributes and the medium for new images. The command, the Python function and HTTP all answer through it."""

from collections.abc import Sequence

from morelli.errors import MorelliError
from morelli.features.inference import Loaded, NewImages
from morelli.features.media import MediaModel
from morelli.models.answers import TOP, Guess, Prediction, guesses
from morelli.models.promotion import Answering


class Predictor:
    def __init__(self, answering: Answering) -> None:
        self.loaded = Loaded()
        self.references = {attribute: version.reference for attribute, version in answering.classifiers.items()}
        self.classifiers = {version.reference: version for version in answering.classifiers.values()}
        for version in self.classifiers.values():
            version.check_needs_only_pixels()
        self.media = MediaModel(answering.media) if answering.media else None
        if answering.media:
            self.references["medium"] = answering.media.reference

    def media_model(self) -> MediaModel:
        if self.media is None:
            raise MorelliError("No media model is served. `morelli build` trains one where the catalog has techniques.")
        return self.media

    def __call__(self, jpegs: Sequence[bytes], top: int = TOP) -> list[Prediction]:
        """An answer for each clean image."""
        if not jpegs:
            return []
        images = NewImages(list(jpegs), self.loaded)
        ranked: dict[str, list[list[Guess]]] = {}
        for reference, version in self.classifiers.items():
            for classes, probabilities in zip(version.manifest.classes, images.probabilities(version), strict=True):
                if self.references.get(classes.attribute) == reference:
                    best = probabilities.topk(min(top, classes.count))
                    ranked[classes.attribute] = guesses(classes, best.indices.tolist(), best.values.tolist())
        media = self.media.answers(self.media.of_images(images)) if self.media else []
        ranked["medium"] = [answer.main[:top] for answer in media]
        return [
            Prediction(
                image=None,
                predictions={name: ranked[name][at] for name in self.references},
                versions=self.references,
                media=media[at] if media else None,
            )
            for at in range(len(images.jpegs))
        ]
