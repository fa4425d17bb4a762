import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import morelli
from conftest import run_without_ray
from helpers import command, read_rows, save_pictures, snapshot, write_rows
from morelli import MorelliError
from morelli.search import vectors
from morelli.search.keywords import Entry, Keywords
from morelli.search.vectors import Approximate, best, load_vectors
from morelli.store.files import Store


@pytest.fixture(scope="module")
def _museum_once(painted, small_siglip, tmp_path_factory):
    folder, root = shutil.copytree(painted, tmp_path_factory.mktemp("museum") / "art"), tmp_path_factory.mktemp("store")
    rows = [
        row | {"id": f"1979.{at}", "date": f"c. {1600 + 2 * at}", "Donor": "Rothschild", "Gallery": f"Wing{at % 2}"}
        for at, row in enumerate(read_rows(folder / "catalog.csv"))
    ]
    rows[1] |= {"title": "Frühstück im Atelier", "author": "SØRENSEN, Łucja"}
    rows[2] |= {"id": "1979.1.2", "title": "Утро в лесу", "description": "Painted at Kitnas."}
    rows[3] |= {"image": f"{rows[3]['image']}|{rows.pop()['image']}", "date": "", "timeframe": ""}
    with pytest.MonkeyPatch.context() as monkeypatch:
        run_without_ray(monkeypatch)
        options = {"recipe": "tiny", "backbone": small_siglip, "publish": "Gallery", "report": False}
        morelli.build(write_rows(folder / "catalog.csv", rows), "art", store=root, model="mtl", **options)
    return folder, root


@pytest.fixture
def museum(_museum_once, store):
    shutil.copytree(_museum_once[1], store)
    return _museum_once[0]


def ids(*arguments, **options):
    return [work["id"] for work in morelli.search(*arguments, **options).results]


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("Frühstück im Atelier", "1979.1"),
        ("FRUHSTUCK", "1979.1"),
        ("lucja sorensen", "1979.1"),
        ("1979.1", "1979.1"),
        ("1979-1-2", "1979.1.2"),
        ("утро", "1979.1.2"),
        ("007.jpg", "1979.7"),
        ('"Atelier" (Frühstück*)', "1979.1"),
    ],
)
def test_a_title_a_name_or_a_number_finds_its_work(museum, query, first):
    assert ids(query)[0] == first


@pytest.mark.parametrize(
    ("query", "expected"),
    [("北斎", [0]), ("神奈川", [0]), ("船", []), ("NG 1234", [1]), ("okeeffe", [1]), ("Keeffe", [1]), ("jpg", [])],
)
def test_names_are_found_as_people_type_them(query, expected):
    keywords = Keywords()
    keywords.add(
        enumerate([Entry(("a.jpg",), "神奈川沖浪裏", "葛飾北斎", ""), Entry(("NG1234",), "川", "Georgia O’Keeffe", "")])
    )
    assert keywords.match(query).name.tolist() == expected


def test_a_rare_word_in_a_description_lifts_its_work(museum):
    assert ids("Kitnas", k=149).index("1979.1.2") < min(40, ids("Kitnas", k=149, keywords=False).index("1979.1.2"))


@given(
    st.text()
    | st.lists(st.sampled_from(['"', "AND", "NEAR(", "*", "-", "name:", "{", "'", "^", "sun", "\0"])).map(" ".join)
)
def test_nothing_in_a_query_is_an_operator(query):
    keywords = Keywords()
    keywords.add([(0, Entry(("a",), "sun", "", "")), (1, Entry(("b",), query, "", ""))])
    found = keywords.match(query)
    assert set(found.whole) <= set(found.name) <= set(found.record)
    assert 1 in found.whole or not len(found.record)


@pytest.mark.parametrize("query", ["?!", "山水画", "🙂", "sun OR NOT", "'; DROP TABLE entries; --", "word " * 3000])
def test_odd_queries_get_k_answers(museum, query):
    assert len(ids(query, k=5)) == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": " \n"}, "empty"),
        ({}, "Give one query"),
        ({"text": "a", "like": "1979.1"}, "Give one query"),
        ({"text": "a" * 20_001}, "the limit is 20,000"),
        ({"text": "a", "k": 0}, "k must be"),
        ({"text": "a", "where": {"donor": "Rothschild"}}, "published fields are"),
        ({"text": "a", "since": 1900, "until": 1800}, "1900 is after 1800"),
        ({"like": "nothing"}, "no work with the id"),
        ({"image": __file__}, "not a JPEG"),
        ({"text": "a", "texts": True}, "--image"),
    ],
)
def test_a_mistaken_query_gets_a_clear_message(museum, options, message):
    with pytest.raises(MorelliError, match=message):
        morelli.search(**options)


def test_filters_apply_before_the_top_k_is_cut(museum):
    everything = morelli.search("a portrait", k=10**9).results
    assert len(everything) == len({work["id"] for work in everything}) == 149
    wanted = [
        w["id"]
        for w in everything
        if w["school"] != "Northern" and w["gallery"] == "Wing1" and "c. 17" in w.get("date", "")
    ]
    found = morelli.search(
        "a portrait", k=5, where={"School": ["southern", "WOODLAND"], "gallery": "wing1"}, since=1700, until=1799
    )
    assert [work["id"] for work in found.results] == wanted[:5]
    assert found.notes == ["1 works have no date that could be read, and are left out."]
    nothing = morelli.search("a portrait", where={"author": "Stipple"})
    assert (nothing.results, nothing.notes) == ([], ["No work has the author 'Stipple'. Close to it: Ada Stipple."])


