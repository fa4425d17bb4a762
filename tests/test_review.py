import zipfile

import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageOps
from python_calamine import load_workbook

import morelli
from helpers import encoded, read_rows, write_rows

FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", "\t=1", "x;=1+1", "<r><t>markup</t></r>"]


@pytest.fixture
def rows(source):
    """A catalog with gaps, a wrong school, a lost image, a copy, and private cells that look like formulas."""
    rows = read_rows(source / "catalog.csv")
    for at, row in enumerate(rows):
        row |= {
            "Accession Number": f"{at:04}",
            "Donor": FORMULAS[at % len(FORMULAS)],
            "Value": "1200",
            "truth": row["school"],
        }
        row["school"] = "" if at % 5 == 1 else row["school"]
    rows[0]["school"] = "Southern"
    rows[3]["image"] = "lost.jpg"
    copy = ImageOps.contain(Image.open(source / rows[10]["image"]), (200, 200))
    (source / "copy.jpg").write_bytes(encoded(copy, quality=90))
    rows.append(rows[10] | {"image": "copy.jpg", "Accession Number": "copy"})
    morelli.build(write_rows(source / "catalog.csv", rows), "art", recipe="tiny", model="mtl", report=False)
    return rows


def test_the_workbook_has_the_users_rows_suggestions_mistakes_and_duplicates(rows, tmp_path):
    morelli.review(out=tmp_path / "out.xlsx")
    workbook = load_workbook(tmp_path / "out.xlsx")
    tables = {
        name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in workbook.sheet_names
    }
    suggestions, mistakes, duplicates = ([dict(zip(t[0], row, strict=True)) for row in t[1:]] for t in tables.values())
    assert [{key: row[key] for key in rows[0]} for row in suggestions] == [row | {"Value": 1200} for row in rows]
    assert "no such file" in suggestions[3]["problem"]
    filled = [row for row in suggestions if not row["school"] and row["suggested school"]]
    assert len(filled) > 25
    assert all(row["suggested school"] == row["truth"] for row in filled)
    assert ("0000", "Southern", "Northern") in [(row["id"], row["catalog says"], row["suggested"]) for row in mistakes]
    assert (duplicates[0]["id"], duplicates[0]["other id"]) == ("0010", "copy")
    with zipfile.ZipFile(tmp_path / "out.xlsx") as archive:
        assert not any(b"<f>" in archive.read(name) for name in archive.namelist())


def test_csv_cells_are_inert_and_parquet_cells_are_exact(rows, tmp_path):
    files = morelli.review(out=tmp_path / "out.csv").files
    assert [file.rpartition("/")[2] for file in files] == ["out.csv", "out.mistakes.csv", "out.duplicates.csv"]
    assert [row["Donor"] for row in read_rows(files[0])[:6]] == [*(f"'{cell}" for cell in FORMULAS[:5]), FORMULAS[5]]
    morelli.review(out=tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet", columns=list(rows[0])).to_pylist() == rows


def test_a_higher_precision_leaves_more_cells_empty(rows):
    filled = [
        sum(map(bool, morelli.review(precision=precision).sheets[0].columns["suggested type"]))
        for precision in (0, 0.7, 0.999)
    ]
    assert filled[0] == len(rows) - 1 > filled[1] > filled[2] == 0


def test_the_catalog_itself_is_never_overwritten_nor_the_output_read_as_one(rows, source):
    with pytest.raises(morelli.MorelliError, match="own catalog"):
        morelli.review(out=source / "catalog.csv")
    morelli.review(out=source / "suggestions.csv")
    assert morelli.ingest(source, "art").updated == 0


def test_a_collection_without_labels_still_gets_its_duplicates(source):
    (source / "images/again.jpg").write_bytes((source / "images/000.jpg").read_bytes())
    morelli.build(source / "images", "bare", recipe="tiny", model="mtl", report=False)
    duplicates = morelli.review().sheets[2].columns
    assert (duplicates["id"][0], duplicates["other id"][0]) == ("000.jpg", "again.jpg")
