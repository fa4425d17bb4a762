"""Results as JSON, or as text for a person."""

import json
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python
from rich.filesize import decimal

from morelli.cli.terminal import print_lines, print_table

if TYPE_CHECKING:
    from morelli.collection.ingestion import Ingested
    from morelli.collection.inspection import Inspection
    from morelli.collection.works import Problem
    from morelli.evaluation.evaluate import Evaluation
    from morelli.evaluation.paper import ReproducedRow, Reproduction
    from morelli.graph.export import GraphSummary
    from morelli.models.promotion import Serving
    from morelli.pipeline import Built
    from morelli.registrar.review import Review
    from morelli.search.indexing import Indexed
    from morelli.search.searcher import Results
    from morelli.sweeping import Swept
    from morelli.training.run import Trained
    from morelli.upkeep.cleaning import Cleaned
    from morelli.upkeep.runs import RunSummary

MOST_PROBLEMS = 20
MOST_TRIALS = 8
SAMPLE_WORKS = 5


def show(result: object, as_json: bool) -> None:
    if as_json:
        print(json.dumps(to_jsonable_python(result)), flush=True)
    else:
        _VIEWS[type(result).__name__](result)  # by name, or each command would import them all


def _scores(metrics: Mapping[str, Any]) -> None:
    if "text_to_image" in metrics:
        rows = [
            [name.replace("_", " "), s.queries, s.r1, s.r5, s.r10, f"{s.median_rank:g}"] for name, s in metrics.items()
        ]
        print_table(["", "queries", "R@1", "R@5", "R@10", "median rank"], rows)
    elif metrics:
        print_table(
            ["attribute", "works", "accuracy", "macro-F1", "majority class", "without Unknown"],
            [[name, s.works, s.accuracy, s.macro_f1, s.majority, s.accuracy_known] for name, s in metrics.items()],
        )
    if media := metrics.get("medium"):
        rows = [[name, media.f1.get(name), media.mixed_f1.get(name)] for name in media.f1 | media.mixed_f1]
        print_table(["medium", "F1", f"F1 in {media.mixed_works:,} mixed works"], rows)


def _validation(result: "Trained | Swept") -> None:
    if result.metrics:
        print_lines(f"{result.model}@{result.version}, on the validation split:")
        _scores(result.metrics)


def _headline(metrics: Mapping[str, Any]) -> str:
    return "  ".join(
        f"{name.replace('_', ' ')} " + (f"R@1 {s.r1:.3f}" if hasattr(s, "r1") else f"{s.accuracy:.3f}")
        for name, s in metrics.items()
    )


def _problems(problems: Sequence["Problem"], most: int | None) -> None:
    for problem in problems[:most]:
        where = [problem.catalog and f"{problem.catalog} row {problem.row}", problem.image or problem.id]
        print_lines(f"  {', '.join(filter(None, where))}: {problem.reason}")
    if most and len(problems) > most:
        print_lines(f"  and {len(problems) - most:,} more, which --json lists")


def _inspection(result: "Inspection") -> None:
    print_table(["field", "column"], result.columns.items())
    if private := result.private_columns:
        print_lines(
            f"Private columns: {', '.join(private[:12])}" + (f" and {len(private) - 12} more" if private[12:] else "")
        )
    fields = [
        name for name in ("id", "title", *result.classes) if any(name in work for work in result.works[:SAMPLE_WORKS])
    ]
    print_table(fields, [[str(work.get(name, ""))[:60] for name in fields] for work in result.works[:SAMPLE_WORKS]])
    for name, counts in result.classes.items():
        commonest = "; ".join(f"{label} ({count:,})" for label, count in list(counts.items())[:4])
        print_lines(f"{name}: {len(counts):,} labels on {sum(counts.values()):,} works: {commonest}")
    print_lines(f"{len(result.works):,} works, {len(result.problems):,} problems")
    _problems(result.problems, MOST_PROBLEMS)
    print_lines(*result.notes)


