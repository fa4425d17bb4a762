"""What a run needs beyond images and labels: the graph's vectors, side inputs, and the evidence at its end."""

from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa
import torch

from morelli.collection.collection import Collection, column
from morelli.evaluation.calibration import calibrate
from morelli.features.cache import read_features
from morelli.features.captions import vocabulary_of
from morelli.features.side import captions_of, joined, side_inputs
from morelli.graph.knowledge import Graph, build_graph
from morelli.graph.node2vec import work_vectors
from morelli.models.attributes import AttributeHead
from morelli.store.files import digest
from morelli.store.shards import Shards
from morelli.training.classifier_plan import ClassifierPlan, run_works
from morelli.training.evidence import fit_evidence, named_authors, remembered_rows


@dataclass(frozen=True)
class Context:
    collection: Collection
    plan: ClassifierPlan

    @cached_property
    def works(self) -> tuple[pa.Table, pa.Table]:
        return run_works(self.collection, self.plan.classes)

    @cached_property
    def graph(self) -> Graph:
        return build_graph(self.collection)

    @cached_property
    def vocabulary(self) -> list[str]:
        recipe = self.plan.recipe
        return vocabulary_of(captions_of(self.collection, self.works[0], recipe)) if recipe.has_captions else []

    @cached_property
    def fingerprint(self) -> str:
        """Of the catalog's further content that this run depends on."""
        recipe = self.plan.recipe
        return digest(
            [
                recipe.graph_weight and digest(self.graph.edges.tobytes()),
                recipe.evidence and [column(part, "author") for part in self.works],
                recipe.captions and [captions_of(self.collection, part, recipe) for part in self.works],
            ]
        )

    @cached_property
    def remembered(self) -> list[int]:
        """The training rows that the evidence draws on."""
        return remembered_rows(column(self.works[0], "author")) if self.plan.recipe.evidence else []

    @property
    def evidence_authors(self) -> list[str]:
        authors = column(self.works[0], "author")
        return named_authors([authors[row] for row in self.remembered])

    def complete_plan(self) -> ClassifierPlan:
        """The plan with its node vectors and side inputs, which can take a while to make."""
        plan, recipe = self.plan, self.plan.recipe
        if recipe.graph_weight:
            vectors = work_vectors(self.collection.folder / "graph", self.graph, recipe.walk_p, recipe.walk_q)
            node_of = {id: at for at, id in enumerate(self.graph.works)}
            nodes = vectors[[node_of[id] for id in column(self.works[0], "id")]]
            plan = replace(plan, training=replace(plan.training, targets=nodes))
        training, validation = (side_inputs(self.collection, part, recipe, self.vocabulary) for part in self.works)
        return replace(
            plan,
            training=replace(plan.training, side=training),
            validation=replace(plan.validation, side=validation),
            side_size=len(self.vocabulary) if recipe.has_captions else training.shape[1],
        )

    def finish(self, head: AttributeHead, plan: ClassifierPlan, cache: Shards) -> torch.Tensor:
        """Give a trained head its evidence, and calibrate it. Returns the validation inputs that this took."""
        validation = joined(read_features(cache, plan.validation.keys), plan.validation.side)
        if plan.recipe.evidence:
            remembered = plan.training.take(self.remembered)
            head.evidence = fit_evidence(
                head,
                plan.classes,
                features=(joined(read_features(cache, remembered.keys), remembered.side), validation),
                labels=(remembered.labels, plan.validation.labels),
                authors=(column(self.works[0].take(self.remembered), "author"), column(self.works[1], "author")),
            )
        calibrate(head, validation, plan.validation.labels)
        return validation
