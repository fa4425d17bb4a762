import os
import shutil
import sys
import unicodedata
import zipfile

import pytest

import morelli
from helpers import encoded, picture, save_pictures, write_rows
from morelli import MorelliError
from morelli.collection import locations


def images_by_id(result, root):
    return {work["id"]: [os.path.relpath(uri, root) for uri in work["images"]] for work in result.works}


def test_a_bare_folder_gives_a_work_for_each_image(tmp_path):
    save_pictures(tmp_path / "scans", ["a.jpg", "B.JPEG", "._a.jpg", ".cache/c.jpg"])
    (tmp_path / "scans/notes.txt").write_text("hello")
    result = morelli.inspect(tmp_path / "scans")
    assert [work["id"] for work in result.works] == ["B.JPEG", "a.jpg"]
    assert "notes.txt" in result.notes[0]


@pytest.mark.parametrize("zipped", [False, True])
def test_folders_name_the_class_and_the_split(tmp_path, zipped):
    save_pictures(tmp_path / "all", ["art/train/Goya/1.jpg", "art/train/Miró/2.jpg", "art/Test/Goya/more/3.jpg"])
    source = shutil.make_archive(tmp_path / "all", "zip", tmp_path / "all") if zipped else tmp_path / "all"
    assert morelli.inspect(source).classes == {"type": {"Goya": 2, "Miró": 1}}
    works = morelli.inspect(source, column="author=folder").works
    assert [(work["author"], work["split"], work.get("type")) for work in works] == [
        ("Goya", "test", None),
        ("Goya", "train", None),
        ("Miró", "train", None),
    ]


@pytest.mark.parametrize(
    "cell",
    [
        "scans/Été 1.jpg",
        "Été 1.jpg",
        "SCANS\\ÉTÉ 1.JPG",
        " ./scans/Été 1.jpg",
        "Été 1",
        "Été 1.tif",
        "D:\\export\\scans\\Été 1.jpg",
    ],
)
def test_a_path_is_found_as_people_write_it(tmp_path, cell):
    name = unicodedata.normalize("NFD", "scans/Été 1.jpg")
    save_pictures(tmp_path, [name, "scans/other.jpg"])
    result = morelli.inspect(write_rows(tmp_path / "c.csv", [{"id": "1", "image": cell}]))
    assert images_by_id(result, tmp_path) == {"1": [name]}


def test_a_name_is_never_matched_by_a_guess(tmp_path):
    save_pictures(tmp_path, ["box1/1.jpg", "box2/1.jpg", "box2/2.jpg"])
    rows = [{"image": name} for name in ("1.jpg", "box1/2.jpg", "box2/2.jpg")]
    result = morelli.inspect(write_rows(tmp_path / "c.csv", rows))
    assert [work["id"] for work in result.works] == ["box2/2.jpg"]
    assert ["could be" in result.problems[0].reason, "no such file" in result.problems[1].reason] == [True, True]


def test_a_catalog_cannot_name_a_file_outside_its_folder(tmp_path):
    save_pictures(tmp_path, ["private.jpg", "export/own.jpg"])
    outside = tmp_path / "private.jpg"
    cells = ["own.jpg", "../private.jpg", str(outside), outside.as_uri(), f"zip://private.jpg::{tmp_path}/a.zip"]
    catalog = write_rows(tmp_path / "export/c.csv", [{"image": cell} for cell in cells])
    result = morelli.inspect(catalog)
    assert [work["id"] for work in result.works] == ["own.jpg"]
    assert len(result.problems) == 4
    assert str(outside) in [work["image"] for work in morelli.inspect(catalog, images=tmp_path).works]


def test_accession_numbers_find_their_files_and_views(tmp_path):
    names = ["1979_486_1.jpg", "1979.486.1_2.jpg", "1979.486.1 verso.jpg", "1979.486.10.jpg", "1979.486.1.2.jpg"]
    save_pictures(tmp_path, [*names, "00123.jpg", "N05/front.jpg"])
    numbers = ["1979.486.1", "1979.486.10", "123", "n05", "2001.1"]
    result = morelli.inspect(write_rows(tmp_path / "c.csv", [{"Accession No.": number} for number in numbers]))
    assert images_by_id(result, tmp_path) == {
        "1979.486.1": ["1979_486_1.jpg", "1979.486.1 verso.jpg", "1979.486.1_2.jpg"],
        "1979.486.10": ["1979.486.10.jpg"],
        "123": ["00123.jpg"],
        "n05": ["N05/front.jpg"],
    }
    assert [problem.id for problem in result.problems] == ["2001.1"]
    assert "1979.486.1.2.jpg" in result.notes[0]


