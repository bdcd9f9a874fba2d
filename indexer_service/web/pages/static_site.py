"""Renders the pages that a visitor can browse as files, for any web server or none.

Each part of a site depends on the index alone, so parts can be made in any process.
"""

import mimetypes
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from typing import Any

from indexer_service.analysis.chats import is_chat
from indexer_service.search.attachments import KeptFiles
from indexer_service.search.duplicates import copies_of
from indexer_service.search.facets import sources_of
from indexer_service.search.listings import in_source, month_counts, month_pages
from indexer_service.search.model import DocumentThread, FoundDocument
from indexer_service.search.old_links import download_path, path_for, permalink
from indexer_service.search.redirects import OldPath, OldPaths
from indexer_service.search.threads import MAX_POSTS, ThreadBuilder, shown_in_place
from indexer_service.search.view import View
from indexer_service.storage.originals import OriginalLost, OriginalStore
from indexer_service.web.pages import reading
from indexer_service.web.pages.browsing import month_values
from indexer_service.web.pages.layout import Branding, PageLayout
from indexer_service.web.pages.old_links import relinked
from indexer_service.web.pages.search_parameters import SearchParameters
from indexer_service.web.pages.site_files import (
    FileRole,
    SiteFile,
    file_for,
    link_for,
    may_be_itself,
    page_at,
)
from indexer_service.web.pages.template_filters import month_path, segment

_OWN_LINK = re.compile(r'="(?:(?<= href=")|(?<= src="))(/[^"]*)"')
_NEEDS_A_SERVER = re.compile(
    r'<a [^>]*?href="/(?:\?|v1/(?!attachments/)|messages/)[^>]*>(.*?)</a>'
    r'|<link [^>]*?href="/feed[^>]*>',
    re.S,
)
# Stands for the way up to the site's root. Templates replace this character in what they print.
_ROOT = "\0"


