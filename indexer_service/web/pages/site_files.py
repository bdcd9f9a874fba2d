"""The files of a static site, and the names under which a plain web server gives them safely."""

import hashlib
import html
import re
from functools import lru_cache
from typing import Literal
from urllib.parse import unquote

from msgspec import Struct

from indexer_service.search.redirects import OldPath

_FOLDERS = ("documents", "threads", "days", "sources")
_PLAIN_NAME = re.compile(r"\w[\w.@+-]{0,99}", re.A)
_OWN_PATH = re.compile(rf"/({'|'.join(_FOLDERS)})((?:/[^/?#]+)*)(?:\?page=(\d+))?(#.*)?")
_DOWNLOAD = re.compile(r"/v1/attachments/([^/]+)/(\d+)")
# No server runs these, and no browser does. Apache would also obey an ending in mid-name.
_INERT = re.compile(
    r"[^.]+(?:\.\d+|\.tar)*\.(?:txt|log|patch|diff|[ch]|bin|obj|sig|asc|pgp|zip|t?gz|bz2|xz|tar"
    r"|png|jpe?g|gif|docx?|xlsx?|pptx?|od[tsp])",
    re.I,
)

FileRole = Literal["page", "document", "old path", "old listing", "restart", "end"]


class SiteFile(Struct, array_like=True):
    """One file of a site, or a signal between them. Of two files at one path, the first stays."""

    role: FileRole
    """An `old path` is a post's or an attachment's. Without `path` it is one that is left out."""
    path: str = ""
    content: bytes = b""


@lru_cache(2**12)
def link_for(path: str) -> str:
    """The link from the site's root to what Sheaf serves at a path."""
    if download := _DOWNLOAD.fullmatch(path):
        # Without headers of its own, a file is a download only by its ending.
        return f"documents/{_file_name(download[1])}/attachment-{download[2]}.bin"
    if not (own := _OWN_PATH.fullmatch(path)):
        return path[1:] or "index.html"
    folder, rest, page, anchor = own.groups()
    file = "index.html" if page in (None, "1") else f"page-{page}.html"
    return "/".join([folder, *map(_file_name, rest.split("/")[1:]), file]) + (anchor or "")


def file_for(path: str) -> str:
    return link_for(path).partition("#")[0]


def page_at(old: OldPath) -> str:
    """The HTML file that a web server gives for an old path, or nothing if it is not safe."""
    names = old.path.strip("/").split("/")
    is_plain = all(name and name[0] != "." and name.isprintable() for name in names)
    is_reserved = names[0].lower() in (*_FOLDERS, "static") or names == ["index.html"]
    is_download = old.kind in ("month", "source") and old.path.endswith((".txt", ".gz"))
    if not is_plain or "\\" in old.path or is_reserved or is_download or old.query:
        return ""
    return "/".join(names if re.fullmatch(r"[^.]+\.html?", names[-1]) else [*names, "index.html"])


def may_be_itself(old: OldPath, content: bytes) -> bool:
    """Whether an attachment can lie at its old path. A browser may take any markup for a page."""
    is_markup = content[:2048].lstrip(b"\xef\xbb\xbf \t\n\f\r").startswith(b"<")
    return bool(_INERT.fullmatch(old.path.rpartition("/")[2])) and not is_markup


def _file_name(segment: str) -> str:
    """An id or a source's name. One that could be more than a plain file name is hashed."""
    name = unquote(html.unescape(segment))
    if _PLAIN_NAME.fullmatch(name) and not name.endswith(".html"):
        return name
    return f"~{hashlib.sha256(name.encode()).hexdigest()[:24]}"
