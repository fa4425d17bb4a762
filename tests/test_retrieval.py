import math
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import morelli
from helpers import read_rows, write_rows
from morelli import MorelliError
from morelli.collection.collection import Collection, column
from morelli.evaluation.ranks import rank_scores, ranks
from morelli.evaluation.retrieval import Match
from morelli.features import precision, texts
from morelli.features.inference import Works
from morelli.features.retriever import Retriever
from morelli.features.runtime import load_runtime
from morelli.models.pretrained import stored_backbone
from morelli.models.retrieval.losses import contrastive_loss, cosine_margin_loss
from morelli.models.retrieval.texts import texts_of
from morelli.models.retrieval.versions import RetrievalVersion
from morelli.models.text_tower import text_tower_of
from morelli.store.files import Store

OWN, OTHERS = torch.eye(3, dtype=torch.bool)[:1], ~torch.eye(3, dtype=torch.bool)[:1]


def test_the_margin_loss_is_equation_10():
    by_hand = 0.2 * (1 - 0.7) + 0.8 * ((0.5 - 0.1) + 0) / 2
    assert cosine_margin_loss(torch.tensor([[0.7, 0.5, 0.05]]), OWN, OTHERS, 0.1, 0.8).item() == pytest.approx(by_hand)


def test_a_second_work_with_the_same_text_is_no_negative():
    scores = torch.tensor([[2.0, 1.0, 9.0]]).log()
    assert contrastive_loss(scores, OWN, OTHERS).item() == pytest.approx(math.log(6))
    assert contrastive_loss(scores, OWN, torch.tensor([[False, True, False]])).item() == pytest.approx(math.log(1.5))


@given(st.lists(st.integers(-3, 3), min_size=1, max_size=30))
def test_a_rank_starts_at_1_and_ties_count_against_it(values):
    scores = torch.tensor([values]).float()
    assert ranks(scores, scores[:, 0]).item() == sum(value >= values[0] for value in values)


def test_recall_and_a_model_that_says_nothing():
    assert list(rank_scores(np.array([1, 5, 6, 11])).model_dump().values()) == [4, 0.25, 0.5, 0.75, 5.5]
    assert ranks(torch.full((1, 9), torch.nan), torch.tensor([torch.nan])).item() == 9


