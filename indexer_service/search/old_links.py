"""Finds Sheaf's page for a URL of an archive, and the main link of a document that has moved."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from urllib.parse import quote, unquote

from msgspec.structs import replace

from indexer_service.analysis.addresses import (
    PageKind,
    WebAddress,
    archive_pages,
    as_web_url,
    web_address,
)
from indexer_service.analysis.keys import tag
from indexer_service.events import SourceRecord
from indexer_service.search.disclosure import shown_url
from indexer_service.search.duplicates import copies_of
from indexer_service.search.model import DuplicateCopy
from indexer_service.search.view import View
from sheaf.document import Document
from sheaf.fields import ANCHORS, period_of

_CANDIDATES = 100


def permalink(id: str) -> str:
    return f"/documents/{quote(id, safe='@')}"


def download_path(id: str, number: int) -> str:
    return f"/v1/attachments/{quote(id, safe='@')}/{number}"


def path_for(view: View, url: str) -> str | None:
    """The path of Sheaf's page for a URL, if the viewer may see a document that was there."""
    address = web_address(url.strip())
    return path_at(view, address) if address else None


def path_on_old_host(view: View, host: str, target: str) -> str | None:
    """The same for a request. A proxy may replace the host, so those of the sources count too."""
    urls = (url for record in view.records.values() for url in (record.address, record.base_url))
    hosts = [host, *(address.host for url in urls if (address := web_address(url)))]
    found = (path_for(view, f"http://{one}{target}") for one in dict.fromkeys(hosts))
    return next(filter(None, found), None)


def path_at(view: View, address: WebAddress) -> str | None:
    page = address._replace(fragment="")
    for wanted in dict.fromkeys([address, page, page._replace(query="")]):
        key = wanted.key
        tags = (tag("page", one.key) for one in (wanted, *_on_disk(view, wanted)))
        present = view.tagged(*tags, limit=_CANDIDATES).values()
        found = _shown_at(view, key, present)
        if found := found or _shown_at(view, key, view.formerly_at(key, _CANDIDATES)):
            kind, document = found[0]
            if kind == "attachment":
                return attachment_at(published(view, document), wanted)[1]
            return _path(found, unquote(address.fragment[1:]))
    return None


def shown_pages(view: View, document: Document) -> Iterator[tuple[PageKind, WebAddress]]:
    """The pages that show or list a document, unless its URL is kept from the viewer."""
    return archive_pages(published(view, document))


def attachment_at(post: Document, address: WebAddress) -> tuple[int, str]:
    """The number of the post's file at an address, and its path: the post's, if it was not had."""
    found = [
        (own.path != address.path, number, file.sha256)
        for number, file in enumerate(post.attachments, 1)
        if (own := web_address(as_web_url(file.url))) and own.key == address.key
    ]
    _, number, sha256 = min(found, default=(False, 0, ""))
    return number, download_path(post.id, number) if sha256 else permalink(post.id)


def published(view: View, document: Document) -> Document:
    """The document with the URLs under which the viewer knows it and its files."""
    if document.url.startswith("file:") and (record := view.records.get(document.source)):
        files = [replace(one, url=_rebased(one.url, record)) for one in document.attachments]
        url = _rebased(document.url, record) or document.url
        document = replace(document, url=url, attachments=files)
    return replace(document, url=shown_url(view, document))


def main_link(view: View, document: Document, copies: list[DuplicateCopy] | None = None) -> str:
    """The document's URL. If its source has moved or is gone, a link that still works."""
    if not (record := view.records.get(document.source)):
        return shown_url(view, document)
    if moved := _rebased(document.url, record):
        return shown_url(view, replace(document, url=moved))
    if not record.frozen:
        return shown_url(view, document)
    live = live_urls(view, copies_of(view, document) if copies is None else copies)
    return next(live, permalink(document.id))


def with_main_link(view: View, shown: Document) -> Document:
    """A document that is ready to be shown, with its main link as its URL."""
    record = view.records.get(shown.source)
    if not record:
        return shown
    has_moved = record.base_url and not shown.url.startswith(record.base_url)
    if has_moved or (record.frozen and view.has_duplicates):
        for stored in view.by_id(shown.id).values():
            return replace(shown, url=main_link(view, stored))
    return replace(shown, url=permalink(shown.id)) if record.frozen else shown


def live_urls(view: View, copies: Iterable[DuplicateCopy]) -> Iterator[str]:
    return (one.url for one in copies if web_address(one.url) and not is_gone(view, one.source))


def with_live_links(view: View, copies: Iterable[DuplicateCopy]) -> list[DuplicateCopy]:
    return [
        replace(one, url=permalink(one.id)) if is_gone(view, one.source) else one for one in copies
    ]


def is_gone(view: View, source: str) -> bool:
    return bool((record := view.records.get(source)) and record.frozen)


def _rebased(url: str, record: SourceRecord) -> str:
    """The URL under the source's `base_url`, if it was harvested under the source's address."""
    if not record.base_url or url.startswith(record.base_url):
        return ""
    old = record.address
    old = PurePosixPath(old).as_uri() if old.startswith("/") else old
    if url.partition("#")[0] == old:
        return record.base_url + url.removeprefix(old)
    folder = old.rpartition("/")[0] if old.endswith((".html", "/")) else old
    rest = url.removeprefix(f"{folder}/")
    return f"{record.base_url.rstrip('/')}/{rest}" if rest != url else ""


def _on_disk(view: View, address: WebAddress) -> Iterator[WebAddress]:
    """Where a page was harvested, if its source was on disk and got its base URL later."""
    for record in view.records.values():
        base = web_address(record.base_url) if record.address.startswith("/") else None
        if base and base.host == address.host and address.path.startswith(base.path.rstrip("/")):
            root = as_web_url(PurePosixPath(record.address).as_uri())
            rest = address.path.removeprefix(base.path.rstrip("/"))
            if found := web_address(root + rest + address.fragment):
                yield found


def _shown_at(
    view: View, key: int, documents: Iterable[Document]
) -> list[tuple[PageKind, Document]]:
    return [
        (kind, document)
        for document in documents
        for kind, address in shown_pages(view, document)
        if address.key == key
    ]


def _path(found: list[tuple[PageKind, Document]], anchor: str) -> str:
    for _, document in found if anchor else ():
        if anchor in ANCHORS.values(document):
            return f"{permalink(document.id)}#at-{quote(anchor, safe=':')}"
    kind, document = found[0]
    if kind == "document":
        return permalink(document.id)
    if kind == "thread":
        return f"/threads/{quote(document.id, safe='@')}"
    # A wrong clock puts a few posts of a volume in another month.
    [(month, _)] = Counter(period_of(one)[:7] for _, one in found).most_common(1)
    parts = ["/sources", quote(document.source, safe="@"), month if kind == "month" else ""]
    return "/".join(filter(None, parts))
