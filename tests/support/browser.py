"""A browser that notes what no page may do, and ways to look at pages."""

import re

import lxml.html

from tests.support.command import TOKEN, eventually

DESKTOP = {"viewport": {"width": 1280, "height": 800}, "color_scheme": "light"}
PHONE = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}


class Visitor:
    def __init__(self, chromium, url, **options):
        self.faults = []
        self.page = chromium.new_context(**DESKTOP | options).new_page()
        self.page.set_default_timeout(60_000)
        self._site = re.match(r"http://[^/]+/", url)[0]
        self.page.on("pageerror", self.faults.append)
        self.page.on("dialog", lambda dialog: (self.faults.append(dialog), dialog.dismiss()))
        self.page.on("console", self._heard)
        self.page.on("request", self._asked)
        self.page.goto(url)

    def _heard(self, message):
        if "Content Security Policy" in message.text:
            self.faults.append(message.text)

    def _asked(self, request):
        if not (request.is_navigation_request() or request.url.startswith(self._site)):
            self.faults.append(f"loaded {request.url}")


def assert_accessible(page):
    """No finding of axe-core and no sideways scrolling, at a desk by day and a phone by night."""
    from axe_playwright_python.sync_playwright import Axe

    for device in (PHONE, DESKTOP):
        page.set_viewport_size(device["viewport"])
        page.emulate_media(color_scheme=device["color_scheme"])
        found = Axe().run(page)
        assert not found.violations_count, f"{page.url}\n{found.generate_report()}"
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url


def press(page, label):
    page.get_by_role("button", name=label, exact=True).click()


def follow(page, label):
    page.get_by_role("link", name=label, exact=True).first.click()


def log_in(browse, server, path, **options):
    """A page of a new browser, with the owner logged in."""
    page = browse(server.url + path, **options)
    page.get_by_label("Token").fill(TOKEN)
    press(page, "Log in")
    page.get_by_role("link", name="Replicas").wait_for()
    return page


def login_link(server):
    return eventually(lambda: re.search(r"http\S+/login\?ticket=\w+", server.log.read_text()))[0]


def tree(response, status=200):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "text/html; charset=utf-8"
    return lxml.html.fromstring(response.text)