def test_by_image_by_work_and_from_an_image_to_texts(museum):
    second_view = morelli.search(image=museum / "images/149.jpg").results[0]
    assert (second_view["id"], second_view["image"]) == ("1979.3", str(museum / "images/149.jpg"))
    assert ids(like="1979.8", k=4) == ids(image=museum / "images/008.jpg", k=5)[1:]
    own, *_ = morelli.search("1979.8").results
    assert {work["school"] for work in morelli.search(image=own["image"], texts=True, k=5).results} == {own["school"]}


def test_the_command_answers_as_python_does(museum):
    assert command("search", "a", "portrait", "-k", 3, "--where", "school=Northern") == (
        morelli.search("a portrait", k=3, where={"school": "Northern"}).model_dump()
    )


@pytest.mark.parametrize("most_for_exact", [50_000, 100])
def test_an_update_computes_only_what_is_new_and_nothing_stale_is_ever_found(
    museum, tmp_path, store, monkeypatch, most_for_exact
):
    monkeypatch.setattr(vectors, "MOST_FOR_EXACT", most_for_exact)
    monkeypatch.setattr(vectors, "MOST_TO_SCORE", 10)
    morelli.train("retrieval", recipe="tiny", backbone=morelli.models()[0].backbone, epochs=1)
    assert morelli.index("retrieval").added["images"] == 150
    assert bool(list(store.glob("*/art/indexes/2/images/*.faiss"))) == (most_for_exact == 100)
    before = snapshot(store)
    assert (morelli.index().added["images"], snapshot(store)) == (0, before)
    folder = shutil.copytree(museum, tmp_path / "art")
    rows = read_rows(folder / "catalog.csv")
    save_pictures(folder, ["new.jpg"])
    rows[1]["title"] = "Luncheon"
    morelli.ingest(
        write_rows(folder / "catalog.csv", [{"id": "new", "image": "new.jpg"}, *rows[1:]]), "art", publish="Gallery"
    )
    for note in (["2 works are new or changed since the last `morelli index`."], []):
        found = morelli.search("Frühstück", k=500)
        assert (found.notes, found.results[0]["score"] < 1) == (note, True)
        assert "1979.0" not in [work["id"] for work in found.results]
        assert ids(image=folder / "images/020.jpg")[0] == "1979.20"
        assert morelli.index().added == dict(
            zip(["images", "texts", "keywords"], [1, 1, 2] if note else [0, 0, 0], strict=True)
        )
    assert (ids("Luncheon")[0], ids(image=folder / "new.jpg")[0]) == ("1979.1", "new")


def test_a_private_column_is_neither_shown_nor_matched_even_before_the_next_index(museum):
    assert morelli.search("Wing1").results == morelli.search("Wing1", where={"gallery": "Wing1"}).results
    assert morelli.search("Rothschild") == morelli.search("Rothschild", keywords=False)
    morelli.ingest(museum / "catalog.csv", "art", publish="")
    assert morelli.search("Wing1") == morelli.search("Wing1", keywords=False)
    assert "Wing" not in str(morelli.search("a portrait").results)


def test_build_makes_a_bare_folder_searchable(painted, small_siglip):
    built = morelli.build(painted / "images", "bare", recipe="tiny", backbone=small_siglip)
    assert (built.served, built.report) == ({"search": "retrieval@1"}, None)
    assert len(ids("a dark landscape")) == 10
    assert ids(image=painted / "images/005.jpg")[0] == "005.jpg"
    with pytest.raises(MorelliError, match="no titles or descriptions"):
        morelli.search(image=painted / "images/005.jpg", texts=True)


def test_without_a_text_tower_words_still_match_keywords(painted):
    morelli.build(painted / "images", "bare", recipe="tiny")
    found = morelli.search("005")
    assert [work["id"] for work in found.results] == ["005.jpg"]
    assert "only keywords" in found.notes[0]


def test_the_approximate_index_finds_the_exact_neighbours_under_any_filter(tmp_path, monkeypatch):
    monkeypatch.setattr(vectors, "MOST_TO_SCORE", 500)
    chance = np.random.default_rng(0)
    cluster = chance.integers(40, size=20_020)
    points = (chance.normal(size=(40, 30))[cluster] + chance.normal(0, 0.7, (20_020, 30))).astype(np.float32)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    index = Approximate.trained(points[20:5000], 20_000)
    index.add(points[20:])
    index.save(Store.at(tmp_path))
    index = load_vectors(Store.at(tmp_path))
    for allowed in (cluster[20:] >= 0, chance.random(20_000) < 0.2, chance.random(20_000) < 0.01, cluster[20:] < 2):
        rows = np.flatnonzero(allowed)
        pairs = [
            (best(rows, points[20:][rows] @ q, 10)[0], best(*index.candidates(q, 10, allowed), 10)[0])
            for q in points[:20]
        ]
        assert np.mean([np.isin(*pair) for pair in pairs]) >= 0.95
        assert all(allowed[found].all() for _, found in pairs)
        np.testing.assert_allclose(index.scores(points[0], rows), index.take(rows) @ points[0], atol=1e-5)
