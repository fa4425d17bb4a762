import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import morelli
from helpers import read_rows, write_rows
from morelli import MorelliError
from morelli.collection.collection import Collection
from morelli.evaluation.contest import contest
from morelli.models import recipes
from morelli.models.promotion import Serving, open_version
from morelli.training import tuning
from morelli.training.space import LAMBDA, settings_at, space_of

TINY = {"recipe": "tiny", "epochs": 2}


def served():
    return Serving.of(Collection.open()).answers


def test_the_first_trial_is_the_recipe_and_the_winner_has_its_trials_weights(built):
    swept = morelli.sweep("mtl", recipe="tiny", trials=5, promote=False)
    first, trained = swept.trials[0], morelli.models()[0]
    assert first.settings == {"lambdas": dict.fromkeys(first.parts, 0.25), "learning_rate": 0.01}
    assert first.parts == pytest.approx({name: scores.accuracy for name, scores in trained.metrics.items()}, abs=0.07)
    assert swept.best.score == max(trial.score for trial in swept.trials)
    assert {name: scores.accuracy for name, scores in swept.metrics.items()} == pytest.approx(
        swept.best.parts, abs=0.07
    )
    recipe = open_version(Collection.open(), f"mtl@{swept.version}").manifest.recipe
    assert recipe.lambdas == pytest.approx(swept.best.settings["lambdas"])
    assert recipe.learning_rate == swept.best.settings["learning_rate"]
    assert len({trial.settings["learning_rate"] for trial in swept.trials}) == 5
    assert (swept.promoted, served()["type"]) == (False, "mtl@1")
    assert not list(built.rglob("checkpoint.pt"))


@given(st.lists(st.floats(1e-9, 1), min_size=2, max_size=6))
def test_any_point_lies_on_the_simplex(weights):
    lambdas = settings_at({LAMBDA + str(at): weight for at, weight in enumerate(weights)})["lambdas"]
    assert math.isclose(sum(recipes.Recipe.checked({"lambdas": lambdas}).lambdas.values()), 1)


def test_each_model_has_its_own_space():
    def searched(model, recipe, tasks):
        return set(space_of(recipes.resolve(model, recipe, None, {}), tasks, None))

    assert searched("kgm", "default", ["a"]) == {"learning_rate", "graph_weight"}
    assert searched("mtl", "finetune", "ab") == {"λ a", "λ b", "learning_rate", "backbone_learning_rate"}


def test_a_yaml_space_adds_narrows_and_removes(built, tmp_path):
    text = "Learning-Rate: {min: 1e-4, max: 2e-4, log: true}\nhidden: {low: 8, high: 16}\ndropout: [0, 0.5]\nlambdas:\n"
    (tmp_path / "space.yaml").write_text(text)
    own, *others = morelli.sweep("mtl", trials=4, space=tmp_path / "space.yaml", **TINY).trials
    assert own.settings == {"learning_rate": 0.01, "hidden": 64, "dropout": 0.1}
    for settings in (trial.settings for trial in others):
        assert 1e-4 <= settings["learning_rate"] <= 2e-4
        assert settings["hidden"] in range(8, 17)
        assert settings["dropout"] in (0, 0.5)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"min_class_works": [1, 500]}, "cannot search min_class_works"),
        ({"graph_weight": [0.1]}, "cannot search graph_weight"),
        ({"colour": [1]}, "no setting 'colour'"),
        ({"dropout": [2]}, "dropout cannot be 2"),
        ({"dropout": {"from": 0}}, "low: 0.1"),
        ({"dropout": {"low": 0, "high": 0.5, "log": True}}, "above 0"),
        ({"dropout": []}, "no choices"),
        ({"learning_rate": None, "lambdas": None}, "nothing to search"),
    ],
)
def test_a_wrong_space_is_refused(space, message):
    with pytest.raises(MorelliError, match=message):
        space_of(recipes.tiny(), "ab", space)


