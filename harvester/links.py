"""The links in an index page or folder listing, and checks of what a fetched page is."""

import re
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import TypeVar
from urllib.parse import quote, unquote, urljoin

import msgspec

from harvester.fetch.bot_checks import bot_check_in
from harvester.parsing.charsets import charsets_of, to_text
from harvester.parsing.html import unescape
from harvester.spider import Rejected
from harvester.visit import Denied, FetchFailed, Page

T = TypeVar("T")
_MAX_LINK = 8192
"""Characters of a link. Servers refuse a longer one."""
_LINK = re.compile(
    r"""<a\s[^<>]{0,500}?href\s*=\s*(?:"([^"<>]*)"|'([^'<>]*)'|([^\s<>]++))[^<>]{0,2000}+>""", re.I
)
_PLAIN_NAME = re.compile(r"\w[\w%.,+=@~-]*/?")
_ROW_END = re.compile(r"</(?:tr|li|pre|ul|table|body)>|<(?:tr|li|hr)\b", re.I)
_ENDING = re.compile(rb"</body>|</html>", re.I)
_LISTING = re.compile(
    rb"<(?:title|h1)>\s*(?:Index of |Directory listing)|To Parent Directory", re.I
)


@dataclass(frozen=True, slots=True)
class Link:
    url: str
    """Without a fragment."""
    row: str
    """The link's text and what follows it: in a folder listing, the file's time and size."""

    @property
    def name(self) -> str:
        """The last part of the link's path, with a slash at its end for a folder."""
        return unquote(self.url[self.url.rstrip("/").rfind("/") + 1 :])


def text_of(page: Page) -> str:
    return to_text(page.body, charsets_of(page.body, page.headers.get("content-type", "")))


def folder_of(url: str) -> str:
    return urljoin(url, ".") if url.startswith("http") else url[: url.rfind("/") + 1]


def linked_url(page_url: str, target: str) -> str:
    """A link's URL, or the link as it is if it cannot be read as one."""
    try:
        return urljoin(page_url, target)
    except ValueError:
        return target


def links_in(page: Page) -> list[Link]:
    """A page's links in their order, each once."""
    text, folder = text_of(page), folder_of(page.url)
    links: dict[str, Link] = {}
    for match, following in pairwise(chain(_LINK.finditer(text), [None])):
        assert match
        target = unescape(match[1] or match[2] or match[3] or "").partition("#")[0].strip()
        end = min(following.start() if following else len(text), match.end() + 1000)
        said = re.sub(r"<[^<>]*>", " ", _ROW_END.split(text[match.end() : end], 1)[0])
        if len(target) > _MAX_LINK:
            continue
        name = target.removeprefix("./")
        try:
            url = folder + name if _PLAIN_NAME.fullmatch(name) else urljoin(page.url, target)
        except ValueError:
            continue
        if target and not (url in links and links[url].row):
            links[url] = Link(url, " ".join(unescape(said).split()))
    return list(links.values())


def links_below(page: Page) -> dict[str, Link]:
    """The links that lead below the page's folder, by their unquoted relative paths."""
    folder = folder_of(page.url)
    below = {}
    for link in links_in(page):
        if link.url.startswith(folder) and link.url != folder and "?" not in link.url:
            below[unquote(link.url.removeprefix(folder))] = link
    return below


def entries_in(page: Page) -> dict[str, Link]:
    """The files and folders directly in the page's folder, by name."""
    entries: dict[str, Link] = {}
    folder = folder_of(page.url)
    for path, link in links_below(page).items():
        name, slash, rest = path.partition("/")
        inner = Link(folder + quote(name) + slash, link.row) if rest else link
        entries.setdefault(name + slash, inner)
    return entries


def is_whole(page: Page) -> bool:
    """Whether a page has its closing tag. Archivers rewrite pages in place, so some lack it."""
    return bool(_ENDING.search(page.body, max(0, len(page.body) - 20_000)))


def is_listing(page: Page) -> bool:
    """Whether a server made the page from a folder's contents."""
    return bool(_LISTING.search(page.body, 0, 4096))


def not_a(what: str, page: Page) -> FetchFailed | Rejected:
    if page.asks_for_password:
        return Denied(f"{page.url} is a login page: the task needs a username and password.")
    if bot_check := bot_check_in(page, is_unexpected=True):
        return bot_check
    return Rejected(f"{page.url} is not {what}: it may be cut off, an error or a bot check.")


def json_in(page: Page, shape: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(page.body, type=shape)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        raise not_a(what, page) from None