@pytest.mark.parametrize(
    "settings",
    [
        {"recipe": "tiny"},
        {"recipe": "default"},
        {"recipe": "finetune", "train_blocks": 1},
        {"recipe": "paper", "attribute": "school"},
        *(
            {"recipe": "paper", "train_blocks": 0, "method": method}
            for method in ("context-aware", "cml", "amd", "cca")
        ),
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_every_recipe_and_method_learns_reloads_and_searches(settings, described, small_siglip, small_resnet, tmp_path):
    is_paper, is_frozen = settings["recipe"] == "paper", settings.get("train_blocks") == 0
    folder = shutil.copytree(small_resnet if is_paper else small_siglip, tmp_path / "backbone")
    backbone = (
        {"backbone": "tiny", "taps": 3, "logits": False, "standardise": True} if is_frozen else {"backbone": folder}
    )
    backbone = {} if settings["recipe"] == "tiny" else backbone
    trained = morelli.train("retrieval", epochs=12, learning_rate=3e-3, **backbone, **settings)
    shutil.rmtree(folder)
    assert morelli.evaluate("retrieval", split="val").metrics == trained.metrics
    assert all(way.r5 > 2 * 5 / way.queries for way in trained.metrics.values())
    assert morelli.promote("retrieval").retrieval == f"retrieval@{trained.version}"
    first = Collection.open().records([0])[0]
    assert morelli.search(image=first["image"], k=1).results[0]["id"] == first["id"]
    assert (
        len(morelli.search("a dark landscape").results)
        == len(morelli.search(image=first["image"], texts=True).results)
        == 10
    )


def test_the_image_side_sees_only_pixels_and_each_query_stands_alone(described):
    retriever = Retriever(RetrievalVersion.open(Collection.open(), "retrieval"))
    works = Collection.open().works("test")
    queries, everything = texts_of(works, Collection.open().public_attributes), slice(None)
    scores = Match.of(retriever, queries, works).scores(everything, everything)
    alone = Match.of(retriever, queries[3:4], works.select(["_key"]).slice(5, 2)).scores(everything, everything)
    torch.testing.assert_close(alone, scores[3:4, 5:7], atol=1e-3, rtol=1e-3)
    assert retriever.beliefs(Works(works)).std() > 0


def test_the_vocabulary_and_the_classifier_are_fixed_at_training(described):
    before, version = morelli.evaluate("retrieval").metrics, RetrievalVersion.open(Collection.open(), "retrieval")
    assert {"dark", "landscape"} <= version.vocabulary().description.idf.keys()
    assert "unseen" not in version.vocabulary().description.idf
    morelli.train("mtl", recipe="tiny", epochs=1, seed=5)
    morelli.promote("mtl")
    assert morelli.evaluate("retrieval").metrics == before


def test_scores_without_seen_descriptions_and_on_questions(described, tmp_path):
    works = Collection.open().works("test").to_pylist()
    assert morelli.evaluate("retrieval", without_duplicates=True).metrics["text_to_image"].queries == len(works) - 5
    assert morelli.evaluate("retrieval", comment_only=True).metrics != morelli.evaluate("retrieval").metrics
    rows = []
    for work in works[:4]:
        other = next(
            other for other in works if all(other[name] != work[name] for name in ("type", "school", "timeframe"))
        )
        names = {f"image_{at}_url": each["image"].rpartition("/")[2] for at, each in enumerate([other, work], start=1)}
        rows.append({name: work[name] for name in ("title", "author", "type", "description")} | names | {"gt": 2})
    rows[0]["gt"] = 1
    scores = morelli.evaluate("retrieval", questions=write_rows(tmp_path / "pairs.csv", rows)).questions["pairs"]
    assert (scores.questions, scores.accuracy) == (4, 0.75)
    rows[1]["image_1_url"] = "lost.jpg"
    with pytest.raises(MorelliError, match=r"row 3: the collection has no image 'lost\.jpg'"):
        morelli.evaluate("retrieval", questions=write_rows(tmp_path / "pairs.csv", rows))


@pytest.fixture
def tower(small_siglip):
    return text_tower_of(stored_backbone(Store.at(), small_siglip, 2))


@pytest.mark.parametrize("kind", ["fp32", "bf16", "int8"])
def test_the_text_tower_gives_the_librarys_vectors(tower, small_siglip, kind):
    import transformers

    inputs = transformers.AutoTokenizer.from_pretrained(small_siglip)(
        ["a dark landscape"], padding="max_length", max_length=16
    )
    expected = transformers.SiglipTextModel.from_pretrained(small_siglip)(torch.tensor(inputs.input_ids)).pooler_output
    assert kind != "int8" or precision.int8_check(tower, texts.PROBES).passed
    assert precision.cosines(load_runtime(tower, kind, 2)([b"A Dark Landscape"]), expected.detach().numpy())[0] > 0.998


def test_all_of_a_long_description_is_read(tower):
    long = "A dark landscape by Ada Stipple. " * 20
    [passages] = texts.passages_of(tower, [long])
    assert b" ".join(passages).decode() == long.lower().strip()
    assert max(len(tower.tokenize(passage.decode())) for passage in passages) <= 16
    one, other, nothing = texts.cached_vectors(tower, [f"{long} Portrait.", f"{long} Bright.", None])
    assert not np.array_equal(one, other)
    assert not nothing.any()


def test_training_leaves_short_queries_as_they_are_zero_shot(described, small_siglip):
    answers = []
    for method in ("zero-shot", "contrastive"):
        morelli.train("retrieval", backbone=small_siglip, method=method, epochs=5)
        morelli.index("retrieval")
        queries = ["a dark landscape", column(Collection.open().works(), "description")[0] * 4]
        answers.append([[work["id"] for work in morelli.search(text, keywords=False).results] for text in queries])
    assert answers[0][0] == answers[1][0]
    assert answers[0][1] != answers[1][1]


def test_a_private_attribute_plays_no_part(source):
    rows = [row | {"Donor": f"Secret {row['school']}"} for row in read_rows(source / "catalog.csv")]
    morelli.build(write_rows(source / "catalog.csv", rows), "art", recipe="tiny", attribute="Donor", report=False)
    assert "Secret" not in RetrievalVersion.open(Collection.open(), "retrieval").vocabulary().model_dump_json()
    with pytest.raises(MorelliError, match="--publish"):
        morelli.train("retrieval", recipe="tiny", method="amd", attribute="donor")


def test_reproduce_runs_a_row_of_table_2_with_the_classifier_that_it_needs(described, tmp_path):
    rows = morelli.reproduce(rows="kgm-school,cca", backbone="tiny", epochs=1, min_class_works=3, train_blocks=0).rows
    assert [len(rows[name].scores) for name in ("kgm-school", "cca", "cml", "kgm")] == [8, 8, 0, 0]
    assert RetrievalVersion.open(Collection.open(), rows["kgm-school"].versions[0]).classifier.reference == "kgm@1"
    morelli.report("retrieval@1", out=tmp_path / "r.html")
    assert f"{rows['cca'].scores['text_to_image.r10']:.3f}" in (tmp_path / "r.html").read_text()
