"""Recognises the answer of a bot check, so that a run can report it. None is ever evaded."""

import re

from harvester.fetch.robots import AGENT
from harvester.visit import FetchFailed, Page

LOOK = 2**15
"""The bytes of a page that are examined."""
_HEADERS = {
    "cf-mitigated": "Cloudflare",
    "x-amzn-waf-action": "AWS WAF",
    "x-vercel-mitigated": "Vercel",
}
_HTML = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html|head)\b", re.I)
_FILE = re.compile(r"\.(?:txt|t?gz|zip|pdf|docx?|xlsx?|png|jpe?g|gif|patch|diff|bin|obj)$", re.I)
_OWN_FILE = rb'(?:script|link|img|iframe)\b[^<>]{0,300}?(?:src|href)="(?:/[\w.-]+){0,5}'
# Only real tags count, so that a post which quotes one of these pages stays a post.
_TAGS = {
    "Anubis": rb'script id="anubis_|' + _OWN_FILE + rb"/\.within\.website/x/cmd/anubis/",
    "go-away": _OWN_FILE + rb"/\.well-known/\.git\.gammaspectra\.live/",
    "DDoS-Guard": _OWN_FILE + rb"/\.well-known/ddos-guard/(?:js-challenge|ddg-captcha)",
    "Fastly": rb'link href="/_fs-ch-',
    "Imperva": rb'iframe\b[^<>]{0,300}?src="/_Incapsula_Resource',
}
_TAG = re.compile(b"<(?:%b)" % b"|".join(b"(%b)" % tag for tag in _TAGS.values()))
_WORDS = re.compile(
    rb"<title>\s*(?:just a moment|attention required|client challenge|ddos-guard)|not a (?:ro)?bot"
    rb"|(?:are you|you are) (?:a )?(?:human|robot)|(?:checking|verifying) your browser"
    rb"|enable javascript and cookies|captcha-delivery\.com",
    re.I,
)


class BotCheck(FetchFailed):
    """A challenge or denial meant for programs. It is not retried, and removes nothing."""

    def __init__(self, url: str, product: str) -> None:
        super().__init__(
            f"{url} answered with a bot check{product and f' ({product})'}, which Sheaf does not "
            f"evade: the host's admin can allow the user agent {AGENT}."
        )


def bot_check_in(page: Page, *, is_unexpected: bool = False) -> BotCheck | None:
    """The error to raise if a page is a bot check.

    Wording alone counts only in a refusal, or in a page that is known not to be the one expected.
    """
    for header, product in _HEADERS.items():
        if header in page.headers:
            return BotCheck(page.url, product)
    if "/.within.website/" in page.headers.get("location", ""):
        return BotCheck(page.url, "Anubis")
    start = _start_of(page)
    if not _HTML.match(start):
        return None
    if tag := _TAG.search(start):
        return BotCheck(page.url, list(_TAGS)[(tag.lastindex or 1) - 1])
    is_suspect = is_unexpected or page.status in (403, 429, 503)
    if is_suspect and _WORDS.search(start) and not page.asks_for_password:
        return BotCheck(page.url, "")
    return None


def _start_of(page: Page) -> bytes:
    if not (page.file and page.scratch):
        return page.body[:LOOK]
    with page.file.open("rb") as file:
        start = file.read(LOOK)
    page.scratch.rewind()
    return start


def is_page_in_place_of_file(page: Page) -> bool:
    """Whether a file's URL gave a web page, as that of a parked domain or a login form."""
    is_html = _FILE.search(page.url) and "html" in page.headers.get("content-type", "")
    return bool(is_html and _HTML.match(_start_of(page)))
