import io
import json
import os
import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import morelli
from conftest import run_without_ray
from helpers import encoded, picture, read_rows, save_pictures, write_rows
from morelli import MorelliError
from morelli.collection.borders import WHOLE, content_box
from morelli.collection.collection import Collection, column
from morelli.collection.curation import split_groups
from morelli.evaluation.media import Truth, score_media
from morelli.features.inference import Loaded, NewImages
from morelli.features.media import MediaModel
from morelli.models.media.versions import MediaVersion
from morelli.reporting.media import confused_pairs
from morelli.reporting.people import vote_confusion

TECHNIQUES = {"oil": "Oil on canvas", "pencil": "Graphite on paper", "watercolour": "Aquarelle"}


def texture(medium, seed, size=(96, 96)):
    """Each medium has a grain of its own, on any picture."""
    rows, columns = np.indices(size[::-1]) * 96 // min(size)
    grain = {"oil": (rows // 6 + columns // 6) % 2, "pencil": rows // 3 % 2, "watercolour": 0 * rows + 0.5}[medium]
    return Image.fromarray((np.asarray(picture(seed, size)) * 0.4 + 150 * grain[..., None]).astype(np.uint8))


def halves(left, right, seed, size=(96, 96)):
    image = texture(right, seed, size)
    image.paste(texture(left, seed, size).crop((0, 0, size[0] // 2, size[1])))
    return image


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("studio"), []
    for number in range(180):
        medium, is_mixed = list(TECHNIQUES)[number % 3], number % 12 == 0
        (halves("oil", "pencil", number) if is_mixed else texture(medium, number)).save(folder / f"{number}.png")
        technique = "Oil and graphite on board" if is_mixed else TECHNIQUES[medium]
        rows.append(
            {"id": f"W{number}", "image": f"{number}.png", "artist": f"Artist {number // 5}", "medium": technique}
        )
    write_rows(folder / "catalog.csv", rows)
    return folder


@pytest.fixture(scope="module")
def _trained_once(studio, tmp_path_factory):
    root = tmp_path_factory.mktemp("media")
    with pytest.MonkeyPatch.context() as monkeypatch:
        run_without_ray(monkeypatch)
        built = morelli.build(studio, "art", store=root, recipe="tiny", min_class_works=50, search=False, report=False)
    assert built.served == {"medium": "media@1"}
    return root


@pytest.fixture
def trained(_trained_once, store):
    shutil.copytree(_trained_once, store)


def test_build_learns_the_medium_and_names_a_mixture(trained, tmp_path):
    scores = morelli.evaluate("media").metrics["medium"]
    assert scores.macro_f1 > 0.9
    assert set(scores.f1) == set(TECHNIQUES)
    texture("pencil", 999).save(tmp_path / "a.png")
    halves("oil", "pencil", 999).save(tmp_path / "b.png")
    plain, mixed = morelli.predict([tmp_path / "a.png", tmp_path / "b.png"])
    assert (plain.predictions["medium"][0].label, plain.media.label) == ("pencil", "pencil")
    assert mixed.media.label == "oil and pencil"
    assert morelli.review().sheets[0].columns["suggested medium"][1:3] == ["pencil", "watercolour"]


@pytest.mark.parametrize("settings", [{"recipe": "tiny"}, {"recipe": "default"}, {"recipe": "paper", "runs": 1}])
def test_the_activation_map_averages_to_its_logit(trained, settings, small_transformer, small_resnet):
    backbone = {"tiny": "tiny", "default": small_transformer, "paper": small_resnet}[settings["recipe"]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("morelli.features.stage.best_precision", lambda *_: "fp32")
        morelli.train("media", backbone=backbone, epochs=2, **settings)
        model, jpeg = MediaModel(MediaVersion.open(Collection.open(), "media")), encoded(halves("oil", "pencil", 7))
        [logits], _ = model.head.logits(torch.from_numpy(NewImages([jpeg], Loaded()).features(model.version)))
    maps = model.activation_maps(NewImages([jpeg], Loaded(), keep_tokens=True))
    np.testing.assert_allclose(maps.mean((1, 2)), logits, atol=0.02, rtol=0.02)
    assert maps.std((1, 2)).min() > 0


@pytest.mark.parametrize(("size", "orientation"), [((96, 96), 1), ((1500, 1100), 1), ((200, 260), 6)])
@pytest.mark.parametrize("sides", [("oil", "watercolour"), ("watercolour", "oil")])
def test_the_heat_falls_on_the_half_that_is_of_the_medium(trained, tmp_path, size, orientation, sides):
    upright, exif = halves(*sides, 3, size), Image.Exif()
    exif[0x0112] = orientation
    (upright.rotate(90, expand=True) if orientation == 6 else upright).save(tmp_path / "a.jpg", exif=exif, quality=95)
    [answer] = morelli.predict(tmp_path / "a.jpg", heatmap=tmp_path / "maps")
    overlay = Image.open(answer.media.heatmap)
    assert overlay.width / overlay.height == pytest.approx(size[0] / size[1], rel=0.01)
    glow = np.asarray(overlay, float)[..., 0] - 0.45 * np.asarray(upright.resize(overlay.size))[..., 0]
    heat = dict(zip(sides, (half.mean() for half in np.array_split(glow, 2, axis=1)), strict=True))
    assert heat.pop(answer.media.main[0].label) > 4 * max(heat.values())


def test_heat_maps_overwrite_neither_each_other_nor_an_original(trained, tmp_path):
    save_pictures(tmp_path, ["a/x.jpg", "b/x.jpg"])
    assert (
        len(
            {
                answer.media.heatmap
                for answer in morelli.predict([tmp_path / "a", tmp_path / "b"], heatmap=tmp_path / "m")
            }
        )
        == 2
    )
    with pytest.raises(MorelliError, match="could be an original"):
        morelli.predict(tmp_path / "a/x.jpg", heatmap=tmp_path / "a/x.jpg")


def test_build_keeps_the_users_choice_and_forgets_a_withdrawn_work(trained, studio, tmp_path):
    (tmp_path / "list.csv").write_text("id\nW1\nW2\n")
    morelli.train("media", recipe="tiny", exclude=tmp_path / "list.csv", epochs=1)
    morelli.promote("media@2")
    options = {"images": studio, "recipe": "tiny", "min_class_works": 50, "search": False, "report": False}
    catalog = write_rows(tmp_path / "fewer.csv", read_rows(studio / "catalog.csv")[2:])
    built = morelli.build(catalog, "art", exclude=tmp_path / "list.csv", **options)
    assert (built.media.version, built.served) == (3, {"medium": "media@2"})
    assert [exclusion.id for exclusion in MediaVersion.open(Collection.open(), "media@2").exclusions()] == ["W2"]
    morelli.promote("media@3")
    morelli.build(catalog, "art", exclude=tmp_path / "list.csv", **options)
    assert morelli.build(catalog, "art", **options).served == {"medium": "media@4"}


def test_the_papers_recipe_runs_several_seeds_and_the_fully_connected_head_has_no_map(trained, studio, tmp_path):
    result = morelli.train("media", recipe="paper", backbone="tiny", head="fc", runs=2, epochs=2)
    assert "over media@2, media@3" in result.notes[-1]
    assert morelli.evaluate(f"media@{result.version}", split="val").metrics == result.metrics
    with pytest.raises(MorelliError, match="no heat map"):
        morelli.predict(studio / "1.png", model="media", heatmap=tmp_path / "maps")


def test_each_exclusion_has_its_reason_and_no_artist_is_in_two_splits(studio, tmp_path):
    folder = shutil.copytree(studio, tmp_path / "studio")
    rows = read_rows(folder / "catalog.csv")
    for at, technique in {1: "Bronze", 2: "Gouache", 3: "", 4: "Fresco"}.items():
        rows[at]["medium"] = technique
    for row in rows[100:130]:
        row["artist"] = "Prolific" if row["id"] != "W100" else "Workshop of Prolific"
    picture(size=(40, 90)).save(folder / "5.png")
    morelli.ingest(write_rows(folder / "catalog.csv", rows), "art")
    (tmp_path / "list.csv").write_text("ID;Reason\n\nW6;a watermark\n")
    result = morelli.train("media", recipe="tiny", per_artist=8, exclude=tmp_path / "list.csv", epochs=1)
    reasons = {exclusion.id: exclusion.reason for exclusion in result.excluded}
    expected = ["no known medium", "gouache is not among", "no technique", "fewer than 6", "under 64 px", "a watermark"]
    assert all(reason in reasons.pop(f"W{at}") for at, reason in enumerate(expected, start=1))
    assert Counter(reasons.values()) == {"its artist has more than 8 works in this medium": 5}
    version = MediaVersion.open(Collection.open(), "media")
    artists = [
        {name.removeprefix("Workshop of ") for name in column(version.works(split), "author")}
        for split in ("train", "val", "test")
    ]
    assert sum(map(len, artists)) == len(set.union(*artists))
    (tmp_path / "list.csv").write_text("id\nW6x\n")
    with pytest.raises(MorelliError, match="W6x"):
        morelli.train("media", recipe="tiny", exclude=tmp_path / "list.csv")


@given(st.integers(0, 1000))
def test_folds_test_each_work_once_and_splits_keep_their_shares(seed):
    chance = np.random.default_rng(seed)
    groups = chance.integers(150, size=400)
    labels = (groups + (chance.random(400) < 0.2)) % 3
    assert (sum(np.equal(split_groups(groups, labels, 5, fold), "test") for fold in range(1, 6)) == 1).all()
    splits = np.array(split_groups(groups, labels, 0, 1))
    assert len(set(zip(groups, splits, strict=True))) == len(set(groups))
    assert all(abs((splits[labels == label] == "train").mean() - 0.7) < 0.06 for label in range(3))


def test_a_border_and_a_mount_are_cropped_and_a_plain_sky_is_not():
    inner = picture(1, (100, 80))
    mounted = ImageOps.expand(ImageOps.expand(inner, 20, "ivory"), 10, "black")
    assert content_box(Image.open(io.BytesIO(encoded(mounted, quality=95)))) == pytest.approx(
        (30 / 160, 30 / 140, 130 / 160, 110 / 140), abs=0.02
    )
    assert content_box(ImageOps.expand(inner, (0, 90, 0, 0), "skyblue")) == WHOLE
    assert content_box(Image.new("RGB", (1, 1))) == WHOLE


def test_a_model_that_crops_answers_for_a_mounted_work_as_for_the_bare_one(studio, tmp_path):
    folder = shutil.copytree(studio, tmp_path / "studio")
    for number in range(0, 180, 2):
        ImageOps.expand(Image.open(folder / f"{number}.png"), 40, "white").save(folder / f"{number}.png")
    morelli.ingest(folder, "art")
    morelli.train("media", recipe="tiny", crop_borders=True)
    assert morelli.evaluate("media").metrics["medium"].accuracy > 0.9
    mounted, bare = morelli.predict([folder / "4.png", studio / "4.png"], model="media", heatmap=tmp_path / "maps")
    assert mounted.media.main[0].probability == pytest.approx(bare.media.main[0].probability, abs=0.03)
    assert np.asarray(Image.open(mounted.media.heatmap))[:30].std() < 2


def test_folders_named_by_medium_and_one_artists_collection(tmp_path):
    save_pictures(tmp_path / "art", [f"{name}/{n}.jpg" for name in ("Oil_paintings", "Watercolors") for n in range(8)])
    works = morelli.inspect(tmp_path / "art").works
    assert Counter(work["medium"] for work in works) == {"oil": 8, "watercolour": 8}
    rows = [{"image": work["id"], "medium": work["medium"], "artist": "Only One"} for work in works]
    morelli.ingest(write_rows(tmp_path / "art/catalog.csv", rows), "art")
    with pytest.raises(MorelliError, match="--no-by-artist"):
        morelli.train("media", recipe="tiny")
    assert morelli.train("media", recipe="tiny", by_artist=False, epochs=1).version == 1


def test_scores_pairs_and_votes_on_worked_examples():
    main, present = (
        np.array([[0.9, 0.1], [0.8, 0.2], [0.3, 0.7], [0.9, 0.1]]),
        np.array([[1, 0], [1, 0], [0, 1], [1, 0.6]]),
    )
    truth = Truth(
        np.array([0, 1, 1, 0]), np.array([[1, 0], [0, 1], [0, 1], [1, 1]], bool), np.array([0, 0, 0, 1], bool)
    )
    scores = score_media((main, present), truth, "ab", majority=0)
    assert (scores.works, scores.f1, scores.mixed_f1) == (3, {"a": 2 / 3, "b": 2 / 3}, {"a": 1, "b": 1})
    assert confused_pairs(np.array([[3, 1, 0], [2, 2, 0], [0, 1, 9]]), "abc") == [
        ("a", "b", 0.75),
        ("b", "c", 0.1),
        ("a", "c", 0),
    ]
    assert vote_confusion(np.array([0, 1]), np.array([[2, 1], [1, 1]])).tolist() == [[1, 0], [0.5, 0.5]]


CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
def test_the_quiz_is_taken_in_a_browser_and_scored(trained, tmp_path, store):
    from playwright.sync_api import sync_playwright

    made = morelli.quiz(out=tmp_path / "quiz.html")
    truth = json.loads(next(store.glob("*/art/quizzes/*.json")).read_text())["truth"]
    assert (made.questions, made.training_questions) == (len(truth), 100)
    sheets = {"<b>Ada</b>": (True, truth), "Bram": (False, ["oil"] * len(truth))}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        for number, (name, (practises, answers)) in enumerate(sheets.items()):
            page = browser.new_page()
            page.goto((tmp_path / "quiz.html").as_uri())
            page.get_by_label("Your name").fill(name)
            page.get_by_role("button", name="Practise" if practises else "Start the test").click()
            assert page.evaluate("picture.decode().then(() => [picture.naturalWidth, picture.naturalHeight])") == [
                256,
                256,
            ]
            for lesson in range(100 * practises):
                page.keyboard.press("1")
                assert lesson != 19 or "of 20." in page.inner_text("#verdict")
                page.keyboard.press("Enter")
            page.keyboard.press("2")
            page.get_by_role("button", name="Back").click()
            for answer in answers:
                page.click(f"button[value={answer}]")
            with page.expect_download() as download:
                page.get_by_role("button", name="Save my answers").click()
            download.value.save_as(tmp_path / "answers" / f"{number}.json")
        page.goto(f"file://{morelli.report(answers=tmp_path / 'answers', out=tmp_path / 'report.html').file}")
        accuracy = {
            cells[0]: cells[1] for row in page.locator("tr").all_inner_texts() if (cells := row.split("\t"))[1:]
        }
    assert accuracy["<b>Ada</b>, trained"] == accuracy["the vote of 1 with training"] == "1.000"
    assert accuracy["Bram"] == f"{truth.count('oil') / len(truth):.3f}"
    assert float(accuracy["media@1"]) > 0.8
    (tmp_path / "other.json").write_text('{"quiz": "../serving", "name": "x", "trained": false, "answers": []}')
    with pytest.raises(MorelliError, match="not made for art"):
        morelli.report(answers=tmp_path / "other.json", out=tmp_path / "report.html")
