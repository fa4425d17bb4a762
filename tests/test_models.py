import shutil

import pytest
import torch

import morelli
from helpers import read_rows, snapshot, write_rows
from morelli import MorelliError
from morelli.collection.collection import Collection
from morelli.collection.works import ATTRIBUTES
from morelli.features import int8
from morelli.models import recipes
from morelli.models.pretrained import stored_backbone
from morelli.models.versions import Version
from morelli.store.files import Store


@pytest.mark.parametrize("model", recipes.MODELS)
@pytest.mark.parametrize("recipe", recipes.RECIPES)
def test_every_model_and_recipe_trains_and_reloads_without_its_source(
    model, recipe, built, painted, small_transformer, small_resnet, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        int8, "gains_from_int8", lambda backbone: (model, recipe) == ("context", "finetune")
    )  # seconds each
    folder = shutil.copytree(small_resnet if recipe == "paper" else small_transformer, tmp_path / "backbone")
    settings = {"attributes": "school"} if model in recipes.SINGLE_TASK else {}
    backbone = "tiny" if recipe == "tiny" else str(folder)
    trained = morelli.train(model, recipe=recipe, backbone=backbone, epochs=10, min_class_works=3, **settings)
    shutil.rmtree(folder)
    assert morelli.evaluate(model, split="val").metrics == trained.metrics
    assert trained.metrics["school"].accuracy > trained.metrics["school"].majority
    [answer] = morelli.predict(painted / "images/000.jpg", model=f"{model}@{trained.version}")
    assert sum(guess.probability for guess in answer.predictions["school"]) == pytest.approx(1, abs=1e-3)


def test_finetuning_changes_only_the_upper_blocks(built, small_transformer):
    morelli.train("mtl", recipe="finetune", backbone=small_transformer, train_blocks=1, epochs=1)
    before = stored_backbone(Store.at(), small_transformer, 4).load().state_dict()
    after = Version.open(Collection.open(), "mtl").backbone.load().state_dict()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert any(".layers.3." in name for name in changed)
    assert all(".layers.3." in name or "head." in name or "post_layernorm" in name for name in changed)


def test_frozen_batch_norm_does_not_drift(small_resnet):
    backbone = stored_backbone(Store.at(), small_resnet, 0).load()
    backbone.train_upper(1)
    backbone.train()
    assert [backbone.network.bn1.training, backbone.network.layer4[0].bn1.training] == [False, True]


def test_class_lists_come_from_the_training_split_alone(source):
    rows = read_rows(source / "catalog.csv")
    for at, row in enumerate(rows):
        row["split"] = "train" if at < 100 else "val" if at < 120 else "test"
        row["author"] = "Rare" if at < 2 else "Only in the test split" if at >= 120 else row["author"]
    morelli.build(write_rows(source / "catalog.csv", rows), "art", recipe="tiny", model="mtl", report=False)
    [authors] = [
        classes for classes in Version.open(Collection.open(), "mtl").manifest.classes if classes.attribute == "author"
    ]
    assert authors.names == [*sorted({row["author"] for row in rows[2:100]}), "none of the 6 known authors"]
    scores = morelli.evaluate("mtl").metrics["author"]
    assert (scores.works, scores.accuracy_known) == (30, None)


def test_promoting_replaces_only_the_attributes_that_a_version_predicts(built, painted):
    morelli.train("mtl", recipe="tiny", attributes="School")
    assert [version.served for version in morelli.models()] == [["type", "school", "timeframe", "author"], []]
    morelli.promote("mtl@2")
    [answer] = morelli.predict(painted / "images/000.jpg")
    assert answer.versions == {"type": "mtl@1", "school": "mtl@2", "timeframe": "mtl@1", "author": "mtl@1"}


def test_building_again_does_nothing_and_keeps_the_users_choice(built, painted):
    morelli.promote(f"mtl@{morelli.train('mtl', recipe='tiny', seed=1).version}")
    before = snapshot(built)
    result = morelli.build(painted, "sample", recipe="tiny", model="mtl", search=False, report=False)
    assert (result.trained.version, result.embedded, set(result.served.values())) == (1, 0, {"mtl@2"})
    assert snapshot(built) == before


def test_build_trains_what_the_labels_allow_and_says_what_it_left_out(source):
    rows = read_rows(source / "catalog.csv")
    rows = [{"image": row["image"], "Room": row["school"], "artist": row["title"], "type": "painting"} for row in rows]
    result = morelli.build(
        write_rows(source / "catalog.csv", rows), "art", recipe="tiny", model="mtl", report=False, attribute="Room"
    )
    assert list(result.served) == ["room", "search"]
    for reason in (
        "type is left out: all its",
        "school is left out: no training work",
        "author is left out: none of its",
    ):
        assert any(note.startswith(reason) for note in result.notes)


def test_a_bare_folder_is_built_without_a_model(source):
    result = morelli.build(source / "images", "bare", recipe="tiny", model="mtl", report=False)
    assert (result.works, result.embedded, result.trained) == (150, 150, None)
    with pytest.raises(MorelliError, match="No model is served"):
        morelli.predict(source / "images")


def test_a_run_that_diverges_makes_no_version(built):
    with pytest.raises(MorelliError, match="diverged"):
        morelli.train("mtl", recipe="tiny", optimizer="sgd", learning_rate=1e30)
    assert len(morelli.models()) == 1


def test_predict_answers_once_a_file_in_order_and_names_a_bad_one(built, source):
    (source / "images/001.jpg").write_bytes(b"broken")
    answers = morelli.predict([source / "images/005.jpg", source / "catalog.csv", source], top=2)
    assert [answer.image[-7:-4] for answer in answers[:4]] == ["005", "000", "001", "002"]
    assert (len(answers), [answer.image[-7:] for answer in answers if answer.error]) == (150, ["001.jpg"])
    assert morelli.predict(source / "images/002.jpg", top=2) == [answers[3]]
    schools = {str(source / row["image"]): row["school"] for row in read_rows(source / "catalog.csv")}
    assert sum(a.predictions["school"][0].label == schools[a.image] for a in answers if not a.error) > 140


def test_a_column_that_is_taken_out_stays_out_and_is_no_longer_served(built, painted):
    quick = {"recipe": "tiny", "model": "mtl", "search": False, "report": False}
    assert "school" not in morelli.build(painted, "sample", column="school=", **quick).served
    assert "school" not in morelli.build(painted, "sample", **quick).served
    assert morelli.build(painted, "sample", column="", **quick).served == dict.fromkeys(ATTRIBUTES, "mtl@1")
