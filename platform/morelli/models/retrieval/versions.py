"""The retrieval models' versions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import Field

from morelli.models.retrieval.recipes import RetrievalRecipe
from morelli.models.stored import ModelManifest, StoredModel
from morelli.models.text_tower import StoredTextTower, TextTowerManifest
from morelli.models.versions import Version
from morelli.store.manifest import Record

if TYPE_CHECKING:
    from morelli.models.retrieval.heads import RetrievalHead
    from morelli.models.retrieval.vocabulary import Vocabulary

VOCABULARY_FILE = "vocabulary.json"


class Shape(Record):
    features: int
    pooled: int  # the first of those features
    text: int  # of the text tower's vectors; 0 without one
    columns: tuple[int, int, int]  # title words, description words and labels
    classes: int = 0  # of the paper's one attribute
    logits: int = 0


class RankScores(Record):
    """Where each query's own pair comes among all the split's. A tie counts against the model."""

    queries: int
    r1: float
    r5: float
    r10: float
    median_rank: float


class RetrievalManifest(ModelManifest):
    recipe: RetrievalRecipe
    shape: Shape
    width: int  # of its vectors
    text_tower: TextTowerManifest | None = Field(repr=False)
    metrics: dict[str, RankScores]  # text_to_image and image_to_text; neither, for a collection without texts


class RetrievalVersion(StoredModel[RetrievalManifest]):
    models = ("retrieval",)
    manifest_type = RetrievalManifest
    attributes = ("search",)

    @property
    def classifier(self) -> Version | None:
        reference = self.manifest.recipe.classifier
        return Version.open(self.collection, reference) if reference else None

    @property
    def pinned(self) -> Sequence[str]:
        return [reference] if (reference := self.manifest.recipe.classifier) else []

    @property
    def reads_text(self) -> bool:
        return bool(self.manifest.text_tower or sum(self.manifest.shape.columns))

    @property
    def text_tower(self) -> StoredTextTower | None:
        return StoredTextTower(self.collection.store, tower) if (tower := self.manifest.text_tower) else None

    def vocabulary(self) -> "Vocabulary":
        from morelli.models.retrieval.vocabulary import Vocabulary

        return Vocabulary.load(self.folder / VOCABULARY_FILE)

    def load_head(self) -> "RetrievalHead":
        from morelli.models.retrieval.towers import retrieval_head

        head = retrieval_head(self.manifest.shape, self.manifest.recipe)
        head.restore(self.weights())
        return head.eval()
