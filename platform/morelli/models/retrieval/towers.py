"""The default retrieval head: the backbone's own text and image space, and two learned spaces beside it.

A score is a weighted sum of TERMS and of the agreement in each attribute. The step loop trains the learned spaces, each
on a loss of its own, and the weights are then fitted on validation. Some images are near every text, and some texts
near every image; the two hub terms measure that against training works, and take it off.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from morelli.models.network import BatchDropout
from morelli.models.retrieval.heads import Pairs, Projections, RetrievalHead, SparseLinear
from morelli.models.retrieval.recipes import RetrievalRecipe
from morelli.models.retrieval.versions import Shape

TERMS = {
    "title": 30,
    "description": 30,
    "image hub": -20,
    "text hub": -20,
    "linear": 3,
    "hidden": 3,
}  # and their priors
SHARPNESS = 100  # about that of SigLIP's own logits
FASTER = 5  # a word or a name is in few batches, so its weights take larger steps
ONLY_DESCRIPTION = 0.15  # the share of training texts that lose their other fields, as a long query has none
CONSTANT = 0.1  # an image's last number, which a text's hub term multiplies


class ZeroShot(RetrievalHead):
    def images(self, features: Tensor, answers: Tensor) -> Tensor:
        return functional.normalize(features[:, : self.shape.pooled].float())

    def texts(self, rows: Tensor) -> Tensor:
        return self.fields(rows).sum(1) if self.shape.text else torch.zeros(len(rows), self.shape.pooled)


class _Space(nn.Module):
    def __init__(self, shape: Shape, recipe: RetrievalRecipe, hidden: int) -> None:
        super().__init__()
        width = hidden or recipe.dimensions
        self.image = nn.Linear(shape.features, width)
        self.dense = nn.Linear(2 * shape.text, width, bias=False) if shape.text else None
        self.sparse = SparseLinear(sum(shape.columns), width, 0.02 / FASTER)
        self.image_top, self.text_top = nn.Sequential(), nn.Sequential()
        for top in (self.image_top, self.text_top) if hidden else ():
            top.extend(
                [nn.LayerNorm(hidden), nn.GELU(), BatchDropout(recipe.dropout), nn.Linear(hidden, recipe.dimensions)]
            )
        self.log_scale = nn.Parameter(torch.zeros(()))

    def images(self, features: Tensor) -> Tensor:
        return functional.normalize(self.image_top(self.image(features)).float())

    def texts(self, dense: Tensor, columns: Tensor, values: Tensor) -> Tensor:
        summed = FASTER * self.sparse(columns, values) + (0 if self.dense is None else self.dense(dense))
        return functional.normalize(self.text_top(summed).float())


class Towers(RetrievalHead):
    text_mean: Tensor  # of titles, and of descriptions
    text_scale: Tensor
    text_bank: Tensor  # training texts and images, in the backbone's space
    image_bank: Tensor
    hub_means: Tensor
    weights: Tensor  # of TERMS: for a record, and for a description alone

    def __init__(self, shape: Shape, recipe: RetrievalRecipe) -> None:
        super().__init__(shape)
        self.spaces = nn.ModuleList(_Space(shape, recipe, hidden) for hidden in (0, recipe.hidden))
        self.dropout, self.keeps_fields = BatchDropout(recipe.dropout), BatchDropout(ONLY_DESCRIPTION)
        self.register_buffer("text_mean", torch.zeros(2, shape.text))
        self.register_buffer("text_scale", torch.ones(2, shape.text))
        for name in ("text_bank", "image_bank"):
            self.register_buffer(name, torch.zeros(0, shape.text))
        self.register_buffer("hub_means", torch.zeros(2))
        self.register_buffer("weights", torch.tensor([list(TERMS.values())] * 2).float())

    def forward(self, inputs: Tensor) -> Pairs:
        features, text = self.dropout(self.standardised(inputs)), self._text_inputs(inputs[:, self.width + 1 :])
        spaces = [space for space in self.spaces if isinstance(space, _Space)]
        texts = [20 * (FASTER * space.log_scale).exp() * space.texts(*text) for space in spaces]
        return Pairs([space.images(features) for space in spaces], texts)

    def images(self, features: Tensor, answers: Tensor) -> Tensor:
        pooled, standardised = functional.normalize(features[:, : self.shape.pooled]), self.standardised(features)
        learned = [space.images(standardised) for space in self.spaces if isinstance(space, _Space)]
        hub = hubness(pooled, self.text_bank) - self.hub_means[0]
        return torch.cat([pooled, *learned, hub, torch.full_like(hub, CONSTANT)], dim=1) / 3**0.5

    def texts(self, rows: Tensor) -> Tensor:
        columns, values = self.sparse(rows)
        has_more = self.fields(rows)[:, 0].any(1) | ((values != 0) & ~self._is_description(columns)).any(1)
        return torch.einsum("trd,rt->rd", self.terms(rows), self.weights[(~has_more).long()])

    def terms(self, rows: Tensor) -> Tensor:
        """TERMS x texts x the numbers of an image's vector."""
        fields, text, pooled = self.fields(rows), self._text_inputs(rows), self.shape.pooled
        linear, hidden = (space.texts(*text) for space in self.spaces if isinstance(space, _Space))
        terms = torch.zeros(len(TERMS), len(rows), pooled + 2 * linear.shape[1] + 2)
        terms[:2, :, : self.shape.text] = fields.transpose(0, 1)
        terms[2, :, -2] = 1
        terms[3, :, -1:] = (hubness(fields.sum(1), self.image_bank) - self.hub_means[1]) / CONSTANT
        terms[4, :, pooled : pooled + linear.shape[1]], terms[5, :, -2 - hidden.shape[1] : -2] = linear, hidden
        return terms * 3**0.5

    def _text_inputs(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        fields, (columns, values) = self.fields(rows), self.sparse(rows)
        dense = (fields - self.text_mean) / self.text_scale * fields.any(2, keepdim=True)
        if self.training:
            is_description = self._is_description(columns)
            keeps = self.keeps_fields(rows.new_ones(len(rows), 1)) > 0
            keeps |= ~((values != 0) & is_description).any(1, keepdim=True)
            dense[:, 0] *= keeps
            # One mask over the vocabulary, since the rows' lengths differ between workers.
            is_kept = torch.rand(sum(self.shape.columns) + 1, device=rows.device) >= self.dropout.probability
            values = values * (keeps | is_description) * is_kept[columns] / (1 - self.dropout.probability)
        return self.dropout(dense.flatten(1)), columns, values

    def _is_description(self, columns: Tensor) -> Tensor:
        return (columns >= self.shape.columns[0]) & (columns < sum(self.shape.columns[:2]))

    def remember(self, features: Tensor, rows: Tensor) -> None:
        """Keep these training pairs for the hub terms."""
        if self.shape.text:
            self.text_bank = self.fields(rows).sum(1)
            self.image_bank = functional.normalize(features[:, : self.shape.pooled].float())
            both = hubness(self.image_bank, self.text_bank), hubness(self.text_bank, self.image_bank)
            self.hub_means = torch.cat(both, dim=1).mean(0)

    def restore(self, weights: Mapping[str, Tensor]) -> None:
        self.text_bank, self.image_bank = weights["text_bank"], weights["image_bank"]
        super().restore(weights)


def hubness(vectors: Tensor, bank: Tensor) -> Tensor:
    """A soft maximum of each vector's similarities to the other side's bank."""
    if not len(bank):
        return torch.zeros(len(vectors), 1)
    return (SHARPNESS * vectors @ bank.T).logsumexp(1, keepdim=True) / SHARPNESS


def retrieval_head(shape: Shape, recipe: RetrievalRecipe) -> RetrievalHead:
    if recipe.method == "zero-shot":
        return ZeroShot(shape)
    return Towers(shape, recipe) if recipe.method == "contrastive" else Projections(shape, recipe)
