"""The media models' versions."""

from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from morelli.collection.collection import column
from morelli.collection.curation import Exclusion
from morelli.collection.techniques import MediaSet
from morelli.collection.works import Split
from morelli.models.media.recipes import MediaRecipe
from morelli.models.stored import ModelManifest, StoredModel
from morelli.models.versions import Scores
from morelli.store.shards import read_table

if TYPE_CHECKING:
    from morelli.models.media.heads import MediaHead

CURATION_FILE = "curation.parquet"  # each work's id, and its split or the reason that it has none


class MediaScores(Scores):
    """For the main medium of the works that have only one; and for the presence of each, in the mixed works."""

    f1: dict[str, float]
    mixed_works: int
    mixed_f1: dict[str, float]


class MediaManifest(ModelManifest):
    recipe: MediaRecipe
    media: list[str]
    majority: int
    metrics: dict[str, MediaScores]


class MediaVersion(StoredModel[MediaManifest]):
    models = ("media",)
    manifest_type = MediaManifest
    attributes = ("medium",)

    @property
    def media_set(self) -> MediaSet:
        return MediaSet.of(self.manifest.recipe.media)

    def load_head(self) -> "MediaHead":
        from morelli.models.media.heads import media_head

        head = media_head(self.manifest.backbone, len(self.manifest.media), self.manifest.recipe)
        head.load_state_dict(self.weights())
        return head.eval()

    def works(self, split: Split) -> pa.Table:
        """A media model has splits of its own, by artist. Works that came later, or changed medium, are in none."""
        ids = read_table(self.folder / CURATION_FILE).filter(pc.field("split") == split)["id"]
        works, media = self.collection.works().filter(pc.field("id").isin(ids)), self.media_set
        known = [media.read(text).main in self.manifest.media for text in column(works, "technique")]
        return works.filter(pa.array(known, pa.bool_()))

    def exclusions(self) -> list[Exclusion]:
        rows = read_table(self.folder / CURATION_FILE).filter(pc.field("split").is_null()).drop_columns("split")
        rows = rows.filter(pc.field("id").isin(self.collection.views["id"]))  # not those withdrawn since
        return [Exclusion(**row) for row in rows.to_pylist()]
