import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import morelli
from helpers import read_rows, snapshot, write_rows
from morelli import MorelliError, cluster
from morelli.capacity import Capacity, Node
from morelli.collection.collection import Collection
from morelli.models.promotion import Serving
from morelli.models.recipes import tiny
from morelli.store import leases
from morelli.store.files import Store
from morelli.training import distributed
from morelli.training.placement import place
from morelli.training.train import new_run

TINY = {"recipe": "tiny", "epochs": 1}


def served():
    return Serving.of(Collection.open()).answers


def interrupt_training(monkeypatch, error=KeyboardInterrupt, **settings):
    fit = distributed.fit

    def interrupted(*arguments):
        fit(*arguments)
        raise error

    with monkeypatch.context() as patch, pytest.raises(error):  # noqa: PT012
        patch.setattr(distributed, "fit", interrupted)
        morelli.train("mtl", **TINY, **settings)


def test_rollback_walks_back_through_what_was_served(built):
    first = served()
    morelli.train("mtl", **TINY)
    morelli.train("baseline", attributes="school", **TINY)
    second = morelli.promote("mtl@2").answers
    assert morelli.promote("baseline").answers == second | {"school": "baseline@1"}
    assert morelli.rollback("baseline").answers == second
    assert morelli.rollback("mtl").answers == first
    for model, message in {"mtl": "Nothing was served before mtl@1", "kgm": "no promotion to undo"}.items():
        with pytest.raises(MorelliError, match=message):
            morelli.rollback(model)


def test_build_does_not_undo_a_rollback(built, painted):
    again = {"model": "mtl", "search": False, "report": False, **TINY}
    assert morelli.build(painted, "sample", **again).served["type"] == "mtl@2"
    morelli.rollback("mtl")
    assert morelli.build(painted, "sample", **again).served["type"] == "mtl@1"


def test_a_retrieval_model_comes_back_with_its_index(described):
    before = morelli.search("a dark portrait")
    morelli.promote(f"retrieval@{morelli.train('retrieval', **TINY).version}")
    assert morelli.search("a dark portrait").retrieval == "retrieval@2"
    morelli.rollback("retrieval")
    assert morelli.search("a dark portrait") == before


def test_promotions_at_once_lose_nothing(built):
    attributes = ["type", "school", "timeframe", "author"]
    references = [f"baseline@{morelli.train('baseline', attributes=name, **TINY).version}" for name in attributes]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(morelli.promote, references))
    assert served() == dict(zip(attributes, references, strict=True))


def test_updates_at_once_lose_nothing():
    file = Store.at() / "count"
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: file.update(lambda old: b"%d" % (int(old or 0) + 1)), range(40)))
    assert file.read() == b"40"


def test_runs_have_their_state_and_curves(built, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    interrupt_training(monkeypatch)
    interrupt_training(monkeypatch, MemoryError, seed=1)
    with new_run(Collection.open(), "mtl", "tiny", tiny()).attempt(None):
        runs = morelli.runs()
    assert [(run.state, run.version) for run in runs] == [
        ("finished", "mtl@1"),
        ("interrupted", None),
        ("failed", None),
        ("running", None),
    ]
    swept = morelli.sweep("mtl", trials=1, recipe="tiny", epochs=3)
    curve = EventAccumulator(f"{morelli.runs()[-1].folder}/trials/1/curves").Reload().Scalars("score")
    assert [point.step for point in curve] == [1, 2, 3]
    assert max(point.value for point in curve) == pytest.approx(swept.best.score)


def test_the_same_run_twice_at_once_has_two_folders(built):
    first, second = (new_run(Collection.open(), "mtl", "tiny", tiny()) for _ in range(2))
    with first.attempt(None) as one, second.attempt(None) as other:
        assert one != other


@pytest.mark.parametrize("is_renewed", [True, False])
def test_another_machines_lease_holds_only_while_it_is_renewed(monkeypatch, is_renewed):
    monkeypatch.setattr(leases, "SECONDS_BETWEEN_RENEWALS", 0.05)
    store = Store.at()
    with leases.alone(store, "art", "task"):
        [(file, lease)] = leases.leases(store).items()
    foreign = lease.model_copy(update={"host": f"not-{socket.gethostname()}"})
    foreign.save(file)
    if is_renewed:
        monkeypatch.setattr(leases, "say", lambda _: foreign.model_copy(update={"renewed": time.time()}).save(file))
    with leases.alone(store, "art", "task") as is_free:
        assert is_free != is_renewed


def test_clean_shows_first_and_keeps_what_is_served_or_one_rollback_away(described, painted):
    for _ in range(3):
        morelli.promote(f"mtl@{morelli.train('mtl', **TINY).version}")
    morelli.train("mtl", taps=1, **TINY)
    (described / "collections/art/notes.txt").write_text("mine")
    answers = morelli.predict(painted / "images/001.jpg"), morelli.search(image=painted / "images/001.jpg", texts=True)
    before = snapshot(described)
    assert morelli.clean().items == []
    listed = morelli.clean(versions=True)
    assert snapshot(described) == before
    assert morelli.clean(versions=True, yes=True).bytes == listed.bytes > 0
    # The retrieval model leans on mtl@1.
    assert [f"{m.model}@{m.version}" for m in morelli.models()] == ["mtl@1", "retrieval@1", "mtl@3", "mtl@4"]
    assert (len(list((described / "features").iterdir())), (described / "collections/art/notes.txt").exists()) == (
        1,
        True,
    )
    assert (
        morelli.predict(painted / "images/001.jpg"),
        morelli.search(image=painted / "images/001.jpg", texts=True),
    ) == answers
    assert morelli.rollback("mtl").answers["type"] == "mtl@3"
    assert morelli.train("mtl", taps=1, **TINY).version == 6  # and not the 5 that was removed


def test_clean_frees_withdrawn_images_and_leaves_the_collection_whole(source):
    morelli.ingest(source, "art")
    morelli.ingest(write_rows(source / "catalog.csv", read_rows(source / "catalog.csv")[:30]), "art")
    assert {item.what.split()[0] for item in morelli.clean(yes=True).items} == {"images", "tables"}
    collection = Collection.open()
    assert len(collection.images.read(list(collection.images.shard_of))) == 30


def test_clean_leaves_running_jobs_alone_and_unfinished_work_unless_told(built, monkeypatch):
    interrupt_training(monkeypatch, taps=1)
    assert morelli.clean(yes=True).items == []
    with leases.working(Store.at(), "sample", "train"):
        cleaned = morelli.clean(yes=True, unfinished=True, versions=True)
    assert (cleaned.items, len(cleaned.notes)) == ([], 2)
    assert len(morelli.clean(yes=True, unfinished=True).items) == 3  # the run, its backbone and its features
    assert [run.state for run in morelli.runs()] == ["finished"]


def test_more_than_an_autoscaler_can_ever_start_is_refused(monkeypatch):
    head, gpu = Node(8), Node(8, 1)
    monkeypatch.setattr(cluster, "capacity", lambda device: Capacity([head], [head, *[gpu] * 4]))
    assert (place(None, "auto", 28).gpu, place(4, "auto", 28).threads) == (True, 8)
    with pytest.raises(MorelliError, match="more than the cluster's 4 GPUs"):
        place(5, "auto", 28)


def test_credentials_in_a_uri_are_refused_and_not_repeated():
    with pytest.raises(MorelliError, match="cannot hold credentials") as refusal:
        Store.at("s3://name:hunter2@bucket/store")
    assert "hunter2" not in str(refusal.value)
