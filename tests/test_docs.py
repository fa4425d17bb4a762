"""The manual's examples, run in order on a small collection, with small stand-ins for the backbones."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest
import xlsxwriter
from PIL import Image

import morelli
from conftest import run_without_ray
from helpers import ROOT, application, read_rows, running, write_rows
from morelli.cli import answering, building, main
from morelli.models import pretrained
from morelli.training.loop import Trainer

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python|yaml)\n(.*?)^```", re.DOTALL | re.MULTILINE)
RUNS = re.compile(r"^(morelli|curl) |^import morelli", re.MULTILINE)


def make_quick(monkeypatch, request):
    load = pretrained.load_pretrained
    resnet, siglip = map(request.getfixturevalue, ("small_resnet", "small_siglip"))
    monkeypatch.setattr(
        pretrained, "load_pretrained", lambda name, taps: load(resnet if "timm" in name else siglip, taps)
    )
    monkeypatch.setattr(Trainer, "finished", property(lambda trainer: bool(trainer.history)))
    monkeypatch.setattr("morelli.pipeline._report", lambda collection: None)
    for module in (answering, building):
        monkeypatch.setattr(module, "serve_until_stopped", lambda *arguments, **options: None)


@pytest.fixture(scope="module")
def desk(painted, tmp_path_factory, request):
    """A folder with the files that the examples name, and a store in which they are built."""
    folder, rows = tmp_path_factory.mktemp("desk"), read_rows(painted / "catalog.csv")
    shutil.copytree(painted / "images", folder / "scans")
    media = {"landscape": "oil", "portrait": "watercolour", "still-life": "pencil"}
    with xlsxwriter.Workbook(folder / "export.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(
            0, 0, ["Accession Number", "Image", "Title", "Artist", "Type", "School", "Date", "Medium", "Style"]
        )
        for at, row in enumerate(rows, start=1):
            known = [row[name] for name in ("title", "author", "type", "school")]
            rest = [row["timeframe"][:4], media[row["type"]], "broad" if at % 2 else "fine"]
            sheet.write_row(at, 0, [f"1979.486.{at}", row["image"].removeprefix("images/"), *known, *rest])
    for name in ("new.tif", "scan.tif", "photo.jpg", "painting.jpg"):
        Image.open(painted / "images/000.jpg").save(folder / name)
    write_rows(folder / "rough.csv", [{"id": "1979.486.1"}])
    with pytest.MonkeyPatch.context() as monkeypatch:
        run_without_ray(monkeypatch)
        make_quick(monkeypatch, request)
        morelli.build(folder / "export.xlsx", "prints", images=folder / "scans", store=folder / "store")
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if RUNS.search(page.read_text())], ids=lambda page: page.name)
def test_the_examples_run(page, desk, store, monkeypatch, request):
    shutil.copytree(desk / "store", store)
    make_quick(monkeypatch, request)
    monkeypatch.chdir(desk)
    monkeypatch.setattr(sys, "argv", ["morelli"])
    for language, text in BLOCK.findall(page.read_text()):
        lines = [shlex.split(line, comments=True) for line in text.replace("\\\n", "").splitlines() if RUNS.match(line)]
        if language == "yaml" and (name := re.match(r"# (\S+\.yaml)", text)):
            (desk / name[1]).write_text(text)
        elif language == "python" and lines:
            exec(text, {})
        elif lines and lines[0][0] == "curl":
            with running(application()) as url:
                for line in lines:
                    command = [word.replace("http://127.0.0.1:8000", url) for word in line]
                    subprocess.run([*command, "--fail", "--silent", "--noproxy", "*"], check=True, capture_output=True)
        else:
            for line in lines:
                with pytest.raises(SystemExit) as stop:
                    main(*line[1:])
                assert stop.value.code == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)(.*?)\)", page.read_text())):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
