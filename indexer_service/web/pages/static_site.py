"""Writes the pages that a viewer can browse as files, for any web server or none."""

import errno
import hashlib
import html
import math
import mimetypes
import re
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from indexer_service.analysis.chats import is_chat
from indexer_service.engines.query_tree import EVERYTHING
from indexer_service.search.duplicates import copies_of
from indexer_service.search.facets import sources_of
from indexer_service.search.listings import in_source, month_counts, month_pages
from indexer_service.search.model import DocumentThread, FoundDocument
from indexer_service.search.old_links import permalink
from indexer_service.search.redirects import OldPath, OldPaths
from indexer_service.search.streaming import batches_of
from indexer_service.search.threads import ThreadBuilder
from indexer_service.search.view import View
from indexer_service.storage.originals import OriginalStore
from indexer_service.web.pages import reading
from indexer_service.web.pages.browsing import month_values
from indexer_service.web.pages.layout import Branding, PageLayout
from indexer_service.web.pages.old_links import with_local_links
from indexer_service.web.pages.search_parameters import SearchParameters
from indexer_service.web.pages.template_filters import month_path, segment
from sheaf.document import Document

_FOLDERS = ("documents", "threads", "days", "sources")
_PLAIN_NAME = re.compile(r"\w[\w.@+-]{0,99}", re.A)
_OWN_PATH = re.compile(rf"/({'|'.join(_FOLDERS)})((?:/[^/?#]+)*)(?:\?page=(\d+))?(#.*)?")
_OWN_LINK = re.compile(r'( href="| src=")(/[^"]*)"')
_NEEDS_A_SERVER = re.compile(
    r'<a [^>]*?href="/(?:\?|v1/|messages/)[^>]*>(.*?)</a>|<link [^>]*?href="/feed[^>]*>', re.S
)
# Stands for the way up to the site's root. Templates replace this character in what they print.
_ROOT = "\0"
_UNUSABLE_NAME = (errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG)


