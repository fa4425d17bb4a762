"""Three nodes with sources and store on S3, and the faults that take minutes: make test-long"""

import json
import os
import shutil
import subprocess
import time

import pytest
import ray
import ray.serve
import requests
import torch

import morelli
from clusters import Nodes, kill_tree, local_s3, processes_named, submit
from helpers import ROOT, wait_until
from morelli.collection.collection import Collection
from morelli.models.promotion import open_version
from morelli.store import s3 as s3_client
from morelli.store.files import Store

pytestmark = [pytest.mark.ray, pytest.mark.long, pytest.mark.skipif(not shutil.which("weed"), reason="no SeaweedFS")]
STORE = "s3://museum/store"


@pytest.fixture(scope="module")
def site(painted, tmp_path_factory):
    with local_s3(tmp_path_factory.mktemp("s3")) as s3, pytest.MonkeyPatch.context() as monkeypatch:
        for name, value in s3.settings.items():
            monkeypatch.setenv(name, value)
        s3_client.client().mkdir("museum")
        s3_client.client().put(str(painted), "museum/art", recursive=True)
        with Nodes(0, MORELLI_STORE=STORE) as nodes:
            for name, value in nodes.addresses.items():
                monkeypatch.setenv(name, value)
            nodes.workers, nodes.s3 = [], s3
            ray.init(log_to_driver=False)
            for _ in range(2):  # one after the other, or both would take the same name for their sockets
                nodes.workers.append(nodes.add(1))
                wait_until(lambda: ray.cluster_resources().get("CPU") == len(nodes.workers), 60)
            job("ingest", "s3://museum/art", "--name", "art")
            yield nodes
            ray.shutdown()


@pytest.fixture(autouse=True)
def _on_s3(store, monkeypatch):
    monkeypatch.setenv("MORELLI_STORE", STORE)


def job(name, *arguments):
    lines = submit("--", f"jobs/{name}.py", *map(str, arguments), "--json").splitlines()
    return json.loads(next(line for line in lines if line.startswith('{"')))


def in_background(*arguments):
    return subprocess.Popen(["morelli", *map(str, arguments), "--json"], stdout=subprocess.PIPE)


def test_from_ingest_to_the_served_winner_through_jobs(site, painted):
    assert job("mtl", "--recipe", "tiny", "--workers", 2)["version"] == 1
    [group] = ray.util.placement_group_table().values()
    assert len(set(group["bundles_to_node_id"].values())) == 2
    swept = job("sweep", "context", "--recipe", "tiny", "--trials", 6)
    job("retrieval", "--recipe", "tiny")
    assert job("index")["works"] == 150
    subprocess.run(
        ["serve", "deploy", "serve/config.yaml", "-a", os.environ["RAY_API_SERVER_ADDRESS"]], cwd=ROOT, check=True
    )
    try:
        wait_until(lambda: ray.serve.status().applications["morelli"].status in ("RUNNING", "DEPLOY_FAILED"), 300)
        answer = requests.post("http://127.0.0.1:8000/v1/classify", (painted / "images/000.jpg").read_bytes()).json()
        assert answer["versions"]["school"] == f"context@{swept['version']}"
        [work] = requests.get("http://127.0.0.1:8000/v1/search?q=000&k=1").json()["results"]
        assert (
            requests.get(f"http://127.0.0.1:8000{work['image']}").content == (painted / "images/000.jpg").read_bytes()
        )
    finally:
        ray.serve.shutdown()
    for file in Store(STORE).sizes():
        assert b"dummydummy" not in file.read()


def test_trials_that_train_the_backbone_are_ddp_runs_that_give_their_workers_back(site, tmp_path):
    (space := tmp_path / "space.yaml").write_text("learning_rate: [1e-7]")  # so all but the first fall behind
    before = len(ray.util.placement_group_table())
    swept = job(
        "sweep",
        "mtl",
        "--recipe",
        "tiny",
        "--trials",
        3,
        "--epochs",
        30,
        "--space",
        space,
        "--train-blocks",
        1,
        "--workers",
        2,
        "--no-promote",
    )
    groups = list(ray.util.placement_group_table().values())
    assert sum(len(group["bundles"]) == 2 for group in groups) >= 3 <= len(groups) - before
    assert {trial["state"] for trial in swept["trials"]} == {"finished", "stopped"}
    assert len({trial["settings"]["backbone_learning_rate"] for trial in swept["trials"]}) == 3


def test_training_rides_out_an_outage_of_s3_and_ends_where_an_unbroken_run_does(site):
    settings = ["train", "mtl", "--recipe", "tiny", "--epochs", 40, "--patience", 40]
    with in_background(*settings) as training:
        wait_until(lambda: any(run.state == "running" and run.epochs for run in morelli.runs()), 300)
        site.s3.stop()
        time.sleep(30)
        assert training.poll() is None
        site.s3.start()
        broken = json.load(training.stdout)["version"]
    with in_background(*settings) as training:
        versions = broken, json.load(training.stdout)["version"]
    torch.testing.assert_close(
        *(open_version(Collection.open(), f"mtl@{n}").weights() for n in versions), atol=0, rtol=0
    )


def test_embedding_goes_on_when_its_node_is_killed(site):
    before = set((Store(STORE) / "features").names())
    with in_background("train", "baseline", "--attribute", "type", "--epochs", 1) as training:
        wait_until(lambda: set((Store(STORE) / "features").names()) - before, 600)
        victim = next(node for node in site.workers if processes_named(node, "_Embedder"))
        kill_tree(victim.pid)
        [cache] = set((Store(STORE) / "features").names()) - before
        assert len((Store(STORE) / "features" / cache).names()) < 3
        assert json.load(training.stdout)["metrics"]["type"]["accuracy"] > 0.6


def test_a_disk_that_is_really_full_ends_a_run_with_one_message_and_the_run_resumes(site, painted, tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", tmp_path]).returncode:
        pytest.skip("a small file system cannot be mounted")
    try:
        morelli.ingest(painted, "art", store=tmp_path)
        command = ["morelli", "train", "mtl", "--recipe", "tiny", "--hidden", "8192", "--store", tmp_path]
        full = subprocess.run(command, capture_output=True, text=True)
        assert (full.returncode, "Traceback" in full.stderr) == (2, False), full.stderr
        assert "No space left" in full.stderr.splitlines()[-1]
        assert morelli.models(store=tmp_path) == []
        subprocess.run(["mount", "-o", "remount,size=99m", tmp_path], check=True)
        subprocess.run(command, check=True)
        assert [run.state for run in morelli.runs(store=tmp_path)] == ["finished"]
    finally:
        subprocess.run(["umount", "--lazy", tmp_path])