class StaticSite:
    """All links are relative, so the site works under any path."""

    def __init__(self, view: View, originals: OriginalStore, branding: Branding, url: str) -> None:
        self._view, self._files = view, KeptFiles(view, originals)
        self._layout = PageLayout(branding, "", ["indexer_service.web.pages"], searches=False)
        self._layout.templates.globals |= {
            "site_url": url,
            "is_static": True,
            "asset": cache(self._asset),
            "once": self._once,
        }
        self._common = {"role": "", "here": "/", **reading.reading_values(view, "", originals)}
        self._path_for = lru_cache(2**12)(partial(path_for, view))
        self._rendered: dict[object, str] = {}

    def front(self) -> Iterator[SiteFile]:
        """The assets, and the pages of the sources."""
        view, sources = self._view, sources_of(self._view)
        for name, asset in self._layout.assets.items():
            yield SiteFile("page", self._asset(name)[1:], asset.content)
        values: dict[str, Any] = {"sources": sources, "months": month_counts(view, in_source(""))}
        front = self._page("sources.html", values)
        yield from (_file("page", file, front) for file in ("index.html", "sources/index.html"))
        for source in filter(lambda one: one.name, sources):
            months = month_counts(view, in_source(source.name))
            parameters = SearchParameters(q=source.filter)
            values = {"source": source, "months": months, "parameters": parameters}
            page = self._page("source.html", values)
            yield _file("page", file_for(month_path(source.name, "")), page)

    def month(self, source: str, month: str, count: int) -> Iterator[SiteFile]:
        for number in month_pages(count):
            page = self._page("month.html", month_values(self._view, source, month, number))
            yield _file("page", file_for(month_path(source, month, number)), page)

    def documents(self, rows: Sequence[int]) -> Iterator[SiteFile]:
        """The pages of some documents, and of the threads and days that begin with one of them."""
        view, self._rendered = self._view, {}
        threads, old_paths = ThreadBuilder(view), OldPaths(view)
        batch, read = view.documents(rows), dict[object, DocumentThread]()
        for row, place in threads.places(batch).items():
            stored, offset = batch[row], place.position // MAX_POSTS * MAX_POSTS
            if not (thread := read.get(key := (place.root.id, stored.source, offset))):
                thread = read[key] = threads.thread({row: stored})
            shown = thread.posts[place.position - offset].document
            shown = shown if shown.id == stored.id else shown_in_place(view, stored, place)
            number = place.position // reading.THREAD_PAGE + 1
            path = f"/threads/{segment(thread.id)}?page={number}"
            if place.position % reading.THREAD_PAGE == 0 and place.message.copies[0].row == row:
                values = reading.thread_values(view, thread, stored.id, number, threads)
                page = self._page("thread.html", values | {"asked": thread.id})
                yield _file("page", file_for(path), page)
            if stored.id != thread.id:
                id = segment(stored.id)
                yield self._moved("page", file_for(f"/threads/{id}"), f"{path}#post-{id}")
            found = FoundDocument(shown, copies_of(view, stored) if view.has_duplicates else [])
            page = self._page("document.html", reading.document_values(view, found, thread))
            yield _file("document", file_for(permalink(stored.id)), page)
            if is_chat(shown):
                yield self._day(shown.id)
            yield from self._old_paths(page, [*old_paths.of(stored)])

    def attachments(self, row: int) -> Iterator[SiteFile]:
        """A post's kept files, also at their old paths. One that could be run has a page there."""
        for stored in self._view.documents([row]).values():
            old_paths = [old for old in OldPaths(self._view).of(stored) if old.kind == "attachment"]
            for number, original in self._files.of(stored).items():
                try:
                    content = self._files.content(original)
                except OriginalLost:
                    continue
                yield SiteFile("page", file_for(path := download_path(stored.id, number)), content)
                own = [old for old in old_paths if old.target == path]
                old_paths = [old for old in old_paths if old.target != path]
                for old in own:
                    # Where the path is only one of several guesses, a page is the smaller.
                    if len(own) == 1 and page_at(old) and may_be_itself(old, content):
                        yield SiteFile("old path", old.path.strip("/"), content)
                    else:
                        yield self._moved("old path", page_at(old), path)
            for old in old_paths:
                yield self._moved("old path", page_at(old), permalink(stored.id))

    def _old_paths(self, page: str, paths: list[OldPath]) -> Iterator[SiteFile]:
        paths = [old for old in paths if old.kind != "attachment"]
        yield from (
            SiteFile("old path") for old in paths if old.kind == "document" and not page_at(old)
        )
        for file, old in {page_at(old): old for old in paths}.items():
            if file and old.kind == "document":
                yield _file("old path", file, page)
            elif file:
                yield self._moved("old listing", file, old.target)

    def _day(self, id: str) -> SiteFile:
        values, file = reading.day_values(self._view, id), file_for(f"/days/{segment(id)}")
        if (first := values["log"].conversations[0].id) == id:
            return _file("page", file, self._page("day.html", values))
        return self._moved("page", file, f"/days/{segment(first)}#line-{segment(id)}-1")

    def _page(self, template: str, values: dict[str, Any]) -> str:
        page = self._layout.templates.get_template(template).render(self._common | values)
        page = relinked(_NEEDS_A_SERVER.sub(r"\1", page), "", self._path_for)
        return _OWN_LINK.sub(lambda link: f'="{_ROOT}{link_for(link[1])}"', page)

    def _moved(self, role: FileRole, file: str, path: str) -> SiteFile:
        url = "../" * file.count("/") + link_for(path)
        return _file(role, file, self._layout.templates.get_template("moved.html").render(url=url))

    def _once(self, *key: object, caller: Callable[[], str]) -> str:
        """A part of a template that several pages share, such as a post's text."""
        if key not in self._rendered:
            self._rendered[key] = caller()
        return self._rendered[key]

    def _asset(self, name: str) -> str:
        """An asset's path. A web server tells the logo's type only by its ending."""
        ending = mimetypes.guess_extension(self._layout.assets[name].media_type)
        return f"/static/{name}{ending if name == 'logo' else ''}"


def _file(role: FileRole, file: str, page: str) -> SiteFile:
    return SiteFile(role, file, page.replace(_ROOT, "../" * file.count("/")).encode())
