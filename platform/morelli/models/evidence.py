"""What the `context` model adds to its heads at prediction time: the evidence of similar works, and of the graph.

Kernel ridge regression over the training works gives each class a score, and each author too, however rare. The graph
then turns a belief about the author into one about the school, the period and the type, which is what makes the four
answers agree. Each attribute's logits are a weighted sum of the head's own and these, and a timeframe then gains
from the probability of the two beside it.
"""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

SHARPNESS = 1.25  # of the kernel, exp(SHARPNESS * (cosine - 1))
UNRELATED = math.exp(-SHARPNESS)  # its value at cosine 0
TERMS = ("head", "similar works", "through the author", "class frequency")


class Evidence(nn.Module):
    centre: Tensor  # of the standardised features
    basis: Tensor  # their principal directions
    memory: Tensor  # the training works, as `describe` gives them
    coefficients: Tensor  # works x (classes of each attribute, then authors)
    base_rates: Tensor  # of those columns
    author_weights: Tensor  # of an author's score and log frequency
    links: Tensor  # authors x classes: how an author's works are labelled
    weights: Tensor  # attributes x TERMS
    adjacent: Tensor  # 2 x pairs: classes that follow each other in time, both ways round
    order_weights: Tensor  # for each attribute, of its logits and of its neighbours' log probability

    def __init__(self, class_counts: Sequence[int], tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.class_counts = list(class_counts)
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor.float())
        self.constant = UNRELATED * self.coefficients.sum(0)

    def forward(self, features: Tensor, logits: Sequence[Tensor]) -> list[Tensor]:
        unordered = weighted(self.weights, self.terms(self.scores(features), logits))
        return weighted(self.order_weights, self.order_terms(unordered))

    def scores(self, features: Tensor) -> Tensor:
        # The kernel's constant part is summed once, or its rounding would make an answer depend on its batch.
        similarities = kernel(describe(features, self.centre, self.basis), self.memory).sub_(UNRELATED)
        return similarities @ self.coefficients + self.constant + self.base_rates

    def order_terms(self, logits: Sequence[Tensor]) -> list[Tensor]:
        probabilities, (one, other) = torch.cat([task.softmax(1) for task in logits], 1), self.adjacent.long()
        beside = torch.full_like(probabilities, 1e-3).index_add_(1, one, probabilities[:, other]).log()
        return list(torch.stack([torch.cat(list(logits), 1), beside]).split(self.class_counts, dim=2))

    def author_terms(self, scores: Tensor) -> Tensor:
        first = sum(self.class_counts)
        return torch.stack([scores[:, first:], self.base_rates[first:].log().expand(len(scores), -1)])

    def authors(self, scores: Tensor) -> Tensor:
        return weighted(self.author_weights[None], [self.author_terms(scores)])[0].softmax(1)

    def terms(self, scores: Tensor, logits: Sequence[Tensor]) -> list[Tensor]:
        """For each attribute, TERMS x works x classes."""
        classes = sum(self.class_counts)
        authors = self.authors(scores)
        frequency = (self.base_rates[:classes] + 1e-5).log().expand(len(scores), -1)
        stacked = torch.stack(
            [torch.cat(list(logits), 1), scores[:, :classes], (authors @ self.links + 1e-4).log(), frequency]
        )
        return list(stacked.split(self.class_counts, dim=2))


def weighted(weights: Tensor, terms: Sequence[Tensor]) -> list[Tensor]:
    return [torch.tensordot(of_task, task, 1) for of_task, task in zip(weights, terms, strict=True)]


def describe(features: Tensor, centre: Tensor, basis: Tensor) -> Tensor:
    return functional.normalize(features @ basis - centre @ basis)


def kernel(a: Tensor, b: Tensor) -> Tensor:
    return (a @ b.T).sub_(1).mul_(SHARPNESS).exp_()
