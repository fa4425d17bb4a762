import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
import xlwt
from hypothesis import given
from hypothesis import strategies as st

import morelli
from helpers import SHARED, needs_shared, save_pictures, write_rows
from morelli import MorelliError
from morelli.collection import catalogs
from morelli.collection.delimited import read_delimited
from morelli.collection.labels import Classes
from morelli.collection.works import SourceOptions

HEADER = ["Accession Number", "Image", "Title", "Artist", "Object Date", "Valuation"]
ROWS = [
    ["007", "a.jpg", 'Café, "at night"; study', "Albrecht Dürer", "c. 1505", "1200"],
    ["1930.500", "b.jpg", "Two\nlines &amp; more", "ALBRECHT  DÜRER", "1886–7", "5"],
    ["9", "c.jpg", "Señora", "Unknown artist", "1630s", ""],
]
EXPECTED = [
    {"id": "007", "title": 'Café, "at night"; study', "author": "Albrecht Dürer", "timeframe": "1501-1550"},
    {"id": "1930.500", "title": "Two lines & more", "author": "Albrecht Dürer", "timeframe": "1851-1900"},
    {"id": "9", "title": "Señora", "author": None, "timeframe": "1601-1650"},
]
TABLE = [HEADER, *ROWS]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
UNTIDY = [
    ["Paintings export, March"],
    [],
    [header.upper() + " " for header in HEADER],
    ROWS[0],
    [""] * 6,
    *ROWS[1:],
    [],
]


def delimited(rows=TABLE, encoding="utf-8", before="", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return (before + text.getvalue()).encode(encoding)


def xlsx(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, [9 if cell == "9" else cell for cell in row])
    return file.getvalue()


def xls():
    workbook, file = xlwt.Workbook(), io.BytesIO()
    sheet = workbook.add_sheet("Works")
    for number, row in enumerate(TABLE):
        for at, cell in enumerate(row):
            sheet.write(number, at, cell)
    workbook.save(file)
    return file.getvalue()


def parquet():
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(RECORDS), file)
    return file.getvalue()


SAVED = {
    "plain.csv": delimited(),
    "bom.CSV": delimited(encoding="utf-8-sig"),
    "windows.csv": delimited(encoding="cp1252", delimiter=";"),
    "unicode.txt": delimited(encoding="utf-16", delimiter="\t"),
    "big-endian.tsv": delimited(encoding="utf-16-be", delimiter="\t"),
    "hint.csv": delimited(before="sep=;\r\n", delimiter=";"),
    "pipes.csv": delimited(delimiter="|", quoting=csv.QUOTE_ALL, lineterminator="\r"),
    "untidy.csv": delimited(UNTIDY),
    "trailing.csv": delimited([[*row, "", ""] for row in TABLE]),
    "plain.xlsx": xlsx(Works=TABLE),
    "untidy.xlsx": xlsx(Notes=[["Read me"]], Works=UNTIDY),
    "old.xls": xls(),
    "table.parquet": parquet(),
    "list.json": json.dumps(RECORDS).encode(),
    "wrapped.json": json.dumps({"total": 3, "data": RECORDS}, indent=1, ensure_ascii=False).encode("utf-8-sig"),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, RECORDS)).replace('"1930.500"', "1930.500").encode(),
}


@pytest.fixture
def inspect(tmp_path):
    save_pictures(tmp_path, ["a.jpg", "b.jpg", "c.jpg"])

    def inspect(data, name="catalog.csv", **options):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return morelli.inspect(tmp_path / name, **options)

    return inspect


@pytest.mark.parametrize("name", SAVED)
def test_a_catalog_reads_the_same_however_it_was_saved(inspect, name):
    result = inspect(SAVED[name], name)
    assert [{key: work.get(key) for key in EXPECTED[0]} for work in result.works] == EXPECTED
    assert result.problems == []
    assert [header.lower() for header in result.private_columns] == ["valuation"]
    assert "1200" not in json.dumps(result.works)


CELLS = st.text(st.sampled_from('ab,;\t|" \n\ré'), max_size=8).map(lambda text: text.lstrip(" "))


