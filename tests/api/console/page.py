"""Drives the console in a browser, by the words that a user sees."""

import os
from contextlib import contextmanager

from selenium import webdriver
from selenium.common.exceptions import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from tests.harness import PATIENCE, program

NONE = "\N{EN DASH}"  # in a cell that has no value
FIRST_COLUMN = "tbody td:first-child"
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1280,900",
]


def start_browser():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))


class Page:
    """Reads and operates the console's page in a browser."""

    def __init__(self, browser):
        self.browser = browser

    def open(self, daemon, route=""):
        self.open_url(f"http://{daemon.http_address}/#/{route}")

    def open_url(self, url):
        self.browser.get("about:blank")
        self.browser.get(url)

    def sign_in(self, token):
        self.type("token", token, Keys.ENTER)

    @contextmanager
    def emulating(self, command, on, off):
        """Changes a setting of the browser for a while, through its developer tools."""
        self.browser.execute_cdp_cmd(command, on)
        try:
            yield
        finally:
            self.browser.execute_cdp_cmd(command, off)

    @contextmanager
    def narrowed(self, width):
        screen = {"width": width, "height": 740, "deviceScaleFactor": 1, "mobile": True}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        try:
            yield
        finally:
            self.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})

    def until(self, condition):
        passing = [NoSuchElementException, StaleElementReferenceException]
        return WebDriverWait(self.browser, PATIENCE, 0.05, passing).until(lambda _: condition())

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.run(script, selector)

    def shows(self, selector, texts):
        """Waits until the elements have exactly these texts."""
        self.until(lambda: self.texts(selector) == texts)

    def says(self, selector, words):
        """Waits until one that can be seen has these words. A hidden note keeps its text."""
        script = """return [...document.querySelectorAll(arguments[0])]
                      .some((e) => e.checkVisibility() && e.textContent.includes(arguments[1]))"""
        self.until(lambda: self.run(script, selector, words))

    def loaded(self):
        """Waits until the page in the URL has loaded all its tables."""
        script = """await new Promise((resolve) => setTimeout(resolve));
                    const { polls } = await import("./console/poll.js");
                    const shown = [...polls].filter((poll) => !poll.background);
                    return shown.length > 1 && shown.every((poll) => poll.loadedAt)"""
        self.until(lambda: self.run(script))

    def click(self, label, within="main"):
        """`within` is a tag, or any other step of an XPath."""
        path = f"//{within}//*[self::button or self::a or self::option][text()='{label}']"
        self.until(lambda: self.browser.find_element(By.XPATH, path).click() or True)

    def click_in_row(self, name, label):
        self.click(label, f"tr[td[1]='{name}']")

    def type(self, name, *keys):
        self.until(lambda: self.browser.find_element(By.NAME, name)).send_keys(*keys)

    def search(self, name, text):
        self.type(name, Keys.CONTROL, "a", Keys.NULL, text, Keys.ENTER)

    def tab_to(self, label):
        for _ in range(60):
            if self.focused == label:
                return
            self.press(Keys.TAB)
        raise AssertionError(f"Tab does not reach {label!r}")

    def go(self, route):
        """As a link or the address bar does, also while a dialog is open."""
        self.run("location.hash = arguments[0]", f"#/{route}")

    def set_hidden(self, hidden):
        script = """const value = arguments[0];
                    Object.defineProperty(document, "hidden", { value, configurable: true });
                    document.dispatchEvent(new Event("visibilitychange"))"""
        self.run(script, hidden)

    def point_at(self, selector):
        element = self.browser.find_element(By.CSS_SELECTOR, selector)
        webdriver.ActionChains(self.browser, duration=0).move_to_element(element).perform()

    def press(self, *keys):
        webdriver.ActionChains(self.browser, duration=0).send_keys(*keys).perform()

    @property
    def focused(self):
        return self.run("return document.activeElement.textContent")

    def faults(self):
        """Script errors and blocked content since the last call. Refused RPCs are not faults."""
        return [
            entry for entry in self.browser.get_log("browser") if "/v1/" not in entry["message"]
        ]
