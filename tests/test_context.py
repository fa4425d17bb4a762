"""The evidence of the `context` model, the two baselines with side inputs, and what is made from a model."""

import html.parser
import re

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

import morelli
from helpers import read_rows, save_pictures, snapshot, write_rows
from morelli.collection.labels import MISSING, Classes
from morelli.models import recipes
from morelli.models.attributes import AttributeHead
from morelli.training import evidence


def test_evidence_carries_a_school_from_an_authors_other_works():
    """The head is untrained and most works lack their school, which has nothing to do with how a hand looks."""
    chance = np.random.default_rng(0)
    hands, author = chance.normal(size=(40, 32)), np.arange(600) % 40
    features = torch.tensor(hands[author] + chance.normal(0, 0.6, (600, 32))).float()
    school = (author % 3)[:, None]
    given = np.where(np.arange(400)[:, None] < 40, school[:400], MISSING)
    names = [f"painter {number}" for number in author]
    head = AttributeHead(32, [3], recipes.Recipe(hidden=0))
    alone = (head.logits(features[500:])[0].argmax(1).numpy() == school[500:, 0]).mean()
    parts = (features[:400], features[400:500]), (given, school[400:500]), (names[:400], names[400:500])
    head.evidence = evidence.fit_evidence(
        head, [Classes(attribute="school", known=("a", "b", "c"), has_unknown=False)], *parts
    )
    assert alone < 0.6 < 0.95 < (head.logits(features[500:])[0].argmax(1).numpy() == school[500:, 0]).mean()
    torch.testing.assert_close(
        head.logits(features[500:501])[0], head.logits(features[500:])[0][:1], atol=1e-3, rtol=1e-3
    )


def test_only_timeframes_have_neighbours_and_in_the_order_of_time():
    periods = Classes(attribute="timeframe", known=("0001-0050", "0051-0100", "50-1 BC"), has_unknown=True)
    pairs = evidence._adjacent([periods.model_copy(update={"attribute": "type"}), periods]).T.tolist()
    assert sorted(pairs) == [[4, 5], [4, 6], [5, 4], [6, 4]]


def test_a_large_collection_keeps_every_author_in_the_evidence(monkeypatch):
    monkeypatch.setattr(evidence, "MOST_WORKS", 20)
    authors = ["Prolific"] * 500 + [f"Rare {number}" for number in range(10)]
    kept = [authors[row] for row in evidence.remembered_rows(authors)]
    assert (len(kept), len(set(kept))) == (20, 11)


def test_context_works_without_authors_or_titles(source):
    rows = [{"image": row["image"], "type": row["school"]} for row in read_rows(source / "catalog.csv")]
    built = morelli.build(write_rows(source / "catalog.csv", rows), "art", recipe="tiny", report=False)
    assert built.served == {"type": "context@1", "search": "retrieval@1"}
    assert built.trained.metrics["type"].accuracy > 0.9


def test_a_baseline_takes_in_other_classifiers_answers(built, painted):
    trained = morelli.train("baseline", recipe="tiny", attributes="author", beside="mtl", train_blocks=-1)
    morelli.train("mtl", recipe="tiny", attributes="type")  # `beside` was pinned, so a newer version changes nothing
    assert morelli.evaluate("baseline", split="val").metrics == trained.metrics
    from_cache = morelli.review(model="baseline").predictions()
    held_out = [work["split"] == "test" for work in morelli.collection.collection.Collection.open().works().to_pylist()]
    expected = from_cache[held_out.index(True)]
    [answer] = morelli.predict(expected.image, model="baseline")
    assert answer.predictions["author"][0].probability == pytest.approx(
        expected.predictions["author"][0].probability, abs=0.01
    )


def test_a_baseline_reads_a_caption_column_and_is_not_served(source):
    chance = np.random.default_rng(0)
    rows = [
        row | {"type": (kind := chance.choice(["dog", "cat"])), "Caption": f"A {kind} at rest"}
        for row in read_rows(source / "catalog.csv")
    ]
    morelli.ingest(write_rows(source / "catalog.csv", rows), "art")
    morelli.train("baseline", recipe="tiny", captions="Caption")
    assert morelli.evaluate("baseline").metrics["type"].accuracy == 1  # the pictures say nothing of it
    with pytest.raises(morelli.MorelliError, match="--captioner"):
        morelli.promote("baseline")