def _ingested(result: "Ingested") -> None:
    splits = ", ".join(f"{count:,} {split}" for split, count in result.splits.items())
    print_lines(
        f"{result.collection}: {result.works:,} works ({splits})",
        f"{result.added:,} added, {result.updated:,} updated, {result.withdrawn:,} withdrawn, "
        f"{len(result.rejected):,} rejected",
    )
    _problems(result.rejected, MOST_PROBLEMS)
    print_lines(*result.notes)


def _trained(result: "Trained") -> None:
    print_lines(*result.notes)
    _validation(result)
    print_lines(f"To serve it: morelli promote {result.model}@{result.version}")


def _built(result: "Built") -> None:
    _ingested(result)
    print_lines(f"{result.embedded:,} images embedded")
    for trained in filter(None, (result.trained, result.media, result.retrieval)):
        _validation(trained)
    _served(result.served)
    if result.report:
        print_lines(f"Report: {result.report}")


def _served(classifiers: Mapping[str, str]) -> None:
    for reference in dict.fromkeys(classifiers.values()):
        print_lines(
            f"{reference} is served for {', '.join(name for name in classifiers if classifiers[name] == reference)}"
        )


def _serving(result: "Serving") -> None:
    _served(result.answers)


def _evaluation(result: "Evaluation") -> None:
    print_lines(f"{result.model}@{result.version}, on the {result.split} split:")
    _scores(result.metrics)
    for name, scores in result.questions.items():
        by_type = ", ".join(f"{kind} {accuracy:.3f}" for kind, accuracy in scores.by_type.items())
        print_lines(f"{name}: {scores.accuracy:.3f} of {scores.questions} questions ({by_type})")


def _indexed(result: "Indexed") -> None:
    added = result.added
    print_lines(
        f"{result.works:,} works are indexed with {result.retrieval}: "
        f"{added['images']:,} new images, {added['texts']:,} new texts"
    )


def _results(result: "Results") -> None:
    names = [
        name for name in ("score", "id", "title", "author", "date") if any(name in work for work in result.results)
    ]
    if result.results:
        print_table(names, [[work.get(name) for name in names] for work in result.results])
    print_lines(*result.notes or ([] if result.results else ["Nothing was found."]))


def _review(result: "Review") -> None:
    print_table(
        ["attribute", "empty in the catalog", "of those, suggested", "from probability"],
        [
            [name, s.empty, s.filled, "never" if s.threshold is None else s.threshold]
            for name, s in result.summary.items()
        ],
    )
    print_lines(*result.notes, f"{result.mistakes:,} likely mistakes, {result.duplicates:,} pairs of near-duplicates")
    print_lines(*(f"Wrote {file}" for file in result.files))


def _graph(result: "GraphSummary") -> None:
    for kind, counts in (("nodes", result.nodes), ("edges", result.edges)):
        print_table([kind, f"{sum(counts.values()):,}"], [[name, f"{count:,}"] for name, count in counts.items()])
    if result.file:
        print_lines(f"Wrote {result.file}")


def _reproduction(result: "Reproduction") -> None:
    def cell(row: "ReproducedRow", name: str) -> str:
        return "{} ({})".format(
            *(f"{figures[name]:.3f}" if name in figures else "-" for figures in (row.scores, row.paper))
        )

    recalls = [f"{way}.{name}" for way in ("text_to_image", "image_to_text") for name in ("r1", "r10")]
    for table, columns in enumerate([["type", "school", "timeframe", "author"], recalls], start=1):
        rows = [[name, *(cell(row, key) for key in columns)] for name, row in result.rows.items() if row.table == table]
        print_table([f"Table {table} (paper)", *(re.sub("[_.]", " ", key) for key in columns)], rows)
    for name, row in result.rows.items():
        print_lines(*(f"{name}, {kind}: {scores.accuracy:.3f}" for kind, scores in row.questions.items()))
    for reason in dict.fromkeys(row.not_run for row in result.rows.values() if row.not_run):
        print_lines(
            f"Not run ({reason}): {', '.join(name for name, row in result.rows.items() if row.not_run == reason)}"
        )
    if result.changed_settings:
        print_lines(f"These runs changed the paper's settings: {', '.join(result.changed_settings)}")


