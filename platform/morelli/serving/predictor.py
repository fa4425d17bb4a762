"""Attributes and the medium for new images. The command, the Python function and HTTP all answer through it."""

from morelli.errors import MorelliError
from morelli.features.inference import Loaded, NewImages
from morelli.features.media import MediaModel
from morelli.models.answering import Answering
from morelli.models.answers import TOP, Guess, Prediction, ranked


class Predictor:
    def __init__(self, answering: Answering, loaded: Loaded) -> None:
        self.references = {attribute: version.reference for attribute, version in answering.classifiers.items()}
        self.classifiers = {version.reference: version for version in answering.classifiers.values()}
        for version in self.classifiers.values():
            version.check_needs_only_pixels()
        self.media: MediaModel | None = None
        if media := answering.media:
            self.media = loaded.once((media.folder, media.manifest.created), lambda: MediaModel(media))
            self.references["medium"] = media.reference

    def media_model(self) -> MediaModel:
        if self.media is None:
            raise MorelliError("No media model is served. `morelli build` trains one where the catalog has techniques.")
        return self.media

    def __call__(self, images: NewImages, top: int = TOP) -> list[Prediction]:
        if not len(images):
            return []
        guesses: dict[str, list[list[Guess]]] = {}
        for reference, version in self.classifiers.items():
            for classes, probabilities in zip(version.manifest.classes, images.probabilities(version), strict=True):
                if self.references.get(classes.attribute) == reference:
                    names, known = classes.names, len(classes.known)
                    guesses[classes.attribute] = [ranked(names, row, known, top) for row in probabilities.numpy()]
        media = self.media.answers(self.media.of_images(images)) if self.media else []
        guesses["medium"] = [answer.main[:top] for answer in media]
        return [
            Prediction(
                image=None,
                predictions={name: guesses[name][at] for name in self.references},
                versions=self.references,
                media=media[at] if media else None,
            )
            for at in range(len(images))
        ]
