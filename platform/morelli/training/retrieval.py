"""A run of a retrieval model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from morelli.cluster import Device
from morelli.collection.collection import Collection, column
from morelli.collection.columns import field_name
from morelli.collection.labels import Classes
from morelli.errors import MorelliError
from morelli.evaluation.retrieval import Match
from morelli.features.cache import read_features
from morelli.features.inference import Loaded, Works
from morelli.features.retriever import Retriever, class_answers, text_rows, through_cache
from morelli.features.side import inputs_for
from morelli.models.answering import Answering
from morelli.models.network import CHUNK, padded
from morelli.models.pretrained import class_layer
from morelli.models.retrieval import agreement
from morelli.models.retrieval.heads import Projections
from morelli.models.retrieval.recipes import RetrievalRecipe
from morelli.models.retrieval.texts import Text, labels_of, texts_of, with_text
from morelli.models.retrieval.towers import Towers, ZeroShot
from morelli.models.retrieval.versions import VOCABULARY_FILE, RetrievalVersion, Shape
from morelli.models.retrieval.vocabulary import Vocabulary, Words
from morelli.models.text_tower import StoredTextTower, text_tower_of
from morelli.models.versions import Version
from morelli.store.files import Store, digest
from morelli.store.shards import Shards, write_table
from morelli.training.batches import Examples, Lanes
from morelli.training.cca import fit_cca
from morelli.training.mixing import fit_mix
from morelli.training.plan import NothingToLearn
from morelli.training.retrieval_plan import RetrievalPlan
from morelli.training.run import Fitted, Run

FEWEST_PAIRS = {"train": 50, "val": 10}
MOST_TO_VALIDATE = 2000  # each is ranked against all the others
BANK = 2000
MOST_FOR_CCA = 50_000


class RetrievalRun(Run[RetrievalRecipe, RetrievalVersion]):
    version_type = RetrievalVersion

    def __init__(
        self, collection: Collection, recipe_name: str, recipe: RetrievalRecipe, device: Device = "auto"
    ) -> None:
        training = with_text(collection.views.filter(pc.field("split") == "train"))
        self.works = {"train": training, "val": _sample(with_text(collection.works("val")), MOST_TO_VALIDATE)}
        self.notes = []
        if recipe.method != "zero-shot" and any(len(self.works[split]) < few for split, few in FEWEST_PAIRS.items()):
            lack = "{train} training and {val} validation works with a title or a description".format(**FEWEST_PAIRS)
            if recipe.method != "contrastive":
                raise NothingToLearn(f"{recipe.method} needs {lack}.")
            self.notes.append(f"Search is zero-shot, since training it takes {lack}.")
            recipe = recipe.model_copy(update={"method": "zero-shot", "train_blocks": 0})
        recipe = recipe.model_copy(update={"attribute": field_name(recipe.attribute)})
        self.classifier = _classifier(collection, recipe)
        pinned = recipe.model_copy(update={"classifier": self.classifier.reference if self.classifier else ""})
        super().__init__(collection, "retrieval", recipe_name, pinned, device)
        self.texts = {split: texts_of(works, collection.public_attributes) for split, works in self.works.items()}

    @cached_property
    def data_fingerprint(self) -> str:
        if self.recipe.method == "zero-shot":
            return ""
        return digest(
            [[column(works, "_key"), list(map(vars, self.texts[split]))] for split, works in self.works.items()]
        )

    @property
    def batch_size(self) -> int:
        return Lanes.of(len(self.works["train"]), self.recipe).count

    @cached_property
    def tower(self) -> StoredTextTower | None:
        return text_tower_of(self.backbone) if self.recipe.starts_from_backbone else None

    @cached_property
    def classes(self) -> Classes | None:
        """Of the paper's one attribute."""
        name = self.recipe.attribute
        if self.classifier and self.recipe.method == "context-aware":
            return self.classifier.manifest.classes[self.classifier.attributes.index(name)]
        return (
            Classes.from_training(name, column(self.works["train"], name), 11) if self.recipe.method == "amd" else None
        )

    @cached_property
    def vocabulary(self) -> Vocabulary:
        if self.recipe.method == "zero-shot":
            return Vocabulary()
        texts, is_default = self.texts["train"], self.recipe.method == "contrastive"
        attributes = [self.classes] if self.classes and self.recipe.method == "context-aware" else []
        if is_default:
            names = self.collection.public_attributes
            attributes = [Classes.from_training(name, column(self.works["train"], name), 1) for name in names]
        return Vocabulary(
            title=Words.fit([text.title for text in texts], min_count=2 if is_default else 1),
            description=Words.fit([text.description for text in texts], min_count=5 if is_default else 11),
            attributes=[classes for classes in attributes if classes.count],
            beliefs=self._beliefs(self.classifier) if is_default and self.classifier else [],
        )

    def _beliefs(self, classifier: Version) -> list[agreement.Belief]:
        tasks: list[tuple[int | None, Classes]] = list(enumerate(classifier.manifest.classes))
        if authors := classifier.manifest.evidence_authors:
            tasks.append((None, Classes(attribute="author", known=tuple(authors), has_unknown=False)))
        public = self.collection.public_attributes
        return [
            agreement.Belief.of(classes, task, self.texts["train"])
            for task, classes in tasks
            if classes.attribute in public
        ]

    def rows(self, texts: Sequence[Text]) -> list[Any]:
        return text_rows(texts, self.vocabulary, through_cache(self.tower, self.device))

    def bare_plan(self) -> RetrievalPlan:
        manifest, given = self.backbone.manifest, {}
        if self.recipe.logits and not self.recipe.starts_from_backbone:
            given = {f"logits.{name}": value for name, value in class_layer(manifest.architecture).state_dict().items()}
        shape = Shape(
            features=manifest.width,
            pooled=manifest.width - manifest.token_width,
            text=self.tower.width if self.tower else 0,
            columns=self.vocabulary.sizes,
            classes=self.classes.count if self.classes else 0,
            logits=len(given["logits.bias"]) if given else 0,
        )
        if not (self.recipe.starts_from_backbone or any(shape.columns[:2])):
            raise NothingToLearn(f"{self.recipe.method} needs words, and the training texts have none.")
        nothing = Examples.of([], np.empty((0, 2), np.int64))
        return RetrievalPlan(self.recipe, nothing, nothing, shape, given)

    def complete_plan(self, folder: Store) -> tuple[RetrievalPlan, list[Shards]]:
        plan, works, texts = (
            self.bare_plan(),
            pa.concat_tables(self.works.values()),
            [*self.texts["train"], *self.texts["val"]],
        )
        rows = self.rows(texts)
        numbers = np.unique([digest(row.tobytes()) for row in rows], return_inverse=True)[1]
        labels = labels_of(texts, self.classes) if self.classes else np.zeros(len(rows), np.int64)
        answers = class_answers(self.recipe, self.classifier, Works(works), Loaded()).numpy()
        keys = [f"text-{at}" for at in range(len(rows))]
        shard_of: dict[str, str] = {}
        for start in range(0, len(rows), CHUNK):
            part = slice(start, start + CHUNK)
            data = [np.insert(row, 0, answer).tobytes() for row, answer in zip(rows[part], answers[part], strict=True)]
            shard_of |= dict.fromkeys(keys[part], write_table(folder, pa.table({"key": keys[part], "data": data})))
        pairs = replace(Examples.of(column(works, "_key"), np.stack([numbers, labels], axis=1)), side_keys=keys)
        count = len(self.works["train"])
        given = {**plan.given, **_text_statistics(rows[:count], plan.shape.text)}
        plan = replace(
            plan, training=pairs.take(range(count)), validation=pairs.take(range(count, len(rows))), given=given
        )
        return plan, [Shards(folder, shard_of)]

    def keys_to_finish(self, plan: RetrievalPlan) -> Sequence[str]:
        return [*plan.validation.keys, *column(_sample(self.works["train"], BANK), "_key")]

    def _train(self, workers: int | None) -> tuple[RetrievalVersion, int]:
        if self.recipe.has_step_loop:
            return super()._train(workers)
        embedded, plan = self.embed(), self.bare_plan()
        with self.attempt(embedded) as folder:
            head = plan.new_head(self.backbone.manifest).eval()
            if isinstance(head, Projections):
                works = _sample(self.works["train"], MOST_FOR_CCA)
                features = torch.from_numpy(read_features(embedded.cache, column(works, "_key")))
                fit_cca(head, features, self.vocabulary.encode(texts_of(works, ())))
            return self.finish(Fitted(plan, head, self.backbone, embedded, folder.name, 0)), embedded.count

    @torch.no_grad()
    def finish(self, fitted: Fitted) -> RetrievalVersion:
        head, shape, vocabulary = fitted.head, fitted.plan.shape, self.vocabulary
        if isinstance(head, Towers):
            vocabulary = self._mix(head, fitted.embedded.cache)
        facts = {
            "shape": shape,
            "width": head.images(torch.zeros(1, shape.features), torch.zeros(1, dtype=torch.int64)).shape[1],
            "text_tower": self.tower.manifest if self.tower else None,
        }
        retriever = Retriever(
            RetrievalVersion(self.collection, 0, self.manifest(fitted, metrics={}, **facts)), device=self.device
        )
        retriever.head, retriever.vocabulary, metrics = head, vocabulary, {}
        if len(self.works["val"]) > 1 and (self.tower or not isinstance(head, ZeroShot)):
            metrics = Match.of(retriever, self.texts["val"], self.works["val"]).rank_scores()
        files = {VOCABULARY_FILE: vocabulary.model_dump_json().encode()}
        return self.publish(fitted, head.state_dict(), files, metrics=metrics, **facts)

    def _mix(self, head: Towers, cache: Shards) -> Vocabulary:
        """Give the head its banks and weights. Returns the vocabulary with the weights of its beliefs."""
        bank, works, texts = _sample(self.works["train"], BANK), self.works["val"], self.texts["val"]
        banked, features = (torch.from_numpy(read_features(cache, column(part, "_key"))) for part in (bank, works))
        head.remember(banked, padded(self.rows(texts_of(bank, ()))))
        beliefs, ratios = self.vocabulary.beliefs, []
        if self.classifier and beliefs:
            ratios = agreement.log_ratios(beliefs, self.classifier.load_head(), inputs_for(self.classifier, works))
        beliefs = fit_mix(head, features.float(), texts, self.rows, beliefs, ratios)
        return self.vocabulary.model_copy(update={"beliefs": beliefs})


