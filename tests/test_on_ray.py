"""Through real Ray, on one shared cluster."""

import json
import random
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import requests
import torch

import morelli
from clusters import processes_named, submit
from conftest import run_without_ray
from helpers import SHARED, command, free_port, needs_shared, read_rows, wait_until, write_rows
from morelli.collection.collection import Collection
from morelli.models.promotion import all_versions
from morelli.training.trials import sweeps_of

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("ray_head")]


def weights(version):
    opened = all_versions(Collection.open())[version - 1]
    trained = opened.load_head().state_dict() | opened.backbone.load().state_dict()
    return {name: value for name, value in trained.items() if not name.startswith("evidence.")}  # fitted afterwards


def history(store, version):
    run = all_versions(Collection.open())[version - 1].manifest.run
    return json.loads(next(store.glob(f"collections/*/runs/{run}/history.json")).read_text())


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "context"},
        pytest.param({"model": "mtl", "train_blocks": -1, "optimizer": "sgd"}, marks=pytest.mark.long),
        pytest.param({"model": "retrieval"}, marks=pytest.mark.long),
    ],
    ids=["features", "images", "pairs"],
)
def test_two_workers_reach_the_weights_of_one_with_uneven_missing_labels(source, store, settings, monkeypatch):
    rows = read_rows(source / "catalog.csv")
    for at, row in enumerate(rows):
        row["split"] = "train" if at < 131 else "val"  # both odd
        row["author"] = "" if at < 70 else row["author"]  # the first worker has no author at all
    morelli.ingest(write_rows(source / "catalog.csv", rows), "art")
    for workers in (2, 1):
        morelli.train(recipe="tiny", workers=workers, epochs=2, min_steps=8, mixed_precision=False, **settings)
        run_without_ray(monkeypatch)
    torch.testing.assert_close(weights(2), weights(1), atol=2e-3, rtol=1e-2)
    for one, two in zip(history(store, 1), history(store, 2), strict=True):
        assert two.pop("validation_parts") == pytest.approx(one.pop("validation_parts"))
        assert two == pytest.approx(one, rel=1e-3)
        assert two["validation_works"] == 19


def test_a_run_outlives_its_worker_and_its_driver_and_ends_where_an_unbroken_one_does(
    built, ray_head, monkeypatch, request
):
    settings = {"model": "mtl", "recipe": "tiny", "epochs": 60, "patience": 60}
    script = (
        "import morelli; from morelli.training import distributed; distributed.SECONDS_BETWEEN_CHECKPOINTS = 0;"
        f"morelli.train(**{settings})"
    )

    def epochs():
        return max((run.epochs for run in morelli.runs() if run.state == "running"), default=0)

    with subprocess.Popen(["python", "-c", script]) as driver:
        wait_until(lambda: epochs() > 2, 180)
        [worker] = processes_named(ray_head.head, "RayTrainWorker")
        worker.kill()
        reached = epochs()
        wait_until(lambda: epochs() > reached + 2, 180)
        [worker] = processes_named(ray_head.head, "RayTrainWorker")
        driver.kill()
        worker.kill()  # which would go on for a moment, and write over the mark below
    wait_until(lambda: not processes_named(ray_head.head, "TrainController"), 60)
    assert [run.state for run in morelli.runs()] == ["finished", "interrupted"]
    [file] = built.glob("*/*/runs/*/checkpoint.pt")
    state = torch.load(file)
    state["history"][0]["loss"] = 123.0  # a mark that shows that the run was not begun again
    torch.save(state, file)
    resumed = morelli.train(**settings).version
    run_without_ray(monkeypatch)
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)  # as the worker has, since the last bits depend on that
    unbroken = morelli.train(**settings).version
    assert history(built, resumed)[0]["loss"] == 123 != history(built, unbroken)[0]["loss"]
    torch.testing.assert_close(weights(resumed), weights(unbroken), atol=0, rtol=0)


def test_a_killed_sweep_resumes_reuses_its_actors_and_outlives_failed_trials(built, ray_head):
    space = {"hidden": [32, 64, 10**12]}  # no machine has the memory for the last
    settings = {"model": "mtl", "recipe": "tiny", "trials": 24, "epochs": 9, "space": space}

    def ended():
        return [trial for sweep in sweeps_of(Collection.open()).values() for trial in sweep.trials if trial.has_ended]

    def six_have_ended():
        actors.update(process.pid for process in processes_named(ray_head.head, "ImplicitFunc"))
        return len(ended()) >= 6

    actors = set()
    with subprocess.Popen(["python", "-c", f"import morelli; morelli.sweep(**{settings})"]) as driver:
        try:
            wait_until(six_have_ended, 300)
        finally:
            driver.kill()
    kept = ended()
    assert 0 < len(actors) < len(kept)  # on a busy machine, one may do them all before the second has started
    swept = morelli.sweep(**settings)
    assert len(kept) < len(swept.trials) == 24
    assert all(trial in swept.trials for trial in kept)
    assert {trial.state for trial in swept.trials} == {"finished", "stopped", "failed"}
    assert all("memory" in trial.error for trial in swept.trials if trial.state == "failed")


