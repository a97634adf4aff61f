"""report.html in a real Chromium, as a file and without a network."""

import shutil

import pytest

from tests import small

pytestmark = pytest.mark.system

OFFLINE = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE.split())


@pytest.fixture
def visit(browser):
    """Opens a run's page. Afterwards it must have raised no error and asked for nothing but itself."""
    complaints, contexts = [], []

    def open_page(run, width=1280, **options):
        contexts.append(
            browser.new_context(viewport={"width": width, "height": 800}, offline=True, **options)
        )
        tab, url = contexts[-1].new_page(), (run / "report.html").as_uri()
        tab.on("pageerror", complaints.append)
        tab.on("console", complaints.append)
        tab.on("request", lambda asked: asked.url.startswith((url, "data:")) or complaints.append(asked.url))
        tab.goto(url)
        return tab

    yield open_page
    for context in contexts:
        context.close()
    assert complaints == []


def open_everything(tab):
    tab.evaluate("document.querySelectorAll('details').forEach((own) => (own.open = true))")


@pytest.mark.parametrize("width", [320, 800, 1600])
def test_pictures_load_and_nothing_overflows(visit, awkward, width):
    tab = visit(awkward[1], width)
    open_everything(tab)
    widths = tab.evaluate(
        """() => Promise.all([...document.images].map((own) => {
            own.loading = "eager";
            return own.decode().then(() => own.naturalWidth);
        }))"""
    )
    assert len(widths) > 40
    assert min(widths) > 70
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    assert tab.evaluate("window.ran") is None


def test_finding_sorting_and_the_map(visit, copied, tmp_path):
    table, run = copied
    rows = [row | {"path": str(table.parent / row["path"])} for row in small.read_rows(table)]
    for number, row in enumerate(rows):
        row["labels"] += f";Trip {number % 5}" if row["split"] else ""
    small.run(small.write_rows(tmp_path / "own.csv", rows), run)
    tab = visit(run)
    names = tab.locator(".concept:visible .name")
    tab.get_by_label("Order").select_option(label="Strongest first")
    assert not names.first.inner_text().startswith("Trip")
    tab.get_by_label("Find a concept").fill("tRIP ")
    assert sorted(names.all_inner_texts()) == [f"Trip {number}" for number in range(5)]

    tab.get_by_label("Highlight a concept").select_option(label="lake")
    lit = tab.locator("#cells span:not(.dimmed)")
    lakes = {row["path"] for row in small.read_rows(run / "annotations.csv") if "lake" in row["labels"]}
    assert {cell.get_attribute("title") for cell in lit.all()} == {
        "…/" + path.rpartition("/")[2] for path in lakes
    }
    lit.first.hover()
    assert "lake" in tab.locator("#pointed").inner_text().rpartition(":")[2]


def test_without_scripts_it_can_still_be_read(visit, finished):
    tab = visit(finished[1], java_script_enabled=False)
    second = tab.locator(".concept").nth(1)
    second.locator("summary").first.click()
    assert second.locator("img").first.is_visible()
    assert second.locator(".verdict").is_visible()
    assert not tab.locator("select:visible").count()
