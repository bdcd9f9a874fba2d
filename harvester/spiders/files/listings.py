"""The rows of a folder on the web: a WebDAV answer, or the page that a web server generates."""

import re
from typing import NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from harvester.links import is_listing, is_whole, links_in, not_a
from harvester.records import xml
from harvester.spider import Rejected
from harvester.visit import Page, Request

_PROPERTIES = ("getetag", "getlastmodified", "getcontentlength")
_PROPFIND = (
    '<?xml version="1.0" encoding="utf-8"?><propfind xmlns="DAV:"><prop><resourcetype/>'
    f"{''.join(f'<{name}/>' for name in _PROPERTIES)}</prop></propfind>"
).encode()
_CLOCK = re.compile(r"\s\d\d?:\d\d")


class FolderRow(NamedTuple):
    name: str
    is_folder: bool
    version: str


def propfind(url: str, depth: int) -> Request:
    headers = {"Depth": str(depth), "Content-Type": "application/xml; charset=utf-8"}
    return Request(url, "PROPFIND", headers, _PROPFIND)


def dav_rows(page: Page) -> list[FolderRow]:
    root = xml.root_of(page, "a whole WebDAV answer")
    responses = {
        xml.first(response, "href"): response for response in root.iterfind("{DAV:}response")
    }
    # Behind a proxy the server's paths are not ours, but the shortest is the folder's own.
    own = min(responses, key=lambda href: len(unquote(href).rstrip("/")), default=None)
    if root.tag != "{DAV:}multistatus" or own is None or not _is_collection(responses[own]):
        raise not_a("a whole WebDAV answer", page)
    for href, response in responses.items():
        if status := _refusal_in(response):
            raise Rejected(f"{page.url} is incomplete: {href} has {status}.", "unretrievable")
    folder = urljoin(page.url, own).rstrip("/") + "/"
    return [
        FolderRow(name, _is_collection(response) or href.endswith("/"), _version(response))
        for href, response in responses.items()
        if (name := _name_in(folder, href))
    ]


def html_rows(page: Page) -> list[FolderRow]:
    if not (is_listing(page) and is_whole(page)):
        raise not_a("a whole folder listing", page)
    rows = []
    for link in links_in(page):
        if "?" not in link.url and (name := _name_in(page.url, link.url)):
            # A name and a size do not tell whether a file changed.
            is_timed = _CLOCK.search(link.row.replace(name, "")) and not _is_iis(page)
            rows.append(FolderRow(name, link.url.endswith("/"), link.row if is_timed else ""))
    return rows


def _is_iis(page: Page) -> bool:
    """Whether IIS made the page. It prints times before links, so rows cannot be trusted."""
    return b"[To Parent Directory]" in page.body[:4096]


def _name_in(folder: str, href: str) -> str:
    """The name of the folder's direct child that a link leads to, or else empty."""
    try:
        outer, inner = urlsplit(folder), urlsplit(urljoin(folder, href))
    except ValueError:
        return ""
    prefix, path = (unquote(one.path, errors="surrogateescape") for one in (outer, inner))
    name = path.removeprefix(prefix).removesuffix("/")
    is_child = inner.netloc == outer.netloc and path.startswith(prefix) and "/" not in name
    return name if is_child else ""


def _refusal_in(response: xml.Element) -> str:
    """The error status of a member that the server would not describe. It may be a folder."""
    typed = [one for one in xml.find(response, "propstat") if xml.find(one, "prop/resourcetype")]
    statuses = (xml.first(one, "status") for one in (response, *typed))
    return next((one[:60] for one in statuses if re.search(r" (?!404)[45]\d\d", one)), "")


def _is_collection(response: xml.Element) -> bool:
    return bool(xml.find(response, "propstat/prop/resourcetype/collection"))


def _version(response: xml.Element) -> str:
    etag, modified, size = (xml.first(response, f"propstat/prop/{name}") for name in _PROPERTIES)
    return f"{etag} {modified} {size}" if etag or modified else ""
