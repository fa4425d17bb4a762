"""A media model over folds by artist: each work is scored once, by a model that never saw its artist.

    python benchmarks/media_folds.py [--collection NAME] [--recipe paper] [--set head=fc] [--folds 5] [--split val]

It uses the step loop in this process and publishes nothing. Scores are over all folds' answers together.
"""

import argparse

import numpy as np
import torch

from morelli.collection.collection import Collection
from morelli.evaluation.media import Truth, score_media
from morelli.evaluation.metrics import macro_f1, macro_f1_interval
from morelli.features.cache import read_features
from morelli.models.media import recipes
from morelli.training.batches import Spool
from morelli.training.local import fit_locally
from morelli.training.media import MediaPlan, MediaRun, calibrate_media


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--collection")
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--split", default="test", choices=["val", "test"])
    parser.add_argument("--set", action="append", default=[], metavar="SETTING=VALUE")
    arguments = parser.parse_args()
    collection, settings = Collection.open(arguments.collection), dict(pair.split("=", 1) for pair in arguments.set)
    parts, of_folds = [], []
    for fold in range(1, arguments.folds + 1):
        recipe = recipes.resolve(arguments.recipe, None, settings | {"folds": arguments.folds, "fold": fold})
        run = MediaRun(collection, arguments.recipe, recipe)
        cache, plan = run.embed().cache, MediaPlan(recipe, run.examples("train"), run.examples("val"), run.media)
        head = fit_locally(plan, run.backbone, Spool(cache.items([*plan.training.keys, *plan.validation.keys])))
        calibrate_media(head, torch.from_numpy(read_features(cache, plan.validation.keys)), run.truth("val"))
        main, present = head.probabilities(torch.from_numpy(read_features(cache, run.examples(arguments.split).keys)))
        truth = run.truth(arguments.split)
        parts.append((main.numpy(), present.numpy(), truth.main, truth.present, truth.is_mixed))
        of_folds.append(macro_f1(main.numpy().argmax(1)[truth.scored], truth.main[truth.scored]))
    mains, presents, *labels = map(np.concatenate, zip(*parts, strict=True))
    truth = Truth(*labels)
    scores = score_media((mains, presents), truth, run.media, int(np.bincount(truth.main).argmax()))
    low, high = macro_f1_interval(mains.argmax(1)[truth.scored], truth.main[truth.scored])
    print(
        f"{scores.works:,} works: accuracy {scores.accuracy:.3f}, "
        f"macro-F1 {scores.macro_f1:.3f} ({low:.3f} to {high:.3f})"
    )
    print(f"macro-F1 of each fold: {np.round(of_folds, 3)}; always the commonest: accuracy {scores.majority:.3f}")
    print("\n| medium | works | F1 | mixed works | F1 there |\n| --- | --- | --- | --- | --- |")
    for at, name in enumerate(run.media):
        single, mixed = (truth.main[truth.scored] == at).sum(), truth.present[truth.is_mixed, at].sum()
        print(
            f"| {name} | {single} | {scores.f1.get(name, np.nan):.3f} "
            f"| {mixed} | {scores.mixed_f1.get(name, np.nan):.3f} |"
        )


if __name__ == "__main__":
    main()
