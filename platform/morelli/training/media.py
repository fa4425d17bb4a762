"""A run of a media model."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor
from torch.nn import functional

from morelli.cluster import Device
from morelli.collection.collection import Collection, column
from morelli.collection.curation import Limits, artist_groups, curate, read_exclusions, split_groups, unmatched
from morelli.collection.labels import MISSING
from morelli.collection.techniques import MediaSet
from morelli.collection.works import SPLITS
from morelli.evaluation.calibration import fit_presence, fit_temperature
from morelli.evaluation.media import Truth, score_media
from morelli.features.cache import read_features
from morelli.features.media import media_images
from morelli.features.stage import Embedded, embed
from morelli.models.architecture import BackboneManifest
from morelli.models.media.heads import MediaHead, media_head
from morelli.models.media.recipes import MediaRecipe
from morelli.models.media.versions import CURATION_FILE, MediaVersion
from morelli.store.files import Store, digest
from morelli.store.shards import Shards, table_bytes
from morelli.training.batches import Batch, Examples, Lanes, Loader
from morelli.training.objectives import Validation
from morelli.training.plan import NothingToLearn, Plan
from morelli.training.run import Fitted, Run


@dataclass(frozen=True)
class MediaPlan(Plan[MediaRecipe]):
    """A work's label is its main medium, and its targets say which media it has. It is its own objective."""

    media: list[str]
    measure: ClassVar[str] = "macro-F1"

    @property
    def parts(self) -> list[str]:
        return self.media

    def new_head(self, backbone: BackboneManifest) -> MediaHead:
        return media_head(backbone, len(self.media), self.recipe)

    def objective(self) -> "MediaPlan":
        return self

    @cached_property
    def counts(self) -> Tensor:
        return torch.from_numpy(self.training.labels[:, 0]).bincount(minlength=len(self.media))

    def loss(self, outputs: tuple[Tensor, Tensor], batch: Batch, loader: Loader) -> Tensor:
        (main, present), labels = outputs, batch.labels[:, 0]
        weights = self.counts.float() ** -self.recipe.balance
        weights = (weights / (weights @ self.counts.float()) * self.counts.sum()).to(main.device)
        losses = functional.cross_entropy(main, labels, ignore_index=MISSING, reduction="none")
        losses = losses + functional.binary_cross_entropy_with_logits(present, batch.targets, reduction="none").sum(1)
        return (losses * weights[labels] * (labels != MISSING)).sum()

    def validate(self, results: Iterable[tuple[Any, Batch]], loader: Loader, device: torch.device) -> Validation:
        count = len(self.media)
        confusion, loss = torch.zeros(count * count, device=device), torch.zeros((), device=device)
        for (main, _), batch in results:
            confusion += (batch.labels[:, 0] * count + main.argmax(1)).bincount(minlength=count * count)
            loss += functional.cross_entropy(main, batch.labels[:, 0], reduction="sum")
        confusion = loader.summed(confusion).view(count, count)
        f1, works = 2 * confusion.diagonal() / (confusion.sum(0) + confusion.sum(1)), int(confusion.sum())
        return Validation(loader.summed(loss).item() / works, f1.nanmean().item(), works, f1.nan_to_num().tolist())


class MediaRun(Run[MediaRecipe, MediaVersion]):
    version_type = MediaVersion

    def __init__(self, collection: Collection, recipe_name: str, recipe: MediaRecipe, device: Device = "auto") -> None:
        super().__init__(collection, "media", recipe_name, recipe, device)
        self.media_set = MediaSet.of(recipe.media)
        listed = read_exclusions(recipe.exclude) if recipe.exclude else {}
        limits = Limits(recipe.min_side, recipe.max_side, recipe.per_artist, recipe.min_medium_works, listed)
        works, self.excluded = curate(collection.works(), self.media_set, limits)
        reasons = Counter(exclusion.reason.partition(":")[0] for exclusion in self.excluded).most_common()
        why = "; ".join(f"{count:,}: {reason}" for reason, count in reasons[:5]) + ("; and more" if reasons[5:] else "")
        self.notes = [f"The media model leaves out {len(self.excluded):,} works ({why})."] if reasons else []
        self.notes += unmatched(listed, collection.works())
        mains = [self.media_set.read(text).main for text in column(works, "technique")]
        self.media = [name for name in self.media_set.names if name in mains]
        if len(self.media) < 2:
            problem = f"No media model can be trained: it needs two media with {recipe.min_medium_works} works each."
            raise NothingToLearn(" ".join([problem, *self.notes]))
        labels = np.array([self.media.index(main or "") for main in mains])
        splits = split_groups(artist_groups(works, recipe.by_artist), labels, recipe.folds, recipe.fold)
        self.works = works.drop_columns("split").append_column("split", pa.array(splits))
        if "val" not in splits or len(set(labels[np.equal(splits, "train")])) < len(self.media):
            raise NothingToLearn(
                "No media model can be trained: there are too few artists to score it on unseen ones. "
                "--no-by-artist splits the works themselves."
            )
        for name in (
            name for at, name in enumerate(self.media) if len(set(np.array(splits)[labels == at])) < len(SPLITS)
        ):
            self.notes.append(f"{name} has too few artists to be in every split, so its scores are missing or unsure.")

    def of_split(self, split: str) -> pa.Table:
        return self.works.filter(pc.field("split") == split)

    def truth(self, split: str) -> Truth:
        return Truth.of(self.of_split(split), self.media_set, self.media)

    @cached_property
    def data_fingerprint(self) -> str:
        return digest([column(self.works, name) for name in ("id", "_key", "technique", "split")])

    @property
    def batch_size(self) -> int:
        return Lanes.of(len(self.of_split("train")), self.recipe).count

    def embed(self) -> Embedded:
        return embed(
            *media_images(self.collection, column(self.works, "_key"), self.recipe), self.backbone, self.device
        )

    def examples(self, split: str) -> Examples:
        keys = media_images(self.collection, column(self.of_split(split), "_key"), self.recipe)[1]
        truth = self.truth(split)
        return replace(Examples.of(keys, truth.main[:, None]), targets=truth.present.astype(np.float32))

    def complete_plan(self, folder: Store) -> tuple[MediaPlan, list[Shards]]:
        return MediaPlan(self.recipe, self.examples("train"), self.examples("val"), self.media), []

    def finish(self, fitted: Fitted) -> MediaVersion:
        head, truth = fitted.head, self.truth("val")
        validation = torch.from_numpy(read_features(fitted.embedded.cache, fitted.plan.validation.keys))
        calibrate_media(head, validation, truth)
        main, present = head.probabilities(validation)
        majority = int(fitted.plan.counts.argmax())
        scores = score_media((main.numpy(), present.numpy()), truth, self.media, majority)
        text = pa.string()
        rows = [*self.works.select(["id", "split"]).to_pylist(), *map(dict, self.excluded)]
        curation = pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(["id", "split", "reason", "technique"], text)))
        files = {CURATION_FILE: table_bytes(curation)}
        return self.publish(
            fitted, head.state_dict(), files, media=self.media, majority=majority, metrics={"medium": scores}
        )


def calibrate_media(head: MediaHead, inputs: Tensor, truth: Truth) -> None:
    main, present = head.logits(inputs)
    head.temperature.fill_(fit_temperature(main.numpy(), truth.main))
    head.presence_scale, head.presence_shift = fit_presence(present, torch.from_numpy(truth.present).float())
