import json
import os
import shutil
import subprocess
import sys

import pytest

import morelli
from helpers import ROOT
from morelli.collection.collection import Collection
from morelli.models.versions import Version
from morelli.store.files import Store


def test_a_failed_write_leaves_the_old_file_whole(store, monkeypatch):
    file = Store.at() / "file"
    file.write(b"old")

    def full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        file.write(b"new")
    assert (file.read(), os.listdir(store)) == (b"old", ["file"])


def test_runs_at_once_take_different_versions(built):
    script = """
from morelli.collection.collection import Collection
from morelli.models.versions import Version
first = Version.open(Collection.open(), "mtl@1")
input("ready\\n")
print(*(Version.publish(first.collection, first.manifest, {}).number for _ in range(30)))
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    runs = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(3)]
    assert [run.stdout.readline() for run in runs] == [b"ready\n"] * 3
    for run in runs:
        run.stdin.write(b"\n")
    assert sorted(int(number) for run in runs for number in run.communicate()[0].split()) == list(range(2, 92))


def test_a_version_without_its_manifest_is_not_seen(built):
    (Collection.open().folder / "models/mtl/2/claim").claim()
    assert Version.open(Collection.open(), "mtl").number == 1


def test_a_newer_format_is_refused(built):
    file = built / "collections/sample/manifest.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99, "novelty": 1}))
    with pytest.raises(morelli.MorelliError, match="Upgrade Morelli"):
        Collection.open()


@pytest.mark.parametrize("name", ["../out", "a/b", "", ".hidden"])
def test_a_collections_name_cannot_leave_the_store(source, name):
    with pytest.raises(morelli.MorelliError, match="cannot name a collection"):
        morelli.ingest(source, name)


def test_a_store_of_format_1_opens_whole(tmp_path):
    shutil.unpack_archive(ROOT / "tests/stores/format-1.zip", tmp_path)
    expected, picture = json.loads((tmp_path / "expected.json").read_text()), tmp_path / "picture.jpg"
    [answer] = morelli.predict(picture)
    assert answer.predictions.keys() == expected["predictions"].keys()
    for name, guess in expected["predictions"].items():
        probabilities = {each.label: each.probability for each in answer.predictions[name]}
        assert probabilities[guess["label"]] == pytest.approx(guess["probability"], abs=0.05)
    assert [work["id"] for work in morelli.search("a portrait by Ada", k=3).results] == expected["found"]
    assert morelli.search(image=picture, k=1).results[0]["id"] == "images/007.jpg"
    for version in morelli.models():
        assert morelli.evaluate(version.model, split="val").metrics.keys() == version.metrics.keys()
    assert [(run.kind, run.state) for run in morelli.runs()] == [("run", "finished")] * 3 + [("sweep", "finished")]
    assert morelli.rollback("mtl").classifiers["type"] == "context@1"
    assert len(Collection.open().table("catalog")) == 100
    assert morelli.clean().items == []
