"""What the workers of a retrieval run need: its head, its loss, and its score on validation."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from morelli.collection.labels import MISSING
from morelli.evaluation.ranks import ranks
from morelli.models.architecture import BackboneManifest
from morelli.models.retrieval.heads import Pairs, RetrievalHead
from morelli.models.retrieval.losses import contrastive_loss, cosine_margin_loss
from morelli.models.retrieval.recipes import RetrievalRecipe
from morelli.models.retrieval.towers import retrieval_head
from morelli.models.retrieval.versions import Shape
from morelli.training.batches import Batch, Loader
from morelli.training.objectives import Validation
from morelli.training.plan import Plan


@dataclass(frozen=True)
class RetrievalPlan(Plan[RetrievalRecipe]):
    """A pair's labels are a number that it shares with those of the same text, and its class for AMD."""

    shape: Shape
    given: Mapping[str, Tensor]  # weights that are known before training
    measure: ClassVar[str] = "reciprocal rank"

    @property
    def parts(self) -> list[str]:
        return ["text to image", "image to text"]

    def new_head(self, backbone: BackboneManifest) -> RetrievalHead:
        head = retrieval_head(self.shape, self.recipe)
        head.load_state_dict(self.given, strict=False)
        return head

    def objective(self) -> "RetrievalPlan":
        return self

    def loss(self, outputs: Pairs, batch: Batch, loader: Loader) -> Tensor:
        """This worker's rows against those of all workers, so that their number does not change the negatives."""
        lanes, total, text = loader.own_lanes, loader.lanes.count, batch.labels[:, :1]
        all_texts = loader.gathered(text, lanes, total).T
        is_real = (text != MISSING) & (all_texts != MISSING)
        places = torch.arange(total, device=text.device)
        own, others = is_real & (places[lanes.start : lanes.stop, None] == places), is_real & (text != all_texts)
        losses = []
        for images, texts in zip(outputs.images, outputs.texts, strict=True):
            scores = texts @ loader.gathered(images, lanes, total).T
            if self.recipe.method == "contrastive":
                both = scores, images @ loader.gathered(texts, lanes, total).T
                losses += [contrastive_loss(way, own, others) / 2 for way in both]
            else:
                losses.append(cosine_margin_loss(scores, own, others, self.recipe.margin, self.recipe.negatives))
        loss, weight = torch.stack(losses).sum(), self.recipe.attribute_weight
        classes = batch.labels[:, 1].clamp(min=MISSING)
        sides = [
            functional.cross_entropy(side, classes, ignore_index=MISSING, reduction="sum")
            for side in outputs.attribute_logits
        ]
        return (1 - weight * len(sides)) * loss + weight * sum(sides)

    def validate(self, results: Iterable[tuple[Any, Batch]], loader: Loader, device: torch.device) -> Validation:
        """The score is the mean reciprocal rank; for the paper's methods, 1 over the median rank from text to image."""
        total = len(self.validation.keys)
        vectors = torch.zeros(
            total, 2, self.recipe.dimensions * (1 + (self.recipe.method == "contrastive")), device=device
        )
        at = loader.own_validation.start
        for pairs, batch in results:
            both = [torch.cat(list(side), dim=1) for side in (pairs.texts, pairs.images)]
            vectors[at : (at := at + len(batch.labels))] = torch.stack(both, dim=1)
        texts, images = loader.summed(vectors).unbind(1)
        scores = texts @ images.T
        found = torch.stack([ranks(way, scores.diagonal()) for way in (scores, scores.T)]).float()
        parts = found.reciprocal().mean(1)
        score = parts.mean() if self.recipe.method == "contrastive" else 1 / found[0].median()
        loss = found.log().mean() + 0 * scores.sum()  # which is not finite after a divergence
        return Validation(loss.item(), score.item(), total, parts.tolist())
