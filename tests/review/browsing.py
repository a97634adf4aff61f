"""`htvw review` as a process of its own, and a real browser on it."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException, TimeoutException
from selenium.webdriver.support.wait import WebDriverWait

PROGRAMS = {"chromium": ("chromium", "chromedriver"), "firefox": ("firefox-esr", "geckodriver")}
CHROMIUM = "--headless --no-sandbox --disable-gpu --disable-background-networking --disable-component-update"


@contextmanager
def reviewing(folder, *flags):
    """Yield the server's process and its address. It is killed at the end."""
    command = [sys.executable, "-m", "htvw_dask", "review", str(folder), "--no-browser", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def start_browser(name):
    browser, driver = map(shutil.which, PROGRAMS[name])
    if not (browser and driver):
        pytest.skip(f"{' and '.join(PROGRAMS[name])} are not on PATH")
    os.environ["SE_OFFLINE"] = os.environ["SE_AVOID_STATS"] = "true"
    if name == "firefox":
        options, kind, service = webdriver.FirefoxOptions(), webdriver.Firefox, webdriver.FirefoxService
    else:
        options, kind, service = webdriver.ChromeOptions(), webdriver.Chrome, webdriver.ChromeService
    options.binary_location = browser
    for argument in ["-headless"] if name == "firefox" else CHROMIUM.split():
        options.add_argument(argument)
    return kind(options=options, service=service(driver))


class Page:
    def __init__(self, browser):
        self.browser = browser

    def until(self, condition):
        wait = WebDriverWait(self.browser, 60, 0.05, [StaleElementReferenceException])
        try:
            return wait.until(lambda _: condition())
        except TimeoutException:
            pytest.fail(" | ".join(self.browser.execute_script("return document.body.innerText").split("\n")))

    def find(self, selector):
        return self.browser.find_elements("css selector", selector)

    def all(self, selector):
        return self.until(lambda: self.find(selector))

    def one(self, selector):
        return self.all(selector)[0]

    def shows(self, selector, text):
        self.until(lambda: any(text in element.text for element in self.find(selector)))

    def click(self, selector, text=""):
        def attempt():
            found = [each for each in self.find(selector) if text in each.text and each.is_displayed()]
            return found and not found[0].click()

        self.until(attempt)

    def press(self, *keys):
        webdriver.ActionChains(self.browser, duration=0).send_keys(*keys).perform()

    def paths(self, selector=".tile"):
        self.all(selector)
        script = "return [...document.querySelectorAll(arguments[0])].map((tile) => tile.ariaLabel)"
        return self.browser.execute_script(script, selector)
