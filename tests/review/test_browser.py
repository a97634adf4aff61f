"""The review page in Chromium and Firefox, on the real server."""

import json
import signal

import pytest
from selenium.webdriver import Keys

import htvw_dask
from htvw_dask.api.running import Request, run_steps
from htvw_dask.publish.exports.tables import read_annotations
from tests import small
from tests.review.browsing import PROGRAMS, Page, reviewing, start_browser

pytestmark = pytest.mark.system
ANSWERED = ".tile:is([data-state=yes], [data-state=no])"
MARKUP = "<img src=x onerror=window.ran=1> 湖"


@pytest.fixture(scope="module", params=PROGRAMS)
def page(request):
    with start_browser(request.param) as browser:
        browser.set_window_size(1360, 900)
        yield Page(browser)


def said(folder, concept):
    answers = htvw_dask.open_run(folder).answers.concepts[concept].photos
    return {answer.path: answer.value for answer in answers.values()}


def test_from_nothing_to_saved_labels(page, table, tmp_path):
    request = Request(
        str(table.with_name("photos")), str(out := tmp_path / "run"), small.SMALL, index_only=True
    )
    run_steps(request, "threads", None, quiet=True)
    with reviewing(out) as (process, address):
        page.browser.get(address)
        page.click(".group")
        page.click(".tile")
        page.press("m")
        page.shows("h1", "Like this photo")
        examples = page.paths()[:4]
        page.all(".picture.loaded")
        page.press(*[Keys.ARROW_RIGHT, "x"] * 4, "l")
        page.one("dialog input").send_keys(MARKUP, Keys.ENTER)
        page.click("#concepts a", MARKUP)
        page.shows("h1", MARKUP)
        page.all(".questions .tile")
        page.press(Keys.SPACE)
        page.shows(".lightbox h2", page.paths()[0])
        page.until(lambda: page.one(".stage img").get_property("naturalWidth"))
        page.press(Keys.ESCAPE)
        page.until(lambda: not page.find("dialog"))
        page.until(lambda: page.one(".figures b").text.isdigit())
        found = int(page.one(".figures b").text)
        page.press("s")
        page.shows("dialog", "--format xmp")
        assert page.browser.execute_script("return window.ran") is None
        process.send_signal(signal.SIGINT)
        assert process.wait() in (0, 130)
    labelled = {path for path, labels, _ in read_annotations(str(out)) if labels == [MARKUP]}
    assert set(examples) <= labelled
    assert len(labelled - set(examples)) == found


def test_keys_answer_and_what_is_confirmed_outlasts_a_kill(page, folder, truth):
    with reviewing(folder) as (process, address):
        page.browser.get(address)
        first = page.paths(".questions .tile")
        page.press(*("y" if truth[path] == "cat" else "n" for path in first[:5]), "r")
        page.until(lambda: len(page.find(ANSWERED)) == len(first))
        page.press("u")
        page.until(lambda: len(page.find(ANSWERED)) == 5)
        page.press(Keys.ENTER)
        page.until(lambda: not set(page.paths()) & set(first))
        page.shows(".figures", "5\nanswers")

        here = page.browser.current_window_handle
        page.browser.switch_to.new_window("tab")
        page.browser.get(address)
        page.click("#concepts a", "dog")
        page.shows(".question", "dog")
        other = page.paths(".questions .tile")[0]
        page.click(".marks .yes")
        page.all(".tile[data-state='yes'][aria-busy='false']")
        page.browser.close()
        page.browser.switch_to.window(here)

        process.kill()
        process.wait()
        page.click(".marks .yes")
        page.shows("#toast", "1 change not recorded yet")
    assert said(folder, "cat") == {path: truth[path] == "cat" for path in first[:5]}
    assert said(folder, "dog") == {other: True}