@given(st.lists(st.lists(CELLS, min_size=3, max_size=3), max_size=6), st.sampled_from(",;\t|"))
def test_whatever_a_csv_writer_wrote_is_read_back(rows, separator):
    table = [["image", "title", "artist"], *rows]
    assert [row.cells for row in read_delimited(delimited(table, delimiter=separator).decode(), ())] == table


@given(st.text(st.sampled_from('ab,;\t"\n\r{}[]:1'), max_size=60), st.sampled_from(["c.csv", "c.json"]))
def test_any_text_gives_a_rectangular_table_or_a_message(text, name):
    try:
        catalog = catalogs.read_catalog(name, text.encode(), SourceOptions())
    except MorelliError:
        return
    assert all(len(row.cells) == len(catalog.headers) for row in catalog.rows)


@pytest.mark.parametrize(
    ("middle", "reason"),
    [
        ('b.jpg,"Never closed,Anne', "quotation mark"),
        ("b.jpg,Ships, at sea,Anne", "4 cells under 3 headers"),
        ("image,title,artist", "repeats the header"),
        ("gone.jpg,Lost,Anne", "no such file"),
        ("a.jpg,One,Anne", "repeats the work of row 2"),
        (",No picture,Anne", "neither an image"),
    ],
)
def test_a_bad_row_is_named_and_costs_only_itself(inspect, middle, reason):
    result = inspect(f'image,title,artist\na.jpg,One,Anne\n{middle}\nc.jpg,"Three, too",Anne\n')
    assert [work["title"] for work in result.works] == ["One", "Three, too"]
    [problem] = result.problems
    assert problem.row == 3
    assert reason in problem.reason


def test_quotes_that_are_part_of_the_text_stay(inspect):
    result = inspect('image\ttitle\na.jpg\t"Mona Lisa" after Leonardo\nb.jpg\tRuler, 12"\nc.jpg\tPlain\n', "c.tsv")
    assert [work["title"] for work in result.works] == ['"Mona Lisa" after Leonardo', 'Ruler, 12"', "Plain"]


def test_a_row_torn_at_a_line_break_is_named_with_all_its_pieces(inspect):
    text = "id;image;size;artist;date\n1;a.jpg;3 cm;Anne;1900\n"
    text += '2;b.jpg;H 2;;\nW 3;;;;\nD 4";Bea;1901;;\n3;c.jpg;1 cm;Cy;1902\n'
    result = inspect(text)
    assert [problem.row for problem in result.problems] == [3, 4, 5]
    assert [work["id"] for work in result.works] == ["1", "3"]


def test_a_damaged_json_line_costs_only_itself(inspect):
    result = inspect('{"image": "a.jpg"}\n{"image": "b.j\n{"Image": "c.jpg"}\n', "c.jsonl")
    assert [work["id"] for work in result.works] == ["a.jpg", "c.jpg"]
    assert [problem.row for problem in result.problems] == [2]


