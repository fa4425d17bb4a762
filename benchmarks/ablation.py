"""Does context help? Single-task, MTL, KGM and `context` models on the same cached features, with several seeds.

    python benchmarks/ablation.py [--collection NAME] [--split test] [--seeds 3] [--set epochs=8]

It uses the step loop in this process and publishes nothing. It prints a Markdown table: mean accuracy ± deviation.
"""

import argparse
import sys
from collections import defaultdict

import numpy as np

from morelli.collection.collection import Collection, column
from morelli.collection.labels import MISSING
from morelli.evaluation.scoring import copied_from_training
from morelli.features.cache import read_features
from morelli.features.side import joined
from morelli.features.stage import embed_collection
from morelli.models import recipes
from morelli.training.batches import Spool
from morelli.training.classifier import ClassifierRun
from morelli.training.classifier_plan import encode_labels
from morelli.training.local import fit_locally

TITLES = {"baseline": "single task", "mtl": "MTL", "kgm": "KGM", "context": "`context`"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--collection")
    parser.add_argument("--split", default="test", choices=["val", "test"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], metavar="SETTING=VALUE")
    arguments = parser.parse_args()
    collection, settings = Collection.open(arguments.collection), dict(pair.split("=") for pair in arguments.set)

    def prepare(model: str, **more: object) -> ClassifierRun:
        return ClassifierRun(collection, model, "default", recipes.resolve(model, "default", None, settings | more))

    first = prepare("mtl")
    attributes = [classes.attribute for classes in first.context.plan.classes]
    cache = embed_collection(collection, first.backbone, "auto").cache
    data, works = Spool(cache.items(column(collection.views, "_key"))), collection.works(arguments.split)
    features, copied = read_features(cache, column(works, "_key")), copied_from_training(collection)
    is_new = np.array([id not in copied for id in column(works, "id")])

    scores: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    for seed in range(arguments.seeds):
        for model in TITLES:
            for group in [[name] for name in attributes] if model in recipes.SINGLE_TASK else [attributes]:
                run = prepare(model, attributes=group, seed=seed)
                plan = run.context.complete_plan()
                head, examples = fit_locally(plan, run.backbone, data), encode_labels(works, plan.classes)
                logits = {TITLES[model]: head.logits(inputs := joined(features, examples.side))}
                if plan.recipe.evidence:
                    run.context.finish(head, plan, cache)
                    logits = {"`context`, heads only": logits[TITLES[model]], TITLES[model]: head.logits(inputs)}
                for title, tasks in logits.items():
                    for name, task, labels in zip(group, tasks, examples.labels.T, strict=True):
                        right, scored = task.argmax(1).numpy() == labels, labels != MISSING
                        scores[title, name].append((right[scored].mean(), right[scored & is_new].mean()))
                        print(seed, title, name, np.round(scores[title, name][-1], 4), file=sys.stderr)

    for part, heading in enumerate([f"all {len(works):,} works", f"{is_new.sum():,} without a near-duplicate"]):
        print(f"\n| {heading} | {' | '.join(attributes)} | mean |\n|{' --- |' * (len(attributes) + 2)}")
        for title in dict.fromkeys(title for title, _ in scores):
            runs = np.array([scores[title, name] for name in attributes])[:, :, part]
            cells = [
                f"{row.mean():.3f} ± {row.std(ddof=1 if len(row) > 1 else 0):.3f}" for row in [*runs, runs.mean(0)]
            ]
            print(f"| {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
