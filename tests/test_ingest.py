import itertools
import shutil
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import morelli
from helpers import encoded, picture, read_rows, save_pictures, snapshot, write_rows
from morelli import cluster
from morelli.collection import copies
from morelli.collection.collection import Collection, column
from morelli.collection.splits import Candidate, assign_splits


def splits(name=None):
    works = Collection.open(name).works()
    return dict(zip(column(works, "id"), column(works, "split"), strict=True))


def test_a_work_keeps_its_id_its_row_and_its_original(source):
    morelli.ingest(source, "art")
    work = Collection.open().works().to_pylist()[7]
    assert (work["id"], work["_row"], work["image"]) == ("images/007.jpg", 9, str(source / "images/007.jpg"))
    assert Collection.open().images.read([work["_key"]]) == [(source / "images/007.jpg").read_bytes()]


def test_a_second_run_changes_nothing_and_opens_no_image(source, store, monkeypatch):
    (source / "images/003.jpg").write_bytes(b"broken")
    first = morelli.ingest(source, "art")
    before = snapshot(store)
    monkeypatch.delattr(cluster, "spread")
    second = morelli.ingest(source, "art")
    assert snapshot(store) == before
    assert (second.added, second.updated, second.withdrawn, second.rejected) == (0, 0, 0, first.rejected)


def test_a_zip_gives_the_same_collection_as_its_folder(source, tmp_path):
    morelli.ingest(source, "folder")
    morelli.ingest(shutil.make_archive(tmp_path / "art", "zip", source), "zip")
    columns = ["id", "author", "split", "_key"]
    assert Collection.open("zip").views.select(columns) == Collection.open("folder").views.select(columns)


def test_one_bad_file_among_a_hundred_costs_only_itself(tmp_path):
    save_pictures(tmp_path / "scans", [f"{number}.jpg" for number in range(100)])
    bad = tmp_path / "scans/42.jpg"
    bad.write_bytes(bad.read_bytes()[:900])
    result = morelli.ingest(tmp_path / "scans", "scans")
    [rejected] = result.rejected
    assert (result.works, rejected.image, "truncated" in rejected.reason) == (99, str(bad), True)
    bad.write_bytes(encoded(picture(42)))
    assert morelli.ingest(tmp_path / "scans", "scans").added == 1


def test_a_source_without_one_usable_image_leaves_the_collection_as_it_was(source, tmp_path):
    morelli.ingest(source, "art")
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad/a.jpg").write_bytes(b"no")
    with pytest.raises(morelli.MorelliError, match="No image could be used"):
        morelli.ingest(tmp_path / "bad", "art")
    assert len(splits()) == 150


def test_building_again_adds_updates_and_withdraws_and_embeds_only_what_is_new(source):
    morelli.build(source, "art", recipe="tiny", model="mtl", report=False)
    before, rows = splits(), read_rows(source / "catalog.csv")
    save_pictures(source, [f"new{number}.jpg" for number in range(20)])
    (source / rows[1]["image"]).write_bytes(encoded(picture(99)))
    rows[2]["title"] = "Corrected"
    write_rows(source / "catalog.csv", [*({"image": f"new{number}.jpg"} for number in range(20)), *rows[:0:-1]])
    result = morelli.build(source, "art", recipe="tiny", model="mtl", report=False)
    assert (result.added, result.updated, result.withdrawn, result.embedded) == (20, 2, 1, 21)
    assert all(splits()[id] == split for id, split in before.items() if id != rows[0]["image"])


def test_a_renamed_or_returning_work_keeps_its_split(source):
    morelli.ingest(source, "art")
    before, rows = splits(), read_rows(source / "catalog.csv")
    morelli.ingest(write_rows(source / "catalog.csv", rows[:20]), "art")
    morelli.ingest(write_rows(source / "catalog.csv", [row | {"id": f"new {row['image']}"} for row in rows]), "art")
    assert {id.removeprefix("new "): split for id, split in splits().items()} == before


def test_copies_of_a_picture_share_a_split(tmp_path):
    (tmp_path / "scans").mkdir()
    for seed in range(40):
        noisy = np.asarray(picture(seed, (600, 400))) + np.random.default_rng(seed).integers(
            0, 20, (25, 25, 1), np.uint8
        ).repeat(16, 0).repeat(24, 1)
        image = Image.fromarray(noisy)
        (tmp_path / f"scans/{seed}-large.png").write_bytes(encoded(image, "PNG", compress_level=1))
        (tmp_path / f"scans/{seed}-small.jpg").write_bytes(encoded(image.resize((300, 200)), quality=80))
    morelli.ingest(tmp_path / "scans", "scans")
    dealt = splits()
    assert all(dealt[f"{seed}-large.png"] == dealt[f"{seed}-small.jpg"] for seed in range(40))
    assert set(dealt.values()) == {"train", "val", "test"}


@given(st.lists(st.sets(st.integers(0, 63), max_size=4), max_size=12), st.integers(0, 2**64 - 1))
def test_close_hashes_are_grouped_as_comparing_all_pairs_would(flips, base):
    values = [base ^ sum(1 << bit for bit in bits) for bits in flips]
    close = [
        (a, b) for a, b in itertools.combinations(range(len(values)), 2) if (values[a] ^ values[b]).bit_count() <= 4
    ]
    found = copies.copy_pairs(np.array(values, dtype=np.uint64).view(np.int64))
    assert copies.groups(len(values), found) == copies.groups(len(values), close)


def candidates(labels, given=None, before=None):
    return [
        Candidate(f"work {at}", at, (label,), given[at] if given else None, (before or {}).get(at))
        for at, label in enumerate(labels)
    ]


@given(st.lists(st.integers(10, 60), min_size=1, max_size=5))
def test_each_class_is_dealt_near_its_shares(sizes):
    labels = [label for label, size in enumerate(sizes) for _ in range(size)]
    dealt = Counter(zip(labels, assign_splits(candidates(labels)), strict=True))
    for label, size in enumerate(sizes):
        assert all(abs(dealt[label, split] - size / 10) <= 1.5 for split in ("val", "test"))


def test_the_order_of_the_rows_does_not_matter():
    works = candidates([at % 7 for at in range(200)])
    assert assign_splits(works[::-1]) == assign_splits(works)[::-1]


def test_a_catalogs_benchmark_gets_no_further_works():
    given = ["train"] * 10 + ["val", "test"] + [None] * 50
    assert assign_splits(candidates([0] * 62, given)) == given[:12] + ["train"] * 50


def test_a_catalog_without_validation_works_gives_up_some_training_works_once():
    given = ["train"] * 90 + ["test"] * 10
    dealt = assign_splits(candidates([0] * 100, given))
    assert Counter(dealt) == {"train": 80, "val": 10, "test": 10}
    assert dealt[90:] == given[90:]
    assert assign_splits(candidates([0] * 100, given, dict(enumerate(dealt)))) == dealt
