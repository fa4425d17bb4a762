"""The one attribute model, of which the baselines, MTL, KGM and `context` are configurations."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from morelli.models.evidence import Evidence
from morelli.models.network import CHUNK, BatchDropout, Head
from morelli.models.recipes import Recipe

NODE_WIDTH = 128
CAPTION_WIDTH = 512


class AttributeHead(Head):
    """From a backbone's features to the shared, context-aware embedding, and on to one set of logits an attribute.

    Columns past `width` are a side input: other classifiers' answers, or the numbers of a caption's words.
    `side_size` is how many answers or words there are.
    """

    temperatures: Tensor

    def __init__(self, width: int, class_counts: Sequence[int], recipe: Recipe, side_size: int = 0) -> None:
        super().__init__(width)
        self.class_counts = list(class_counts)
        self.register_buffer("temperatures", torch.ones(len(class_counts)))
        self.side = CaptionEncoder(side_size) if recipe.has_captions else nn.Identity()
        width += CAPTION_WIDTH if recipe.has_captions else side_size
        self.shared = nn.Sequential(BatchDropout(recipe.dropout))
        if recipe.hidden:
            layers = [nn.Linear(width, recipe.hidden), nn.LayerNorm(recipe.hidden), nn.GELU()]
            self.shared.extend([*layers, BatchDropout(recipe.dropout)])
        self.classifiers = nn.ModuleList(nn.Linear(recipe.hidden or width, count) for count in class_counts)
        self.projection = nn.Linear(recipe.hidden or width, NODE_WIDTH) if recipe.graph_weight else None
        self.evidence: Evidence | None = None  # fitted after the step loop

    def forward(self, inputs: Tensor) -> tuple[list[Tensor], Tensor | None]:
        """The logits, and the projection onto the graph's node vectors, which only training uses."""
        embedding = self._embed(inputs)
        return self._classify(embedding), None if self.projection is None else self.projection(embedding).float()

    def _embed(self, inputs: Tensor) -> Tensor:
        features = self.standardised(inputs)
        if inputs.shape[1] > self.width:
            features = torch.cat([features, self.side(inputs[:, self.width :])], dim=1)
        embedding: Tensor = self.shared(features)
        return embedding

    def _classify(self, embedding: Tensor) -> list[Tensor]:
        return [classifier(embedding).float() for classifier in self.classifiers]

    @torch.no_grad()
    def embeddings(self, inputs: Tensor) -> Tensor:
        """For any number of rows, without dropout."""
        return torch.cat([self.eval()._embed(chunk) for chunk in inputs.split(CHUNK)])

    @torch.no_grad()
    def logits(self, inputs: Tensor) -> list[Tensor]:
        chunks = []
        for chunk in inputs.split(CHUNK):
            logits = self._classify(self.embeddings(chunk))
            chunks.append(logits if self.evidence is None else self.evidence(self.standardised(chunk), logits))
        return [torch.cat(parts) for parts in zip(*chunks, strict=True)]

    def probabilities(self, inputs: Tensor) -> list[Tensor]:
        scaled = zip(self.logits(inputs), self.temperatures, strict=True)
        return [(logits / temperature).softmax(1) for logits, temperature in scaled]

    def author_probabilities(self, inputs: Tensor) -> Tensor:
        """Over all the authors that the evidence knows."""
        evidence = self.evidence
        assert evidence is not None
        return torch.cat([evidence.authors(evidence.scores(self.standardised(part))) for part in inputs.split(CHUNK)])

    def restore(self, weights: Mapping[str, Tensor]) -> None:
        evidence = {
            name.removeprefix("evidence."): value for name, value in weights.items() if name.startswith("evidence.")
        }
        self.evidence = Evidence(self.class_counts, evidence) if evidence else None
        self.load_state_dict(weights)

    def weights_to_save(self) -> dict[str, Tensor]:
        large = ("evidence.memory", "evidence.coefficients")  # rounded to half precision when they were fitted
        return {name: value.half() if name in large else value for name, value in self.state_dict().items()}


class CaptionEncoder(nn.Module):
    """A linear layer and tanh on a multi-hot vector, which it is given as word numbers."""

    def __init__(self, words: int) -> None:
        super().__init__()
        self.words = nn.EmbeddingBag(words + 1, CAPTION_WIDTH, mode="sum", padding_idx=0)
        self.bias = nn.Parameter(torch.zeros(CAPTION_WIDTH))
        self.words.weight.data.mul_((3 * (words + 1)) ** -0.5)  # as a linear layer starts

    def forward(self, numbers: Tensor) -> Tensor:
        return torch.tanh(self.words(numbers.long()) + self.bias)
