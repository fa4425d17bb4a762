"""A full disk and a killed command, at chosen writes. Those that need a cluster are with the other tests on Ray."""

import errno
import itertools
import os
import signal
import subprocess
import sys

import pytest

import morelli
from morelli.collection.collection import Collection, collection_names
from morelli.models.promotion import Serving, all_versions
from morelli.search.searcher import Searcher
from morelli.search.stored import StoredIndex
from morelli.store.files import Store


def assert_all_that_is_published_opens():
    for name in collection_names(Store.at()):
        collection = Collection.open(name)
        assert len(collection.images.read(list(collection.images.shard_of))) == collection.manifest.works
        versions = {version.reference: version.load_head() for version in all_versions(collection)}
        assert set(Serving.of(collection).answers.values()) <= versions.keys()
        for index in StoredIndex.all(collection):
            Searcher(index).loaded()


def killed_at(write, call):
    """Run a call in a process that gets SIGKILL in the middle of its nth write to the store."""
    script = f"""
import itertools, os, morelli
writes = itertools.count(1)
os.fsync = lambda _: next(writes) == {write} and os.kill(os.getpid(), 9)
morelli.{call}
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL


def test_a_build_on_a_disk_that_keeps_filling_loses_nothing_and_ends(painted, store, monkeypatch):
    for attempt in itertools.count():
        writes = itertools.count()

        def fill(_, room=3 + 2 * attempt, writes=writes):
            if next(writes) >= room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        monkeypatch.setattr(os, "fsync", fill)
        try:
            built = morelli.build(painted, "art", recipe="tiny", model="mtl", epochs=1, report=False)
            break
        except OSError as error:
            message = str(error)
        assert "No space left" in message
        assert str(store) in message
        assert_all_that_is_published_opens()
    assert attempt > 4
    assert len(morelli.models()) == 2
    assert morelli.search("portrait").retrieval == built.served["search"]


def test_a_killed_ingest_publishes_nothing_and_goes_on_from_its_shards(painted, store):
    killed_at(5, f"ingest({str(painted)!r}, 'art')")
    kept = {file: file.stat().st_mtime_ns for file in store.glob("collections/art/images/*.parquet")}
    assert kept
    assert collection_names(Store.at()) == []
    assert morelli.ingest(painted, "art").works == 150
    assert kept == {file: file.stat().st_mtime_ns for file in kept}
    assert_all_that_is_published_opens()
    assert "half-written files" in [item.what for item in morelli.clean(yes=True).items]


@pytest.mark.usefixtures("built")
def test_a_killed_promotion_leaves_what_was_served_and_holds_no_lock():
    morelli.train("mtl", recipe="tiny", epochs=1)
    killed_at(2, "promote('mtl@2')")
    assert Serving.of(Collection.open()).answers["type"] == "mtl@1"
    assert morelli.promote("mtl@2").answers["type"] == "mtl@2"