def _classifier(collection: Collection, recipe: RetrievalRecipe) -> Version | None:
    if recipe.method in ("context-aware", "amd"):
        public = [name for name in collection.public_attributes if any(column(collection.works("train"), name))]
        if recipe.attribute not in public:
            known = ", ".join(public) or "none"
            raise MorelliError(f"--attribute must be a public one that has labels ({known}); see --publish.")
    if recipe.method not in ("contrastive", "context-aware"):
        return None
    versions = Answering.of(collection, recipe.classifier or None)
    found = versions.main if recipe.method == "contrastive" else versions.classifiers.get(recipe.attribute)
    if found is None and (recipe.classifier or recipe.method == "context-aware"):
        need = f"a classifier of the {recipe.attribute}" if recipe.method == "context-aware" else "a classifier"
        raise MorelliError(f"This model needs {need}. Train one, and name it with --classifier MODEL@VERSION.")
    if found:
        found.check_needs_only_pixels()
    return found


def _sample(works: pa.Table, most: int) -> pa.Table:
    return works if len(works) <= most else works.take(np.sort(np.random.default_rng(0).permutation(len(works))[:most]))


def _text_statistics(rows: Sequence[Any], width: int) -> dict[str, Tensor]:
    """The mean and the deviation of the titles' vectors, and of the descriptions'."""
    fields = padded([row[: 2 * width] for row in rows[:: len(rows) // 10_000 + 1]]).unflatten(1, (2, width))
    fields[~fields.any(2)] = torch.nan
    mean = fields.nanmean(0)
    scale = (fields - mean).square().nanmean(0).sqrt().nan_to_num(1).clamp(min=1e-3)
    return {"text_mean": mean.nan_to_num(0), "text_scale": scale}