def _swept(result: "Swept") -> None:
    def shown(value: Any) -> str:
        if isinstance(value, dict):
            return " ".join(f"{weight:.2f}" for weight in value.values())
        return f"{value:.3g}" if isinstance(value, float) else str(value)

    leaders = sorted(result.trials, key=lambda trial: (trial.state != "finished", -(trial.score or 0)))[:MOST_TRIALS]
    names = [f"λ ({', '.join(value)})" if name == "lambdas" else name for name, value in result.best.settings.items()]
    print_table(
        ["trial", "state", "epochs", result.measure, *names],
        [
            [trial.number, trial.state, trial.epochs, trial.score, *map(shown, trial.settings.values())]
            for trial in {trial.number: trial for trial in (*leaders, result.trials[0])}.values()
        ],
    )
    print_lines(
        f"Trial {result.best.number} of {len(result.trials)} is the best. Trial 1 has the recipe's own settings."
    )
    _validation(result)
    print_lines(*result.notes)


def _runs(results: Sequence["RunSummary"]) -> None:
    rows = [
        [
            run.name,
            f"{run.model} {run.kind}",
            f"{run.began.astimezone():%Y-%m-%d %H:%M}",
            run.state,
            f"{run.trials} trials" if run.kind == "sweep" else f"{run.epochs} epochs",
            run.score,
            run.version,
        ]
        for run in results
    ]
    print_table(["name", "of", "began", "state", "done", "score", "version"], rows)
    print_lines(*(f"{run.name}: {run.error}" for run in results if run.error))
    print_lines(f"Curves: tensorboard --logdir {shlex.quote(results[0].folder.rsplit('/', 2)[0])}")


def _cleaned(result: "Cleaned") -> None:
    if result.items:
        rows = [[item.collection or "(shared)", item.what, decimal(item.bytes)] for item in result.items]
        print_table(["collection", "removed" if result.removed else "would be removed", "size"], rows)
    total = f"Freed {decimal(result.bytes)}." if result.removed else f"--yes frees {decimal(result.bytes)}."
    print_lines(*result.notes, total if result.items else "There is nothing to remove.")


def _facts(result: Any) -> None:
    print_lines(*(f"{name}: {value}" for name, value in dict(result).items()))


def _list(results: Sequence[Any]) -> None:
    if not results:
        print_lines("There is no model yet. `morelli train context` makes one.")
    elif hasattr(results[0], "state"):
        _runs(results)
    elif hasattr(results[0], "predictions"):
        for answer in results:
            print_lines(f"{answer.image}: {answer.error}" if answer.error else answer.image)
            for name, guesses in answer.predictions.items():
                print_lines(f"  {name:<10} " + "; ".join(f"{guess.label} {guess.probability:.2f}" for guess in guesses))
            if media := answer.media:
                print_lines(
                    f"  {'made with':<10} {media.label}",
                    *([f"  {'heat map':<10} {media.heatmap}"] if media.heatmap else []),
                )
    else:
        rows = [
            [
                f"{version.model}@{version.version}",
                version.recipe,
                f"{version.created.astimezone():%Y-%m-%d %H:%M}",
                _headline(version.metrics),
                ", ".join(version.served),
            ]
            for version in results
        ]
        print_table(["version", "recipe", "created", "on validation", "served for"], rows)


_VIEWS: dict[str, Callable[[Any], None]] = {
    "Inspection": _inspection,
    "Ingested": _ingested,
    "Trained": _trained,
    "Built": _built,
    "Serving": _serving,
    "Evaluation": _evaluation,
    "Review": _review,
    "GraphSummary": _graph,
    "Reproduction": _reproduction,
    "Indexed": _indexed,
    "Results": _results,
    "Swept": _swept,
    "Cleaned": _cleaned,
    "Quiz": _facts,
    "Report": _facts,
    "dict": _facts,
    "list": _list,
}
