"""The page in Chromium, and the API under schemathesis, on a real server."""

import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from helpers import MARKUP, application, running
from morelli.serving.access import Access

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on PATH")
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def url(museum_once):
    with running(application(museum_once)) as url:
        yield url


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """It fails its test if a script throws, the page's policy blocks something, or it asks another host."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda sent: re.match("http://127.0.0.1|data:|blob:", sent.url) or faults.append(sent.url))
    yield page
    page.close()
    assert faults == []


def test_schemathesis_finds_no_500_and_no_answer_outside_the_schema(url, painted, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    (tmp_path / "schemathesis.toml").write_text('[parameters]\nid = "no. 4"\ncollection = "art"\n')
    arguments = ["--checks", checks, "--seed", "0", "--max-examples", "15", "--phases", "coverage,fuzzing"]
    done = subprocess.run(
        ["schemathesis", "run", f"{url}/openapi.json", *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout


@needs_chromium
def test_search_by_keyboard_keeps_its_query_in_the_address_and_has_no_end(page, url):
    page.goto(url)
    expect(page.get_by_text("150 works")).to_be_visible()
    while page.locator(".card").count() < 150:
        page.locator("footer").scroll_into_view_if_needed()
    page.keyboard.press("/")
    page.keyboard.type("portrait")
    page.keyboard.press("Enter")
    page.get_by_label("School").select_option("Woodland")
    expect(page).to_have_url(f"{url}/?q=portrait&school=Woodland")
    page.reload()
    expect(page.locator(".card").first).to_contain_text(re.compile("portrait.*(Elke|Fenn)"))
    page.locator(".card a").first.press("Enter")
    expect(page.locator("h1")).to_contain_text("Synthetic portrait")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("portrait")


@needs_chromium
def test_search_by_a_dropped_picture(page, url):
    page.goto(url)
    expect(page.locator(".card").first).to_be_visible()
    page.evaluate("""async () => {
        const dataTransfer = new DataTransfer(), picture = await fetch("/v1/works/no. 4/image");
        dataTransfer.items.add(new File([await picture.blob()], "mine.jpg"));
        dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }""")
    expect(page.get_by_text("look like mine.jpg")).to_be_visible()
    expect(page.locator(".card").first).to_contain_text("no. 4")


@needs_chromium
def test_a_work_shows_its_title_as_text_and_leads_through_the_graph(page, url):
    page.goto(f"{url}/?q=onerror")
    expect(page.locator(".card cite").first).to_have_text(MARKUP)
    page.locator(".card a").first.click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator(".answers tr", has_text="School")).to_contain_text(re.compile(r"(Northern.*){2}\d+%"))
    expect(page.locator(".card")).to_have_count(12)
    page.wait_for_function("() => document.querySelector('.wall img').naturalWidth === 224")
    assert page.locator("img[src=x]").count() == 0
    page.locator(".node", has_text="Ada Stipple").click()
    expect(page.locator(".summary")).to_contain_text("25 works")


@needs_chromium
def test_analyse_a_picture_and_a_file_that_is_none(page, url, painted):
    page.goto(f"{url}/?view=analyse")
    page.locator("input[type=file]").set_input_files(painted / "images/004.jpg")
    expect(page.get_by_role("heading", name="Probably fresco")).to_be_visible()
    expect(page.locator("img.heatmap")).to_be_visible()
    expect(page.locator(".card").first).to_contain_text("no. 4")
    page.locator("input[type=file]").set_input_files(painted / "catalog.csv")
    expect(page.get_by_role("alert")).to_contain_text("not a JPEG")


@needs_chromium
def test_the_map_is_coloured_zoomed_and_opened_from_the_keyboard(page, url):
    page.goto(f"{url}/?view=map")
    page.get_by_label("Colour by").select_option("school")
    expect(page.locator(".legend li")).to_have_count(3)
    expect(page).to_have_url(f"{url}/?view=map&colour=school")
    before = page.locator("canvas").screenshot()
    page.locator("canvas").press("+")
    expect(page.locator(".tip")).to_be_visible()
    assert page.locator("canvas").screenshot() != before
    page.locator("canvas").press("Enter")
    expect(page.get_by_role("heading", name="Similar works")).to_be_visible()


@needs_chromium
@pytest.mark.parametrize("query", ["", "view=work&id=no. 4", "view=analyse", "view=map"])
def test_no_view_is_wider_than_a_phone(page, url, query):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{url}/?{query}", wait_until="networkidle")
    expect(page.locator("h1")).to_have_count(1)
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360


@needs_chromium
def test_the_docs_work_offline(page, url):
    page.goto(f"{url}/docs")
    expect(page.get_by_text("/v1/classify").first).to_be_visible()


@needs_chromium
def test_the_page_asks_for_a_key_where_there_is_one(page, museum_once):
    with running(application(museum_once, Access.of("open; sesame", public=False))) as url:
        page.goto(url)
        page.get_by_label("The key").fill("barley")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("not the key")
        page.get_by_label("The key").fill("open; sesame")
        page.keyboard.press("Enter")
        page.wait_for_function("() => document.querySelector('.card img')?.naturalWidth > 0")