class StaticSite:
    """Fills an empty folder. All links are relative, so the site works under any path."""

    def __init__(
        self, view: View, folder: Path, branding: Branding, url: str, originals: OriginalStore
    ) -> None:
        self.documents = 0
        self.refused_paths = 0
        self._view, self._folder = view, folder
        self._layout = PageLayout(branding, "", ["indexer_service.web.pages"], searches=False)
        self._layout.templates.globals |= {"site_url": url, "is_static": True, "asset": self._asset}
        self._common = {"role": "", "here": "/", **reading.reading_values(view, "", originals)}
        self._old_paths = OldPaths(view)
        self._written_ahead: set[str] = set()

    def write(self) -> None:
        (self._folder / "static").mkdir()
        for name, asset in self._layout.assets.items():
            (self._folder / self._asset(name)[1:]).write_bytes(asset.content)
        self._write_listings()
        for batch in batches_of(self._view, EVERYTHING):
            threads = ThreadBuilder(self._view)
            threads.places(
                {r: one for r, one in batch.items() if one.id not in self._written_ahead}
            )
            for row, document in batch.items():
                if document.id not in self._written_ahead:
                    self._write_thread(threads.thread({row: document}), document.source, threads)
                self._written_ahead.discard(document.id)

    def _write_listings(self) -> None:
        view, sources = self._view, sources_of(self._view)
        unsourced = month_counts(view, in_source(""))
        front = self._page("sources.html", {"sources": sources, "months": unsourced})
        for file in ("index.html", "sources/index.html"):
            self._save(file, front)
        self._write_months("", unsourced)
        for source in filter(lambda one: one.name, sources):
            months = month_counts(view, in_source(source.name))
            parameters = SearchParameters(q=source.filter)
            values = {"source": source, "months": months, "parameters": parameters}
            self._save(_file_for(month_path(source.name, "")), self._page("source.html", values))
            self._write_months(source.name, months)

    def _write_months(self, source: str, months: dict[str, int]) -> None:
        for month, count in months.items():
            for number in month_pages(count):
                page = self._page("month.html", month_values(self._view, source, month, number))
                self._save(_file_for(month_path(source, month, number)), page)

    def _write_thread(self, thread: DocumentThread, source: str, threads: ThreadBuilder) -> None:
        """Write the pages of this part of a thread, and those of its posts in one source."""
        size = reading.THREAD_PAGE
        for index in range(math.ceil(len(thread.posts) / size)):
            number = thread.offset // size + index + 1
            path = f"/threads/{segment(thread.id)}?page={number}"
            posts = [post.document for post in thread.posts[index * size :][:size]]
            if not (self._folder / _file_for(path)).exists():
                values = reading.thread_values(self._view, thread, thread.id, number, threads)
                self._save(_file_for(path), self._page("thread.html", values))
            for post in posts:
                if post.source == source and post.id not in self._written_ahead:
                    self._write_document(post, thread)
                    if (id := segment(post.id)) != segment(thread.id):
                        self._save_moved(_file_for(f"/threads/{id}"), f"{path}#post-{id}")

    def _write_document(self, shown: Document, thread: DocumentThread) -> None:
        view, path = self._view, permalink(shown.id)
        stored = view.by_id(shown.id).values() if view.has_duplicates else ()
        found = FoundDocument(shown, [copy for one in stored for copy in copies_of(view, one)])
        page = self._page("document.html", reading.document_values(view, found, thread))
        self._save(_file_for(path), page)
        if is_chat(shown):
            self._write_day(shown.id)
        old_paths = [*self._old_paths.of(shown)]
        self.refused_paths += sum(old.kind == "document" and not _file_at(old) for old in old_paths)
        for file, old in {_file_at(old): old for old in old_paths}.items():
            try:
                if file and old.target == path:
                    self._save(file, page)
                elif file:
                    self._save_moved(file, old.target)
            except OSError as error:
                if error.errno not in _UNUSABLE_NAME:
                    raise
                self.refused_paths += old.kind == "document"
        self._written_ahead.add(shown.id)
        self.documents += 1

    def _write_day(self, id: str) -> None:
        values, file = reading.day_values(self._view, id), _file_for(f"/days/{segment(id)}")
        if (first := values["log"].conversations[0].id) == id:
            self._save(file, self._page("day.html", values))
        else:
            self._save_moved(file, f"/days/{segment(first)}#line-{segment(id)}-1")

    def _page(self, template: str, values: dict[str, Any]) -> str:
        page = self._layout.templates.get_template(template).render(self._common | values)
        page = with_local_links(self._view, "", _NEEDS_A_SERVER.sub(r"\1", page))
        return _OWN_LINK.sub(lambda link: f'{link[1]}{_ROOT}{_link_for(link[2])}"', page)

    def _save_moved(self, file: str, path: str) -> None:
        url = "../" * file.count("/") + _link_for(path)
        self._save(file, self._layout.templates.get_template("moved.html").render(url=url))

    def _save(self, file: str, page: str) -> None:
        path = self._folder / file
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as opened:
            opened.write(page.replace(_ROOT, "../" * file.count("/")).encode())

    def _asset(self, name: str) -> str:
        """An asset's path. A web server tells the logo's type only by its ending."""
        ending = mimetypes.guess_extension(self._layout.assets[name].media_type)
        return f"/static/{name}{ending if name == 'logo' else ''}"


@lru_cache(2**12)
def _link_for(path: str) -> str:
    if not (own := _OWN_PATH.fullmatch(path)):
        return path[1:] or "index.html"
    folder, rest, page, anchor = own.groups()
    names = [_file_name(unquote(html.unescape(name))) for name in rest.split("/")[1:]]
    file = "index.html" if page in (None, "1") else f"page-{page}.html"
    return "/".join([folder, *names, file]) + (anchor or "")


def _file_for(path: str) -> str:
    return _link_for(path).partition("#")[0]


def _file_name(name: str) -> str:
    """An id or a source's name. One that could be more than a plain file name is hashed."""
    if _PLAIN_NAME.fullmatch(name) and not name.endswith(".html"):
        return name
    return f"~{hashlib.sha256(name.encode()).hexdigest()[:24]}"


def _file_at(old: OldPath) -> str:
    """The file that a web server gives for an old path, or nothing if it is not safe to write.

    Only HTML files are written, so that no harvested name makes a server run or obey one.
    """
    names = old.path.strip("/").split("/")
    is_plain = all(name and name[0] != "." and name.isprintable() for name in names)
    is_reserved = names[0].lower() in (*_FOLDERS, "static") or names == ["index.html"]
    is_download = old.kind != "document" and old.path.endswith((".txt", ".gz"))
    if not is_plain or "\\" in old.path or is_reserved or is_download or old.query:
        return ""
    return "/".join(names if re.fullmatch(r"[^.]+\.html?", names[-1]) else [*names, "index.html"])