def test_another_code_page_is_read_when_named(inspect):
    data = "image,artist\na.jpg,Иван Шишкин\n".encode("cp1251")
    assert inspect(data, encoding="cp1251").works[0]["author"] == "Иван Шишкин"


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("", {}, "is empty"),
        ("image,title\n", {}, "no rows"),
        ("a.jpg,One\nb.jpg,Two\n", {}, "no header row"),
        ("colour,weight\nred,3\n", {}, "--column image=HEADER"),
        (delimited(), {"column": "author=Painter"}, "no column 'Painter'"),
        (delimited(), {"column": "colour=Title"}, "FIELD is one of"),
        (delimited(), {"encoding": "klingon"}, "--encoding klingon"),
        (delimited(), {"colum": "x"}, "no setting 'colum'"),
        (xlsx(Paintings=TABLE, Prints=TABLE), {}, "--sheet"),
        (xlsx(Works=TABLE)[:-200], {}, "cannot be read as a workbook"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_what_cannot_be_read_gets_a_message_with_the_cure(inspect, data, options, message):
    with pytest.raises(MorelliError, match=message):
        inspect(data, **options)


def test_a_catalog_over_the_limit_is_refused(inspect, monkeypatch):
    monkeypatch.setattr(catalogs, "MAX_CATALOG_BYTES", 50)
    with pytest.raises(MorelliError, match="over the limit"):
        inspect(delimited())


def test_columns_can_be_chosen_learned_and_published(inspect):
    text = "Scan,Hand,Artist,Gallery Room,Credit,Donor\na.jpg,Anne,x,Blue,Gift,Secret\n"
    result = inspect(text, column={"author": "hand"}, attribute="gallery room", publish=["Credit"])
    [work] = result.works
    assert (work["id"], work["author"], work["gallery_room"], work["credit"]) == ("a.jpg", "Anne", "Blue", "Gift")
    assert result.private_columns == ["Artist", "Gallery Room", "Donor"]


def test_a_workshop_is_not_its_master(inspect, tmp_path):
    rows = [("a.jpg", "", "Rubens"), ("b.jpg", "Workshop of", "Rubens"), ("c.jpg", "", "after Rubens")]
    result = inspect(delimited([("Image", "Artist Prefix", "Artist Display Name"), *rows]))
    assert result.classes["author"] == {"Rubens": 1, "Workshop of Rubens": 1, "after Rubens": 1}


def test_dates_fill_only_timeframes_of_their_own_kind(tmp_path):
    save_pictures(tmp_path, ["a.jpg", "b.jpg"])
    for given_label, filled in (("1601–1650", "1601–1650"), ("Baroque", None)):
        rows = [{"image": "a.jpg", "timeframe": given_label, "date": "1700"}, {"image": "b.jpg", "date": "1630"}]
        works = morelli.inspect(write_rows(tmp_path / "c.csv", rows)).works
        assert [work.get("timeframe") for work in works] == [given_label, filled]


@needs_shared
def test_semart_keeps_its_classes_and_its_scored_works():
    result = morelli.inspect(SHARED / "semart", images="https://images.example/{}")  # inspect fetches nothing
    training = [work for work in result.works if work["split"] == "train"]
    known = {name: Classes.from_training(name, [work[name] for work in training], 11).known for name in result.classes}
    assert {name: len(labels) for name, labels in known.items()} == {
        "type": 10,
        "school": 24,
        "timeframe": 17,
        "author": 349,
    }
    assert "UNKNOWN MASTER, Italian" in known["author"]
    assert sum(work["split"] == "test" and "author" in work for work in result.works) == 1069
    assert result.problems == []


@needs_shared
def test_museum_exports_are_read_and_their_damage_is_named():
    assert len(morelli.inspect(SHARED / "exports/aic-someArtworks.csv").works) == 422
    assert morelli.inspect(SHARED / "exports/aic-api.jsonl").works[0]["author"] == "Meindert Hobbema"
    met = morelli.inspect(SHARED / "exports/met-resaved.csv")
    assert {330, 331, 332, 458, 459} <= {problem.row for problem in met.problems}
    assert len(met.works) + len(met.problems) == 999
    assert not [work["id"] for work in met.works if " cm" in work["id"]]


def test_two_stray_quotes_do_not_swallow_the_rows_between_them(inspect):
    result = inspect('image,title,artist\na.jpg,"Sun,Anne\nb.jpg,Moon,Bea\nc.jpg,Panel 12",Cy\n')
    assert [work["author"] for work in result.works] == ["Anne", "Bea", "Cy"]


def test_a_usual_header_over_other_content_is_not_mapped(inspect):
    result = inspect(
        "Image,Filename,Subset,Comments,Damage\n30 x 40 cm,a.jpg,Prints,insured,None\n", attribute="Damage"
    )
    assert result.columns == {"image": "Filename", "damage": "Damage"}
    assert result.classes == {"damage": {"None": 1}}


def test_different_works_under_one_id_are_not_merged(inspect):
    result = inspect("id,image,title\nTEMP,a.jpg,Sun\nTEMP,b.jpg,Moon\n7,c.jpg,Star\n7,a.jpg,Sea\n")
    assert [work["id"] for work in result.works] == ["a.jpg", "b.jpg", "7"]
    assert "another title" in result.problems[0].reason
