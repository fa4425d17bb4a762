"""A media model's scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from morelli.collection.collection import column
from morelli.collection.techniques import MediaSet
from morelli.collection.works import Split
from morelli.errors import MorelliError
from morelli.evaluation.metrics import Labels, score
from morelli.features.media import PRESENT, MediaModel, Probabilities
from morelli.models.media.versions import MediaScores


@dataclass(frozen=True)
class Truth:
    main: Labels
    present: NDArray[np.bool_]  # works x media
    is_mixed: NDArray[np.bool_]

    @classmethod
    def of(cls, works: pa.Table, media_set: MediaSet, media: Sequence[str]) -> "Truth":
        """Of works whose main medium is among `media`."""
        techniques = [media_set.read(text) for text in column(works, "technique")]
        return cls(
            np.array([media.index(technique.main or "") for technique in techniques], np.int64),
            np.array([[name in technique.media for name in media] for technique in techniques]).reshape(-1, len(media)),
            np.array([technique.is_mixed for technique in techniques], np.bool_),
        )

    @property
    def scored(self) -> NDArray[np.bool_]:
        """The works whose main medium is beyond dispute; all of them, if none is."""
        return ~self.is_mixed | self.is_mixed.all()


def f1_by_medium(said: NDArray[np.bool_], true: NDArray[np.bool_], media: Sequence[str]) -> dict[str, float]:
    """Both are works x media. Only a medium that some work has gets a score."""
    scores = 2 * (said & true).sum(0) / (said.sum(0) + true.sum(0)).clip(min=1)
    return {name: float(scores[at]) for at, name in enumerate(media) if true[:, at].any()}


def score_media(probabilities: Probabilities, truth: Truth, media: Sequence[str], majority: int) -> MediaScores:
    (main, present), single, one_hot = probabilities, truth.scored, np.eye(len(media), dtype=np.bool_)
    said = one_hot[main.argmax(1)]
    return MediaScores(
        **score(main[single], truth.main[single], len(media), majority).model_dump(),
        f1=f1_by_medium(said[single], one_hot[truth.main[single]], media),
        mixed_works=int(truth.is_mixed.sum()),
        mixed_f1=f1_by_medium((said | (present >= PRESENT))[truth.is_mixed], truth.present[truth.is_mixed], media),
    )


@dataclass(frozen=True)
class MediaAnswers:
    model: MediaModel
    works: pa.Table
    probabilities: Probabilities
    truth: Truth

    @classmethod
    def of(cls, model: MediaModel, split: Split, without: frozenset[str] = frozenset()) -> "MediaAnswers":
        version, works = model.version, model.version.works(split)
        works = works.filter(pa.array([id not in without for id in column(works, "id")], pa.bool_()))
        if not len(works):
            raise MorelliError(f"The {split} split of {version.reference} has no work. Try another --split.")
        return cls(model, works, model.of_works(works), Truth.of(works, version.media_set, model.media))

    def scores(self) -> MediaScores:
        return score_media(self.probabilities, self.truth, self.model.media, self.model.version.manifest.majority)