def test_a_sweep_resumes_grows_and_is_not_run_twice(built, monkeypatch):
    run_cached, begun = tuning.Trials.run_cached, []

    def interrupted(self, config, *arguments):
        begun.append(config["number"])
        if begun == [1, 2, 3]:
            raise KeyboardInterrupt
        run_cached(self, config, *arguments)

    monkeypatch.setattr(tuning.Trials, "run_cached", interrupted)
    with pytest.raises(KeyboardInterrupt):
        morelli.sweep("mtl", trials=4, **TINY)
    assert [(run.state, run.trials) for run in morelli.runs() if run.kind == "sweep"] == [("interrupted", 2)]
    swept = morelli.sweep("mtl", trials=4, **TINY)
    assert morelli.sweep("mtl", trials=4, **TINY) == swept
    assert morelli.sweep("mtl", trials=5, **TINY).trials[:4] == swept.trials
    assert begun == [1, 2, 3, 3, 4, 5]


def test_a_winner_that_was_cleaned_away_is_trained_again(built):
    swept = morelli.sweep("mtl", trials=2, promote=False, **TINY)
    morelli.clean(versions=True, yes=True)
    again = morelli.sweep("mtl", trials=2, promote=False, **TINY)
    assert (again.version, again.metrics) == (swept.version + 1, swept.metrics)
    assert morelli.sweep("mtl", trials=2, promote=False, **TINY) == again


def test_a_trial_that_diverges_does_not_win_or_end_the_sweep(built):
    swept = morelli.sweep("mtl", trials=3, space={"learning_rate": [1e30]}, optimizer="sgd", **TINY)
    assert [trial.state for trial in swept.trials] == ["finished", "diverged", "diverged"]
    assert swept.best.number == 1


def test_only_a_winner_that_beats_the_served_one_is_promoted_and_build_leaves_it(built, painted):
    poor = {"recipe": "tiny", "epochs": 1, "learning_rate": 1e-7}
    assert not morelli.sweep("mtl", trials=2, **poor).promoted
    morelli.promote("mtl@2")
    assert morelli.sweep("mtl", trials=2, recipe="tiny").promoted
    morelli.build(painted, "sample", recipe="tiny", model="mtl", search=False, report=False, seed=5)
    assert served()["type"] == "mtl@3"
    morelli.rollback("mtl")
    assert not morelli.sweep("mtl", trials=2, recipe="tiny").promoted  # it has had its turn


def test_knowing_fewer_classes_wins_no_contest(source):
    rows = read_rows(source / "catalog.csv")
    for row in rows[:110]:
        row["author"] = row["author"] if row["author"] == "Ada Stipple" else f"{row['author']} {row['type']}"
    morelli.build(
        write_rows(source / "catalog.csv", rows), "art", recipe="tiny", model="mtl", search=False, report=False
    )
    lazy = morelli.train("baseline", recipe="tiny", attributes="author", min_class_works=15)
    assert lazy.metrics["author"].accuracy > morelli.models()[0].metrics["author"].accuracy
    assert not contest(open_version(Collection.open(), "baseline")).is_won


def test_retrieval_and_media_are_swept_and_reported(source, tmp_path):
    media = {"Northern": "oil on canvas", "Southern": "watercolour", "Woodland": "fresco"}
    rows = [row | {"technique": media[row["school"]]} for row in read_rows(source / "catalog.csv")]
    morelli.build(write_rows(source / "catalog.csv", rows), "art", model="mtl", by_artist=False, report=False, **TINY)
    for model, settings in {"media": {"by_artist": False}, "retrieval": {}, "mtl": {}}.items():
        swept = morelli.sweep(model, trials=6 if model == "mtl" else 2, **settings, **TINY)
        assert "on validation, it has" in swept.notes[-1]
        assert swept.promoted == ("gives way" in swept.notes[-1])
    page = (tmp_path / morelli.report(out=tmp_path / "r.html").file).read_text()
    assert (page.count("The sweep of"), page.count("The trade between tasks"), page.count("PED-ANOVA")) == (3, 1, 1)
    with pytest.raises(MorelliError, match="nothing to sweep"):
        morelli.sweep("retrieval", recipe="tiny", method="cca")