def test_moving_photos_and_the_cut(page, folder):
    with reviewing(folder) as (_, address):
        page.browser.get(address)
        page.click(".tabs a", "Finds")
        moved = page.paths(".many .tile")[:2]
        for tile in page.all(".many .tile")[:2]:
            tile.click()
        page.click(".bar button", "Move to")
        page.click(".choices button", "dog")
        page.until(lambda: not page.find("dialog"))
        page.click(".tabs a", "Cut")
        page.shows("main h2", "nearest")
        page.one(".cut input").send_keys(Keys.HOME, *[Keys.ARROW_RIGHT] * 4)
        page.shows("main h2", "would get this label")
        page.shows(".verdict", "2%")
        found = int(page.one(".verdict b").text.split()[0])
        page.click(".cut button", "Use this cut")
        page.shows(".cut button", "Let htvw choose")
        page.click("#save")
        page.shows("dialog", "Saved")
    assert (said(folder, "cat"), said(folder, "dog")) == (
        dict.fromkeys(moved, False),
        dict.fromkeys(moved, True),
    )
    assert (
        json.loads((folder / "metrics.json").read_text())["archive"]["per_concept"]["cat"]["found"] == found
    )


def test_a_tab_follows_what_another_did_to_its_concept(page, folder):
    with reviewing(folder) as (_, address):
        page.browser.get(address)
        page.shows("h1", "cat")
        asked = page.paths(".questions .tile")
        (other := htvw_dask.open_run(folder)).rename_concept("cat", "feline")
        other.add_concept("cat")
        page.press("y")
        page.all(".tile[data-state=yes]")
        page.shows("h1", "feline")
        assert (said(folder, "feline"), said(folder, "cat")) == ({asked[0]: True}, {})
        page.click(".actions button", "Merge")
        page.click("dialog option", "dog")
        page.click("dialog button", "Merge")
        page.shows("h1", "dog")
        assert said(folder, "dog") == {asked[0]: True}
        page.click(".actions button", "Remove")
        page.click("dialog button", "Remove")
        page.shows("h1", "Your archive")
        assert htvw_dask.open_run(folder).concepts == ["cat"]


def test_predictions_are_measured_in_the_page(page, folder, archive, tmp_path):
    table, _, truth = archive
    htvw_dask.predict(folder, table, new := tmp_path / "new", vectors=table.with_suffix(".npy"), quiet=True)
    with reviewing(new) as (_, address):
        page.browser.get(address)
        page.click(".measure button", "Start measuring")
        paths = page.paths(".questions .tile")
        page.press(*("y" if truth[path] == "cat" else "n" for path in paths[:11]), Keys.ENTER)
        page.shows(".measure .figures > :last-child b", "11")
        page.click(".measure a", "1 not judged")
        assert page.paths(".many .tile") == paths[11:]
        page.press(Keys.ARROW_RIGHT, "y" if truth[paths[11]] == "cat" else "n")
        page.click(".tabs a", "Measure")
        page.shows(".measure .figures > :last-child b", "12")
        counted = htvw_dask.count(new).set_index("concept").loc["cat"]
        page.shows(".measure .figures", f"{counted.low:.0f}–{counted.high:.0f}")
        page.shows(".measure .verdict", "more answers")
        page.press("u")
        page.shows(".measure a", "1 not judged")


def test_measuring_narrows_the_ranges_and_shows_no_score(page, folder, truth):
    with reviewing(folder) as (_, address):
        page.browser.get(address)
        page.click(".tabs a", "Measure")
        page.shows(".measure .verdict", "more answers")
        page.click(".measure button", "Start measuring")
        for n_pages in range(1, 4):
            paths = page.paths(".questions .tile")
            assert not page.find(".tile figcaption b, .tile[data-state=found]")
            page.press(*("y" if truth[path] == "cat" else "n" for path in paths[:11]), Keys.ENTER)
            page.shows(".measure .figures > :last-child b", str(11 * n_pages))
            page.until(lambda: page.paths(".questions .tile") != paths)  # noqa: B023
        measured = htvw_dask.open_run(folder).measure("cat")
        page.shows(".measure .figures", "{}–{}".format(*measured.count_range))
        page.click(".measure a", "3 not judged")
        page.shows(".count", "3 photos")
