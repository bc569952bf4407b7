"""Reading the HTML page as a user does, in Chromium, and the text report that its figures must equal."""

import contextlib
import re

from support import need_module, need_tool

from _aprof.analysis.view import View
from _aprof.reports.output import render


@contextlib.contextmanager
def chromium():
    need_module("playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=need_tool("chromium"), args=["--disable-background-networking"]
        )


class Tab:
    def __init__(self, browser, folder):
        self.page, self.file = browser.new_page(viewport={"width": 1280, "height": 800}), folder / "page.html"
        self.page.set_default_timeout(20_000)
        #: Errors, and any request that would leave the machine.
        self.problems = []
        self.page.on("console", lambda message: self.problems.append(message.text))
        self.page.on("pageerror", lambda error: self.problems.append(error))
        self.page.on(
            "request", lambda one: one.url.startswith(("file:", "data:")) or self.problems.append(one.url)
        )

    def open(self, profile=None, hash="", **view):
        """Without a profile, it opens the file as it is."""
        if profile:
            self.file.write_bytes(render(profile, View(format="html", **view)))
        self.page.goto("about:blank")
        self.page.goto(f"{self.file.as_uri()}#{hash}")
        self.page.wait_for_selector("#table", state="attached")
        return self

    def _settled(self):
        self.page.wait_for_selector("main[aria-busy=false]")

    def text(self, selector):
        self._settled()
        return " ".join(self.page.inner_text(selector).split())

    def texts(self, selector):
        self._settled()
        return [" ".join(text.split()) for text in self.page.locator(selector).all_inner_texts()]

    def choose(self, switch, title):
        self.page.locator(f"#{switch}").get_by_role("button", name=title, exact=True).click()

    def select(self, text):
        self.page.locator("#table tbody tr", has_text=text).first.click()

    def frame(self, name):
        self._settled()
        return self.page.locator("#flame").get_by_role("button", name=name, exact=True)

    def frames(self):
        """Each frame's depth and name."""
        self._settled()
        read = "all => all.map((one) => [one.offsetTop / one.offsetHeight, one.ariaLabel])"
        return sorted(map(tuple, self.page.eval_on_selector_all(".frame", read)))

    def lines(self):
        return self.texts("#table tbody tr")


def report_lines(profile, **view):
    """The lines of the text report's tables, each whole, with single spaces."""
    text = render(profile, View(**{"top": 0} | view)).decode()
    joined = re.sub(r"\n {20,}(?![\d~ ])", " ", re.sub(r".* MB resident:.*\n(  .*\n)*", "", text))
    return [" ".join(line.split()) for line in joined.splitlines() if re.match(r" +[-+~]*\d", line)]
