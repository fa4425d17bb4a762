"""Through real Ray, on one shared cluster."""

import json
import random
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import requests
import torch

import morelli
from conftest import run_without_ray
from helpers import ROOT, SHARED, command, free_port, needs_shared, read_rows, wait_until, write_rows
from morelli.collection.collection import Collection
from morelli.models.promotion import all_versions

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("ray_head")]


def weights(version):
    opened = all_versions(Collection.open())[version - 1]
    trained = opened.load_head().state_dict() | opened.backbone.load().state_dict()
    return {name: value for name, value in trained.items() if not name.startswith("evidence.")}  # fitted afterwards


def history(store, version):
    run = all_versions(Collection.open())[version - 1].manifest.run
    return json.loads(next(store.glob(f"collections/*/runs/{run}/history.json")).read_text())


def submit(*arguments):
    done = subprocess.run(["ray", "job", "submit", *arguments], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "settings",
    [{"model": "context"}, {"model": "mtl", "train_blocks": -1, "optimizer": "sgd"}, {"model": "retrieval"}],
    ids=["features", "images", "pairs"],
)
def test_two_workers_reach_the_weights_of_one_with_uneven_missing_labels(source, store, settings):
    rows = read_rows(source / "catalog.csv")
    for at, row in enumerate(rows):
        row["split"] = "train" if at < 131 else "val"  # both odd
        row["author"] = "" if at < 70 else row["author"]  # the first worker has no author at all
    morelli.ingest(write_rows(source / "catalog.csv", rows), "art")
    for workers in (1, 2):
        morelli.train(recipe="tiny", workers=workers, epochs=2, min_steps=8, mixed_precision=False, **settings)
    torch.testing.assert_close(weights(2), weights(1), atol=2e-3, rtol=1e-2)
    for one, two in zip(history(store, 1), history(store, 2), strict=True):
        assert two.pop("validation_parts") == pytest.approx(one.pop("validation_parts"))
        assert two == pytest.approx(one, rel=1e-3)
        assert two["validation_works"] == 19


def test_a_killed_run_resumes_and_ends_where_an_unbroken_one_does(built):
    settings = {"model": "mtl", "recipe": "tiny", "epochs": 12, "patience": 12}
    script = (
        "import morelli; from morelli.training import distributed; distributed.SECONDS_BETWEEN_CHECKPOINTS = 0;"
        f"morelli.train(**{settings})"
    )
    with subprocess.Popen(["python", "-c", script]) as driver:
        wait_until(lambda: any(len(json.loads(f.read_text())) > 3 for f in built.glob("*/*/runs/*/history.json")), 180)
        driver.kill()
    assert len(morelli.models()) == 1
    [checkpoints] = built.glob("*/*/runs/*/checkpoints")
    marked = []
    for file in checkpoints.glob("*/state.pt"):  # a mark in the history shows that the run was not begun again
        with suppress(RuntimeError, EOFError, OSError):  # the one that was being written
            state = torch.load(file)
            state["history"][0]["loss"] = 123.0
            torch.save(state, file)
            marked.append(file)
    assert marked
    resumed, unbroken = (morelli.train(**settings).version for _ in range(2))
    assert history(built, resumed)[0]["loss"] == 123 != history(built, unbroken)[0]["loss"]
    torch.testing.assert_close(weights(resumed), weights(unbroken), atol=0, rtol=0)


def test_the_literal_job_trains_on_the_sample_when_the_store_is_empty(ray_head):
    assert "synthetic" in submit("jobs/mtl.py")
    [version] = morelli.models(collection="sample", store=ray_head)
    assert version.recipe == "default"
    assert all(scores.accuracy > scores.majority + 0.3 for scores in version.metrics.values())


@pytest.fixture(scope="module")
def semart(ray_head):
    """semart-small under the default recipe, by a submitted job."""
    submit("--", "jobs/build.py", SHARED / "semart-small", "--name", "semart", "--no-search")
    return ["--collection", "semart", "--store", ray_head]


@needs_shared
def test_the_default_recipe_learns_real_paintings(semart):
    scores = command("evaluate", "context", "--split", "test", *semart)["metrics"]["type"]
    assert scores["works"] == 150
    assert scores["accuracy"] >= scores["majority"] + 0.20


@needs_shared
def test_the_default_recipe_tells_the_medium_of_real_paintings_and_finds_them_by_words(semart, ray_head, monkeypatch):
    run_without_ray(monkeypatch)  # the features are cached
    assert morelli.evaluate("media", collection="semart", store=ray_head).metrics["medium"].f1["fresco"] > 0.6
    morelli.build(SHARED / "semart-small/Images", "bare", store=ray_head)
    found = morelli.search("a vase of flowers", k=5, collection="bare", store=ray_head).results
    works = Collection.open("semart", ray_head).works().to_pylist()
    assert len({work["image"] for work in found} & {w["image"] for w in works if w["type"] == "still-life"}) >= 4


@needs_shared
def test_serve_answers_as_the_command_does_and_a_bad_image_fails_alone(semart):
    images, port = sorted((SHARED / "semart-small/Images").iterdir())[:6], free_port()
    expected = [answer["predictions"] for answer in command("predict", *images, *semart)]
    with subprocess.Popen(
        ["morelli", "serve", "--json", "--port", str(port), *semart], stdout=subprocess.PIPE
    ) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            assert requests.get(f"{url}/healthz").json()["status"] == "ok"
            bodies = [b"broken", *(image.read_bytes() for image in images)]
            with ThreadPoolExecutor(len(bodies)) as pool:
                bad, *good = pool.map(lambda body: requests.post(f"{url}/v1/classify", data=body), bodies)
        finally:
            server.send_signal(signal.SIGINT)
    assert (bad.status_code, server.returncode) == (400, 0)
    for response, predictions in zip(good, expected, strict=True):
        for name, [best, *_] in response.json()["predictions"].items():
            assert best["probability"] == pytest.approx(predictions[name][0]["probability"], abs=0.02)
    assert any(re.fullmatch(r"none of the \d+ known authors", guess["label"]) for guess in expected[0]["author"])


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
    where = {"store": ray_head}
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
