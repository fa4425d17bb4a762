from collections import Counter

import networkx
import numpy as np
import pytest

import morelli
from helpers import read_rows, write_rows
from morelli.collection.collection import Collection, column
from morelli.graph import node2vec
from morelli.graph.knowledge import Graph, build_graph, material_and_support, title_phrases
from morelli.store.files import Store


def test_no_validation_or_test_work_or_label_is_in_the_graph(source):
    rows = read_rows(source / "catalog.csv")
    for at, row in enumerate(rows):
        row["split"] = ["train", "val", "test"][at % 3]
        if row["split"] != "train":
            row |= {"author": "Heldout", "title": "Heldout", "technique": "Heldout, 1 x 2 cm", "type": "Heldout"}
    morelli.ingest(write_rows(source / "catalog.csv", rows), "art")
    graph = build_graph(Collection.open())
    assert graph.works == [row["image"] for row in rows[::3]]
    assert not [name for kind, name in graph.nodes if "heldout" in name.lower() or kind in ("material", "support")]


def test_the_graph_links_what_the_paper_does_and_exports_it(source, tmp_path):
    rows = [
        row | {"technique": "Oil on canvas, 73 x 92 cm", "split": "train"} for row in read_rows(source / "catalog.csv")
    ]
    rows[0] |= {"author": "", "split": "train"}
    rows[1] |= {"author": "A <b> & \x1b c", "split": "train"}
    rows[2]["split"] = "val"
    morelli.ingest(write_rows(source / "catalog.csv", rows), "art")
    summary = morelli.export_graph(out=tmp_path / "g.graphml")
    assert summary.edges.pop("work-keyword") > 149
    per_work = dict.fromkeys(["work-type", "work-timeframe", "work-material", "work-support"], 149)
    assert summary.edges == per_work | {"work-author": 148, "author-school": 7, "work-school": 1}
    exported, data = networkx.read_graphml(tmp_path / "g.graphml"), build_graph(Collection.open()).data()
    assert Counter(kind for _, kind in exported.nodes(data="kind")) == summary.nodes == Counter(data.kind)
    assert data.is_undirected()
    assert data.num_edges == 2 * exported.number_of_edges()


@pytest.mark.parametrize(
    ("technique", "parts"),
    [
        ("Oil on canvas, 73 x 92 cm", ("oil on canvas", "73x92cm")),
        ("Oil on wood, 213,5 x 36,1 cm (with Sibyl)", ("oil on wood", "213.5x36.1cm")),
        ("Tempera on panel, diameter 118 cm", ("tempera on panel", "diameter118cm")),
        ("Watercolour, ink and graphite on paper", ("watercolour, ink and graphite on paper", None)),
        ("", (None, None)),
    ],
)
def test_a_technique_gives_material_and_support(technique, parts):
    assert material_and_support(technique) == parts


def test_keywords_are_up_to_three_words_without_a_stop_word_at_an_end():
    assert title_phrases("The Three Graces") == ["three", "graces", "three graces"]
    assert title_phrases("Virgin and Child") == ["virgin", "child", "virgin and child"]


def graph_of(edges):
    return Graph([("work", str(node)) for node in range(np.max(edges) + 1)], np.array(edges))


@pytest.mark.parametrize(("p", "q"), [(1, 1), (4, 0.25), (0.25, 2)])
def test_the_walks_step_frequencies_match_p_and_q(p, q):
    # Coming from 0 to 1: 0 is a return, 2 touches 0, and 3 and 4 lead away.
    graph = graph_of([(0, 1), (1, 2), (0, 2), (1, 3), (1, 4)])
    walks = node2vec.Walker(graph.data(), p, q).walks(np.zeros(40_000, np.int64), 3, np.random.default_rng(0))
    following = walks[walks[:, 1] == 1, 2]
    weights = np.array([1 / p, 0, 1, 1 / q, 1 / q])
    assert len(following) / len(walks) == pytest.approx(0.5, abs=0.01)
    assert np.bincount(following) / len(following) == pytest.approx(weights / weights.sum(), abs=0.012)


def test_vectors_are_closer_within_a_community_and_are_cached(monkeypatch):
    graph = graph_of([(a, b) for a in range(200) for b in range(a) if a // 10 == b // 10])
    vectors = node2vec.work_vectors(Store.at(), graph, 1, 1)
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    assert vectors.shape == (200, 128)
    assert ((unit @ unit.T - 2 * np.eye(200)).argmax(1) // 10 == np.arange(200) // 10).mean() > 0.95
    assert np.array_equal(node2vec.node2vec(graph.data(), 1, 1), vectors)
    monkeypatch.delattr(node2vec, "node2vec")
    assert np.array_equal(node2vec.work_vectors(Store.at(), graph, 1, 1), vectors)


def test_the_projection_learns_the_node_vectors(built):
    from morelli.features.side import inputs_for
    from morelli.models.versions import Version

    morelli.train("kgm", recipe="tiny", attributes="school", graph_weight=0.9, patience=99, epochs=30)
    collection = Collection.open()
    version, graph = Version.open(collection, "kgm"), build_graph(collection)
    assert graph.works == column(collection.works("train"), "id")
    nodes = node2vec.work_vectors(collection.folder / "graph", graph, 1, 1)
    projection = version.load_head()(inputs_for(version, collection.works("train")))[1].detach().numpy()
    assert np.square(projection - nodes).mean() < 0.5 * np.square(nodes).mean()
