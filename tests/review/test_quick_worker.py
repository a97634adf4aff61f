"""A person who works faster than the server, at random and in two tabs, against a model of what was meant."""

import logging
import random
import time
from contextlib import contextmanager
from threading import Thread

import pytest
from selenium.webdriver import ActionChains, Keys
from werkzeug.serving import make_server

import htvw_dask
from htvw_dask.review.server import make_app
from tests.review.browsing import Page, start_browser

pytestmark = pytest.mark.system
LOOK = """
const tiles = [...document.querySelectorAll(".tile")];
const focus = tiles.find((tile) => tile.ariaCurrent === "true");
focus?.scrollIntoView({ block: "center" });
return tiles.length && {
  concept: document.querySelector("h1").textContent, focus: focus?.ariaLabel,
  states: Object.fromEntries(tiles.map((tile) => [tile.ariaLabel, tile.dataset.state])),
  is_asking: Boolean(document.querySelector(".questions")),
  is_enlarged: Boolean(document.querySelector(".lightbox")),
  is_recording: document.querySelector("#saved").textContent.startsWith("Recording"),
  place: navigation.currentEntry.index,
};"""
MOVES = {
    "answer": 10,
    "arrow": 4,
    "click": 3,
    "undo": 3,
    "rest": 1,
    "go": 3,
    "enlarge": 1,
    "back": 1.5,
    "reload": 1,
}


@contextmanager
def slow_server(folder):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    app, delays = make_app(htvw_dask.open_run(folder), "secret", set()), random.Random(0)

    def delayed(environ, start_response):
        time.sleep(delays.uniform(0, 0.25) * ("/api/" in environ["PATH_INFO"]))
        return app(environ, start_response)

    server = make_server("127.0.0.1", 0, delayed, threaded=True)
    Thread(target=server.serve_forever).start()
    try:
        yield f"http://127.0.0.1:{server.port}/secret/"
    finally:
        server.shutdown()


class Worker(Page):
    """Each move looks at the screen, does something, and notes what that meant."""

    def __init__(self, browser, seed):
        super().__init__(browser)
        self.rng, self.actions = random.Random(seed), []

    @property
    def meant(self):
        said = {key: value for _, changes in self.actions for key, value in changes.items()}
        return {key: value for key, value in said.items() if value is not None}

    def mean(self, seen, paths, value):
        if paths:
            self.actions.append(
                (self.browser.current_window_handle, {(seen["concept"], path): value for path in paths})
            )

    def look(self):
        return self.until(lambda: self.browser.execute_script(LOOK))

    def agrees(self, seen):
        shown = {path: {"yes": True, "no": False}.get(state) for path, state in seen["states"].items()}
        return shown == {path: self.meant.get((seen["concept"], path)) for path in shown}

    def settle(self):
        self.until(lambda: not (seen := self.look())["is_recording"] and self.agrees(seen))

    def do_answer(self, seen):
        key, value = self.rng.choice([("y", True), ("n", False), ("n", False), (Keys.BACKSPACE, None)])
        self.press(key)
        self.mean(seen, [seen["focus"]] if seen["focus"] else [], value)

    def do_arrow(self, _):
        self.press(self.rng.choice([Keys.ARROW_RIGHT, Keys.ARROW_LEFT, Keys.ARROW_DOWN]))

    def do_click(self, seen):
        if seen["is_asking"] and not seen["is_enlarged"]:
            path, value = self.rng.choice(sorted(seen["states"])), self.rng.random() < 0.5
            button = self.one(f".tile[aria-label='{path}'] .{'yes' if value else 'no'}")
            self.browser.execute_script("arguments[0].scrollIntoView({ block: 'center' })", button)
            mouse = ActionChains(self.browser, duration=0)
            self.rng.choice([mouse.click, mouse.double_click])(button).perform()
            self.mean(seen, [path], None if self.meant.get((seen["concept"], path)) is value else value)
            time.sleep(0.5)  # or the next click could be taken for a double one

    def do_undo(self, _):
        self.press("u")
        own = [at for at, (tab, _) in enumerate(self.actions) if tab == self.browser.current_window_handle]
        if own:
            del self.actions[own[-1]]
            self.settle()  # the other tab may have answered for the same photo

    def do_rest(self, seen):
        if seen["is_asking"] and not seen["is_enlarged"]:
            self.press("r")
            self.mean(
                seen, [path for path in seen["states"] if (seen["concept"], path) not in self.meant], False
            )

    def do_go(self, _):
        self.press(self.rng.choice(["1", "1", "2", "j", "k", Keys.ENTER]))

    def do_enlarge(self, _):
        self.press(Keys.SPACE)

    def do_back(self, seen):
        if seen["place"]:
            self.browser.back()
            self.settle()

    def do_reload(self, _):
        self.browser.refresh()


@pytest.mark.parametrize("seed", [0, 1])
def test_the_disk_holds_what_was_meant_and_the_screen_shows_it(folder, seed):
    with slow_server(folder) as address, start_browser("chromium") as browser:
        worker = Worker(browser, seed)
        for _ in range(2):
            browser.switch_to.new_window("tab")
            browser.get(address)
            worker.settle()
        for tab in browser.window_handles[1:] * 2:
            browser.switch_to.window(tab)
            worker.settle()
            for move in worker.rng.choices(list(MOVES), list(MOVES.values()), k=30):
                getattr(worker, f"do_{move}")(worker.look())
                assert worker.agrees(worker.look()), move
            worker.settle()
    concepts = htvw_dask.open_run(folder).answers.concepts
    on_disk = {(name, each.path): each.value for name in concepts for each in concepts[name].photos.values()}
    assert on_disk == worker.meant
    assert len(on_disk) > 10
