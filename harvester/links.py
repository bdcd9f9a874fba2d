"""The links of an index page or folder listing, and walks down such folders."""

import asyncio
import html
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import quote, unquote, urljoin

import msgspec

from harvester.decoding import charsets_of, to_text
from harvester.pipermail.index import MONTHS
from harvester.spider import Rejected
from harvester.visit import Denied, FetchFailed, Page, Visit

T = TypeVar("T")
MAX_FOLDERS = 20_000
MAX_DEPTH = 8
_LINK = re.compile(
    r"""<a\s[^<>]{0,500}?href\s*=\s*(?:"([^"<>]*)"|'([^'<>]*)'|([^\s<>]++))[^<>]{0,2000}+>""", re.I
)
_PLAIN_NAME = re.compile(r"\w[\w%.,+=@~-]*/?")
_ROW_END = re.compile(r"</(?:tr|li|pre|ul|table|body)>|<(?:tr|li|hr)\b", re.I)
_LISTING = re.compile(
    rb"<(?:title|h1)>\s*(?:Index of |Directory listing)|To Parent Directory", re.I
)
_MONTH = "|".join(MONTHS)
_PERIOD = re.compile(
    rf"(?<!\d)((?:19|20)\d\d)(?:[-_/.]?(?:(\d\d?)(?:[-_/.]?(\d\d))?|q(\d)|({_MONTH})))?", re.I
)
_PERIOD_NAME = re.compile(rf"(?:[-_.]?(?:\d++|q\d|(?:{_MONTH})[a-z]*+)){{1,4}}/", re.I)


@dataclass(frozen=True, slots=True)
class Link:
    url: str
    """Without a fragment."""
    row: str
    """The link's text and what follows it: in a folder listing, the file's time and size."""

    @property
    def name(self) -> str:
        """A folder's ends in a slash."""
        return unquote(self.url[self.url.rstrip("/").rfind("/") + 1 :])


def text_of(page: Page) -> str:
    return to_text(page.body, charsets_of(page.body, page.headers.get("content-type", "")))


def folder_of(url: str) -> str:
    return urljoin(url, ".") if url.startswith("http") else url[: url.rfind("/") + 1]


def links_in(page: Page) -> list[Link]:
    """Each once, in the page's order."""
    text, folder = text_of(page), folder_of(page.url)
    matches = list(_LINK.finditer(text))
    links: dict[str, Link] = {}
    for match, following in zip(matches, [*matches[1:], None], strict=False):
        target = html.unescape(match[1] or match[2] or match[3] or "").partition("#")[0].strip()
        end = min(following.start() if following else len(text), match.end() + 1000)
        said = re.sub(r"<[^<>]*>", " ", _ROW_END.split(text[match.end() : end], 1)[0])
        name = target.removeprefix("./")
        try:
            url = folder + name if _PLAIN_NAME.fullmatch(name) else urljoin(page.url, target)
        except ValueError:
            continue
        if target and not (url in links and links[url].row):
            links[url] = Link(url, " ".join(html.unescape(said).split()))
    return list(links.values())


def links_below(page: Page) -> dict[str, Link]:
    """By their unquoted path from the page's folder."""
    folder = folder_of(page.url)
    below = {}
    for link in links_in(page):
        if link.url.startswith(folder) and link.url != folder and "?" not in link.url:
            below[unquote(link.url.removeprefix(folder))] = link
    return below


def entries_in(page: Page) -> dict[str, Link]:
    """The files and folders directly in the page's folder, by name."""
    entries: dict[str, Link] = {}
    for path, link in links_below(page).items():
        name, slash, rest = path.partition("/")
        inner = Link(folder_of(page.url) + quote(name) + slash, link.row) if rest else link
        entries.setdefault(name + slash, inner)
    return entries


def is_listing(page: Page) -> bool:
    """Whether a server made the page from a folder's contents."""
    return bool(_LISTING.search(page.body, 0, 4096))


def is_period(name: str) -> bool:
    """Whether a folder is named as 2015/, 03/, 2015-March/ or 2015JanMar/ are."""
    return bool(_PERIOD_NAME.fullmatch(name))


def has_year(path: str) -> bool:
    return bool(_PERIOD.search(path))


def by_period(path: str) -> tuple[int, int, int, str]:
    """Sorts paths by the date in them, the oldest first."""
    if not (match := max(_PERIOD.finditer(path), key=lambda one: len(one[0]), default=None)):
        return 10_000, 0, 0, path
    year, month, day, quarter, name = match.groups()
    number = MONTHS.index(name.lower()) + 1 if name else int(month or 0) or int(quarter or 0) * 3
    return int(year), number, int(day or 0), path


def not_a(what: str, page: Page) -> FetchFailed | Rejected:
    if page.asks_for_password:
        return Denied(f"{page.url} is a login page: the task needs a username and password.")
    return Rejected(f"{page.url} is not {what}: it may be cut off, an error or a bot check.")


def json_in(page: Page, shape: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(page.body, type=shape)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        raise not_a(what, page) from None


async def files_below(visit: Visit, root: str, wanted: Callable[[str], object]) -> dict[str, Link]:
    """The files with wanted names in a folder and its subfolders, by their paths from it."""
    files: dict[str, Link] = {}
    folders = [("", root)]
    for path, url in folders:
        if len(folders) > MAX_FOLDERS or path.count("/") > MAX_DEPTH:
            raise Rejected(f"{root} has over {MAX_FOLDERS} folders or {MAX_DEPTH} levels of them.")
        page = await visit.get(url)
        entries = await asyncio.to_thread(entries_in, page)
        inner = [(path + name, link.url) for name, link in entries.items() if name.endswith("/")]
        found = {
            path + name: link
            for name, link in entries.items()
            if not name.endswith("/") and wanted(name)
        }
        # A page that is no listing says nothing of what the folder holds.
        if not (found or inner or is_listing(page) or (path and url.startswith("file:"))):
            raise not_a("the listing of a folder", page)
        files |= found
        # Maildir moves mail from new/ to cur/, so a message is missed in no other order.
        folders += sorted(inner, reverse=True)
    return files