def test_the_literal_job_trains_on_the_sample_when_the_store_is_empty(ray_head):
    assert "synthetic" in submit("jobs/mtl.py")
    [version] = morelli.models(collection="sample", store=ray_head.job_store)
    assert version.recipe == "default"
    assert all(scores.accuracy > scores.majority + 0.3 for scores in version.metrics.values())


@pytest.fixture(scope="module")
def semart(ray_head):
    """semart-small under the default recipe, by a submitted job."""
    submit("--", "jobs/build.py", SHARED / "semart-small", "--name", "semart", "--no-search", "--no-report")
    return ["--collection", "semart", "--store", ray_head.job_store]


@needs_shared
def test_the_default_recipe_learns_real_paintings(semart):
    scores = command("evaluate", "context", "--split", "test", *semart)["metrics"]["type"]
    assert scores["works"] == 150
    assert scores["accuracy"] >= scores["majority"] + 0.20


@needs_shared
def test_the_default_recipe_tells_the_medium_of_real_paintings_and_finds_them_by_words(semart, ray_head, monkeypatch):
    run_without_ray(monkeypatch)  # the features are cached
    assert morelli.evaluate("media", collection="semart", store=ray_head.job_store).metrics["medium"].f1["fresco"] > 0.6
    morelli.build(SHARED / "semart-small/Images", "bare", store=ray_head.job_store)
    found = morelli.search("a vase of flowers", k=5, collection="bare", store=ray_head.job_store).results
    works = Collection.open("semart", ray_head.job_store).works().to_pylist()
    assert len({work["image"] for work in found} & {w["image"] for w in works if w["type"] == "still-life"}) >= 4


def test_serve_answers_as_python_does_through_a_promotion_and_a_killed_replica(museum, painted, ray_head, monkeypatch):
    run_without_ray(monkeypatch)
    morelli.train("mtl", recipe="tiny", epochs=1)
    images = sorted((painted / "images").iterdir())[:6]
    expected = {f"mtl@{number}": morelli.predict(images, model=f"mtl@{number}") for number in (1, 2)}

    def classify():
        """The versions that answered a batch, in which a bad image fails alone."""
        bodies = [b"broken", *(image.read_bytes() for image in images)]
        with ThreadPoolExecutor(len(bodies)) as pool:
            bad, *good = pool.map(lambda body: session.post(f"{url}/v1/classify", data=body), bodies)
        assert [response.status_code for response in (bad, *good)] == [400] + [200] * len(images)
        for at, answer in enumerate(response.json() for response in good):
            for guess, own in zip(
                answer["predictions"]["type"], expected[answer["versions"]["type"]][at].predictions["type"], strict=True
            ):
                assert guess == pytest.approx(own.model_dump(), abs=2e-4)
        return {response.json()["versions"]["type"] for response in good}

    arguments, session = ["--json", "--port", str(free_port()), "--api-key", "sesame"], requests.Session()
    session.headers["Authorization"] = "Bearer sesame"
    with subprocess.Popen(["morelli", "serve", *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            assert [requests.get(url + route).status_code for route in ("/healthz", "/", "/v1/models")] == [
                200,
                200,
                401,
            ]
            assert session.get(f"{url}/v1/works/1979%2F486%2Fimage").json()["id"] == "1979/486/image"
            found = session.get(f"{url}/v1/search?q=dark portrait").json()["results"]
            assert [work["id"] for work in found] == [work["id"] for work in morelli.search("dark portrait").results]
            assert classify() == {"mtl@1"}
            morelli.promote("mtl@2")
            wait_until(lambda: classify() == {"mtl@2"}, 60)
            [replica] = processes_named(ray_head.head, "morelli:Backbone")
            replica.kill()
            assert classify() == {"mtl@2"}
        finally:
            server.send_signal(signal.SIGTERM)
        assert b"GET /v1/models 401" in server.stderr.read()
    assert server.returncode == 0


@needs_shared
def test_the_mistakes_sheet_finds_swapped_labels(semart, ray_head, tmp_path, monkeypatch):
    run_without_ray(monkeypatch)  # the features are cached
    folder, chance = SHARED / "semart-small", random.Random(0)
    rows = [
        row | {"split": split}
        for split in ("train", "val", "test")
        for row in read_rows(folder / f"semart_{split}.csv", encoding="cp1252", delimiter="\t")
    ]
    types, swapped = sorted({row["TYPE"] for row in rows}), chance.sample(rows, len(rows) // 20)
    for row in swapped:
        row["TYPE"] = chance.choice([other for other in types if other != row["TYPE"]])
    where = {"store": ray_head.job_store}
    morelli.build(
        write_rows(tmp_path / "swapped.csv", rows),
        "swapped",
        images=folder,
        medium=False,
        search=False,
        report=False,
        **where,
    )
    mistakes = morelli.review(collection="swapped", **where).sheets[1].columns
    flagged = {
        id.removeprefix("Images/")
        for id, name in zip(mistakes["id"], mistakes["attribute"], strict=True)
        if name == "type"
    }
    planted, any_flag = {row["IMAGE_FILE"] for row in swapped}, {id.removeprefix("Images/") for id in mistakes["id"]}
    print(f"found {len(flagged & planted)} of {len(planted)}; other rows flagged: {len(any_flag - planted)}")
    assert len(flagged & planted) >= 0.7 * len(planted)
    assert len(any_flag - planted) <= 0.1 * (len(rows) - len(planted))
