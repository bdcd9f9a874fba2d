"""The URLs at which an archive shows a document, and its thread, month and list."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple
from urllib.parse import unquote

from indexer_service.analysis.keys import number_for
from sheaf.document import Document
from sheaf.fields import ANCHORS, SPEAKERS

PageKind = Literal["document", "thread", "month", "source", "attachment"]
_INDEX_PAGES = ("index", "thread", "date", "subject", "author", "maillist", "threads")
_URL = re.compile(
    r"https?://(?:[^/?#]*@)?(?:www\.)?([^/?#]+?)\.?(?::\d*)?(/[^?#]*)?(\?[^#]*)?(#.*)?", re.I | re.S
)
_INDEX_PAGE = re.compile(rf"/(?:{'|'.join(_INDEX_PAGES)}|mail\d+|thrd\d+)\.html$|\.txt(?:\.gz)?$")
_NUMBERED = re.compile(r"(.+/)([^/]+)/(?:msg)?\d+\.html(?:\.gz)?")
_WITHIN_A_MONTH = re.compile(r"\d{4}(?:[-_]?(?:\d\d|[^\W\d]{3,})|\d{4})|Week-of-Mon-\d{8}")
_LONGER_PERIOD = re.compile(r"\d{4}(?:q\d)?")
_HYPERKITTY = re.compile(r"(.+/list/[^/]+/)message/(\w{32})/")
_DISCOURSE = re.compile(r"(.+/t/)([^/]+)/(\d+)/(\d+)")
_DISCOURSE_SLUG = re.compile(r"/t/[^/]*[^/\d][^/]*(?=/\d+(?:/\d+)?$)")
# Mailman names a file's folder by a hash of its mail, so the host and the list do not matter.
_SCRUBBED = re.compile(r"/attachments/\d{8}/[0-9a-f]{8}/[^/]+$")
_HYPERKITTY_FILE = re.compile(r"(/message/\w{32}/attachment/)(?:\d+|\*)(?=/)")
_PONY_MAIL_FILE = re.compile(r"(?=.*[?&]attachment=).*[?&](file=\w+)")


class WebAddress(NamedTuple):
    """The parts of a URL that tell pages apart. The scheme, `www.` and the port do not."""

    host: str
    path: str
    query: str
    fragment: str

    @property
    @lru_cache(2**8)  # noqa: B019 (it is meant to keep a month's address)
    def key(self) -> int:
        """A hash that all spellings share, such as a folder and its `index.html`."""
        if "attachment" in self.path + self.query and (file := self._file_name()):
            return number_for(file)
        path = _DISCOURSE_SLUG.sub("/t", _INDEX_PAGE.sub("", unquote(self.path)).rstrip("/"))
        return number_for(self.host + path + unquote(self.query + self.fragment))

    def _file_name(self) -> str:
        """What tells an attachment, without the parts of its URL that an archive does not give."""
        path = unquote(self.path)
        if found := _SCRUBBED.search(path):
            return found[0]
        if found := _PONY_MAIL_FILE.match(self.query):
            return f"{self.host}{path}?{found[1]}"
        general, is_found = _HYPERKITTY_FILE.subn(r"\1", path)
        return self.host + general if is_found else ""


@lru_cache(2**8)
def web_address(url: str) -> WebAddress | None:
    if not (found := _URL.fullmatch(url)):
        return None
    return WebAddress(found[1].lower(), found[2] or "/", found[3] or "", found[4] or "")


def as_web_url(url: str) -> str:
    """A file's URL under a host that cannot exist, so that a later base URL can stand for it."""
    return f"http://disk.invalid{url[7:]}" if url.startswith("file://") else url


def is_in_forum(url: str) -> bool:
    """Whether the URL is that of a post in HyperKitty or Discourse."""
    return bool(_HYPERKITTY.fullmatch(url) or _DISCOURSE.fullmatch(url))


def archive_pages(document: Document) -> Iterator[tuple[PageKind, WebAddress]]:
    """Each page of the archive that shows or lists the document."""
    for kind, url in _urls_of(document):
        if address := web_address(as_web_url(url)):
            yield kind, address


def spellings(kind: PageKind, path: str) -> list[str]:
    """The paths under which an archive serves one page."""
    folder = path.rstrip("/")
    if kind == "attachment":
        return [path]
    if found := re.fullmatch(r"(.*/t/)[^/]+/(\d+(?:/\d+)?)", path):
        return [path, found[1] + found[2]]
    if not (folder and path.endswith("/")):
        return [path]
    if kind in ("document", "thread"):
        return [path, folder]
    pages = [f"{path}{name}.html" for name in _INDEX_PAGES]
    return [path, folder, *pages, f"{folder}.txt", f"{folder}.txt.gz"]


def _urls_of(document: Document) -> Iterator[tuple[PageKind, str]]:
    url = document.url
    is_chat = document.extra and (SPEAKERS.is_in(document) or ANCHORS.is_in(document))
    yield "document", url.partition("#")[0] if is_chat else url
    if not url.startswith("/"):  # Else the post's URL is kept from the viewer.
        yield from (("attachment", file.url) for file in document.attachments)
    if not document.is_post:
        return
    if found := _NUMBERED.fullmatch(url):
        root, volume = found.groups()
        is_month = _WITHIN_A_MONTH.fullmatch(volume)
        yield "month" if is_month else "source", f"{root}{volume}/"
        if is_month or _LONGER_PERIOD.fullmatch(volume):
            yield "source", root
    elif found := _HYPERKITTY.fullmatch(url):
        yield "thread", f"{found[1]}thread/{found[2]}/"
        yield "source", found[1]
        if date := document.date:
            yield "month", f"{found[1]}{date[:4]}/{int(date[5:7])}/"
    elif (found := _DISCOURSE.fullmatch(url)) and found[4] == "1":
        yield "thread", f"{found[1]}{found[2]}/{found[3]}"