def test_a_baseline_reads_a_captioning_models_words(built, painted, tmp_path):
    import transformers

    torch.manual_seed(0)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(f"word{number}" for number in range(20))]
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    text = {"vocab_size": len(words), "bos_token_id": 2, "sep_token_id": 3, "encoder_hidden_size": 16, **sizes}
    config = transformers.BlipConfig(text_config=text, vision_config={"image_size": 16, "patch_size": 8, **sizes})
    model = transformers.BlipForConditionalGeneration(config)
    model.text_decoder.cls.predictions.bias.data[:5] = -9
    model.save_pretrained(tmp_path / "blip")
    transformers.BertTokenizer(vocab={word: at for at, word in enumerate(words)}).save_pretrained(tmp_path / "blip")
    transformers.BlipImageProcessor(size={"height": 16, "width": 16}).save_pretrained(tmp_path / "blip")
    morelli.train("baseline", recipe="tiny", attributes="school", captioner=tmp_path / "blip")
    morelli.promote("baseline")
    assert "word" in (built / "collections/sample/models/baseline/1/manifest.json").read_text()
    assert morelli.predict(painted / "images/000.jpg")[0].predictions["school"][0].label == "Northern"


def test_embed_exports_a_vector_for_each_id(built, tmp_path):
    found = morelli.embed(out=tmp_path / "e.parquet")
    table = pq.read_table(tmp_path / "e.parquet")
    assert (table["id"].to_pylist(), found.vectors.shape) == (found.ids, (150, 64))
    assert np.array_equal(np.stack(table["embedding"].to_pylist()), found.vectors)


def test_scores_can_leave_out_works_with_a_copy_in_training(source):
    rows = [
        row | {"split": ["train", "train", "val"][at % 3]} for at, row in enumerate(read_rows(source / "catalog.csv"))
    ]
    save_pictures(source, ["new.jpg"])
    rows += [rows[0] | {"id": "copy", "split": "test"}, rows[1] | {"image": "new.jpg", "split": "test"}]
    morelli.build(write_rows(source / "catalog.csv", rows), "art", recipe="tiny", report=False)
    assert [morelli.evaluate("context", without_duplicates=flag).metrics["type"].works for flag in (False, True)] == [
        2,
        1,
    ]


def test_the_report_stands_alone_shows_text_as_text_and_keeps_columns_private(source):
    rows = read_rows(source / "catalog.csv")
    for row in rows:
        row |= {
            "title": "<script>alert(1)</script>",
            "author": f"$\\{row['author']}$ <x>",
            "Donor": f"Secret {row['school']}",
        }
        row["technique"] = f"{row['school']} oil, {len(row['type'])} x 2 cm"
    built = morelli.build(write_rows(source / "catalog.csv", rows), "art", recipe="tiny", attribute="Donor")
    with open(built.report, encoding="utf-8") as file:
        page = file.read()
    tags, parser = [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    assert not {"script", "link", "x"} & {tag for tag, _ in tags}
    pictures = [attributes["src"] for tag, attributes in tags if tag == "img"]
    assert len(pictures) > 12
    assert all(picture.startswith("data:image/") for picture in pictures)
    text = re.sub(r"data:image/[^\"]+", "", page)
    assert "Secret" not in text
    for expected in (
        "&lt;script&gt;",
        "node2vec",
        "<th>material</th>",
        f"<b>{built.trained.metrics['type'].accuracy:.3f}</b>",
    ):
        assert expected in text


def test_reproduce_says_the_cost_marks_what_it_left_and_resumes(built, capsys):
    small = {"backbone": "tiny", "epochs": 1, "min_class_works": 3}
    assert all(row.not_run for row in morelli.reproduce(max_hours=0, **small).rows.values())
    assert "kgm: at least" in capsys.readouterr().err
    rows = morelli.reproduce(rows=["attributes", "mtl", "captions"], **small).rows
    assert [len(rows[name].scores) for name in ("attributes", "mtl", "kgm", "captions")] == [4, 4, 0, 0]
    assert "--captions" in rows["captions"].not_run
    before = snapshot(built / "collections/sample/models")
    again = morelli.reproduce(rows="mtl", **small).rows
    assert snapshot(built / "collections/sample/models") == before
    assert again["attributes"].scores == rows["attributes"].scores