def test_a_work_has_the_images_of_its_cell_its_columns_and_its_rows(tmp_path):
    save_pictures(tmp_path, [f"{number}.jpg" for number in range(7)])
    rows = [
        {"id": "A", "image": "0.jpg; 1.jpg", "artist": "Anne"},
        {"id": "B", "image": "2.jpg", "Image 2": "3.jpg"},
        {"id": "A", "image": "4.jpg", "artist": ""},
        {"id": "A", "image": "5.jpg", "artist": "Someone else"},
    ]
    result = morelli.inspect(write_rows(tmp_path / "c.csv", rows))
    assert images_by_id(result, tmp_path) == {"A": ["0.jpg", "1.jpg", "4.jpg"], "B": ["2.jpg", "3.jpg"]}
    assert "another author" in result.problems[0].reason


def test_a_folder_with_two_catalogs_is_ambiguous(tmp_path):
    save_pictures(tmp_path, ["a.jpg"])
    for name in ("old.csv", "new.csv"):
        write_rows(tmp_path / name, [{"image": "a.jpg"}])
    with pytest.raises(MorelliError, match=r"several catalogs: new\.csv, old\.csv"):
        morelli.inspect(tmp_path)


def test_any_file_name_is_ingested(tmp_path):
    names = ["a [1]*?.jpg", "100%20#1::x.jpg", "絵 🎨.jpg", "line\nbreak.jpg", "=1+1.jpg", "really a jpeg.png"]
    names += [os.fsdecode(b"caf\xe9.jpg")] if sys.platform == "linux" else []
    save_pictures(tmp_path / "scans", names)
    result = morelli.ingest(tmp_path / "scans", "odd")
    assert (result.works, result.rejected) == (len(names), [])


def test_a_zip_entry_lands_nowhere(tmp_path):
    (tmp_path / "in").mkdir()
    with zipfile.ZipFile(tmp_path / "in/a.zip", "w") as archive:
        for seed, name in enumerate(["fine.jpg", "../escaped.jpg", f"{tmp_path}/absolute.jpg"]):
            archive.writestr(name, encoded(picture(seed)))
    assert morelli.ingest(tmp_path / "in/a.zip", "zip").works == 3
    assert list(tmp_path.rglob("*.jpg")) == []


def test_archives_and_entries_over_their_limits_are_refused(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("fine.jpg", encoded(picture()))
        archive.writestr("huge.jpg", bytes(10**6))
    monkeypatch.setattr(locations, "MAX_FILE_BYTES", 10**5)
    assert "over the limit" in morelli.ingest(tmp_path / "a.zip", "zip").rejected[0].reason
    monkeypatch.setattr(locations, "MAX_ARCHIVE_BYTES", 10**5)
    with pytest.raises(MorelliError, match="unpacks to more than"):
        morelli.inspect(tmp_path / "a.zip")


def test_a_row_without_an_image_takes_none_that_is_anothers(tmp_path):
    save_pictures(tmp_path, ["2019/a.jpg", "12-345.jpg"])
    result = morelli.inspect(
        write_rows(tmp_path / "c.csv", [{"id": 1, "image": "2019/a.jpg"}, {"id": 2019}, {"id": 12}])
    )
    assert [problem.id for problem in result.problems] == ["2019", "12"]


def test_images_are_found_in_a_folder_that_was_renamed(tmp_path):
    save_pictures(tmp_path / "scans", ["a.jpg", "b.jpg"])
    catalog = write_rows(tmp_path / "c.csv", [{"image": "../images/a.jpg"}, {"image": "C:\\2020\\b.jpg"}])
    assert [work["id"] for work in morelli.inspect(catalog).works] == ["scans/a.jpg", "scans/b.jpg"]


def test_each_split_folder_may_have_its_own_table(tmp_path):
    save_pictures(tmp_path, ["train/1.jpg", "test/1.jpg"])
    for split in ("train", "test"):
        write_rows(tmp_path / split / "metadata.csv", [{"file_name": "1.jpg"}])
    assert {work["id"]: work["split"] for work in morelli.inspect(tmp_path).works} == {
        "train/1.jpg": "train",
        "test/1.jpg": "test",
    }


def test_stray_files_and_morellis_own_do_not_change_the_classes(tmp_path):
    folder = tmp_path / "art"
    save_pictures(folder, [f"images/{kind}/{number}.jpg" for kind in ("a", "b", "Unsorted") for number in range(15)])
    (folder / "logo.jpg").write_bytes(encoded(picture(99)))
    (folder / "meta.json").write_text('{"id": "set-1", "title": "My pictures"}')
    morelli.build(folder, "art", recipe="tiny", model="mtl", report=False)
    morelli.review(out=folder / "suggestions.xlsx")
    morelli.embed(out=folder / "embeddings.parquet")
    assert morelli.inspect(folder).classes == {"type": {"a": 15, "b": 15}}


def test_a_zip_from_macos_keeps_its_accents(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("DXXrer/a.jpg", encoded(picture()))
        archive.writestr("Goya/b.jpg", encoded(picture(1)))
    (tmp_path / "a.zip").write_bytes((tmp_path / "a.zip").read_bytes().replace(b"DXXrer", "Dürer".encode()))
    assert set(morelli.inspect(tmp_path / "a.zip").classes["type"]) == {"Dürer", "Goya"}
    assert morelli.ingest(tmp_path / "a.zip", "mac").works == 2
