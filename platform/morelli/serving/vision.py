"""All that a release's models can say of images, from one pass through the backbone."""

from collections.abc import Callable, Sequence
from typing import Any

from PIL import Image

from morelli.collection.images import as_jpeg
from morelli.features.inference import Loaded, NewImages
from morelli.features.retriever import Retriever
from morelli.models.answering import Answering
from morelli.models.retrieval.versions import RetrievalVersion
from morelli.serving.backends import Look, Seen
from morelli.serving.predictor import Predictor
from morelli.serving.releases import Release


class Vision:
    def __init__(self, release: Release) -> None:
        collection, self.loaded, retrieval = release.open(), Loaded(), release.serving.retrieval
        answering = Answering.served(collection, release.serving)
        self.main, self.predictor = answering.main, Predictor(answering, self.loaded)
        self.media_predictor = Predictor(Answering({}, answering.media), self.loaded)
        self.retriever = Retriever(RetrievalVersion.open(collection, retrieval), self.loaded) if retrieval else None
        blank = as_jpeg(Image.new("RGB", (64, 64)))  # it loads all that the first request would wait for
        self([Look(blank, attributes=bool(answering), vector=bool(retrieval), beliefs=bool(retrieval))])

    def __call__(self, looks: Sequence[Look]) -> list[Seen]:
        images = NewImages([look.jpeg for look in looks], self.loaded, any(look.heat for look in looks))
        answers, top = [Seen() for _ in looks], max(look.top for look in looks)

        def answer(wish: str, field: str, compute: Callable[[NewImages], Any]) -> None:
            if rows := [row for row, look in enumerate(looks) if getattr(look, wish)]:
                for row, value in zip(rows, compute(images.only(rows)), strict=True):
                    setattr(answers[row], field, value)

        answer("attributes", "prediction", lambda some: self.predictor(some, top))
        answer("medium", "prediction", lambda some: self.media_predictor(some, top))
        answer("embedding", "embedding", self._embeddings)
        if self.retriever:
            answer("vector", "vector", self.retriever.images)
            answer("beliefs", "beliefs", self.retriever.beliefs)
        for row, (look, seen) in enumerate(zip(looks, answers, strict=True)):
            if prediction := seen.prediction:
                best = {name: guesses[: look.top] for name, guesses in prediction.predictions.items()}
                seen.prediction = prediction.model_copy(update={"predictions": best})
                if look.heat and prediction.media:
                    seen.heat = self.predictor.media_model().heat(images.only([row]), prediction.media.main[0].label)
        return answers

    def _embeddings(self, images: NewImages) -> list[Any]:
        assert self.main
        vectors = self.loaded.head(self.main).embeddings(images.inputs(self.main)).numpy()
        return [(self.main.reference, vector) for vector in vectors]
