"""The retrieval heads. Each turns an image into a unit vector, and a text into one whose product with it is the score.

A text comes as one row: the text tower's vectors of its title and of its description, then the number and the value of
each of its sparse columns. In training that row stands beside the features, after the classifier's answer.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from morelli.models.network import Head
from morelli.models.retrieval.recipes import RetrievalRecipe
from morelli.models.retrieval.versions import Shape


@dataclass(frozen=True)
class Pairs:
    """A batch in each of a head's learned spaces."""

    images: Sequence[Tensor]
    texts: Sequence[Tensor]
    attribute_logits: tuple[Tensor, ...] = ()  # AMD's, from each side


class RetrievalHead(Head):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape.features)
        self.shape = shape

    def images(self, features: Tensor, answers: Tensor) -> Tensor:
        raise NotImplementedError

    def texts(self, rows: Tensor) -> Tensor:
        raise NotImplementedError

    def restore(self, weights: Mapping[str, Tensor]) -> None:
        self.load_state_dict(weights)

    def fields(self, rows: Tensor) -> Tensor:
        """Texts x (title, description) x the text tower's width."""
        return torch.unflatten(rows[:, : 2 * self.shape.text], 1, (2, self.shape.text))

    def sparse(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        pairs = rows[:, 2 * self.shape.text :]
        return pairs[:, 0::2].long(), pairs[:, 1::2]


class SparseLinear(nn.Module):
    """A linear layer on sparse columns."""

    def __init__(self, columns: int, width: int, deviation: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(max(1, columns), width) * deviation)
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, columns: Tensor, values: Tensor) -> Tensor:
        is_set = values != 0
        starts = is_set.sum(1).cumsum(0) - is_set.sum(1)
        summed = functional.embedding_bag(
            columns[is_set], self.weight, starts, mode="sum", per_sample_weights=values[is_set]
        )
        return summed + self.bias


class Projections(RetrievalHead):
    """Section 5.1 of the paper: each side through one layer, tanh and l2 normalisation. CCA leaves out the tanh."""

    def __init__(self, shape: Shape, recipe: RetrievalRecipe) -> None:
        super().__init__(shape)
        self.answers = shape.classes if recipe.method == "context-aware" else 0
        self.logits = nn.Linear(shape.pooled, shape.logits) if shape.logits else None
        if self.logits is not None:
            self.logits.requires_grad_(False)
        self.image = nn.Linear((shape.logits or shape.features) + self.answers, recipe.dimensions)
        self.text = SparseLinear(sum(shape.columns), recipe.dimensions, (3 * max(1, sum(shape.columns))) ** -0.5)
        self.squash = nn.Identity() if recipe.method == "cca" else nn.Tanh()
        classifiers = 2 * (recipe.method == "amd")
        self.classifiers = nn.ModuleList(nn.Linear(recipe.dimensions, shape.classes) for _ in range(classifiers))

    def forward(self, inputs: Tensor) -> Pairs:
        images, texts = self.images(inputs, inputs[:, self.width].long()), self.texts(inputs[:, self.width + 1 :])
        sides = zip(self.classifiers, (images, texts), strict=False)
        return Pairs([images], [texts], tuple(classifier(side).float() for classifier, side in sides))

    def visual(self, features: Tensor) -> Tensor:
        return self.standardised(features) if self.logits is None else self.logits(features[:, : self.shape.pooled])

    def images(self, features: Tensor, answers: Tensor) -> Tensor:
        parts = [self.visual(features), *([functional.one_hot(answers, self.answers)] if self.answers else [])]
        return functional.normalize(self.squash(self.image(torch.cat(parts, dim=1))).float())

    def texts(self, rows: Tensor) -> Tensor:
        return functional.normalize(self.squash(self.text(*self.sparse(rows))).float())
