"""Writes originals as a WARC file for a web archive, without what is closed."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from http.client import responses
from importlib.metadata import version
from sqlite3 import Connection, connect
from typing import IO, BinaryIO
from urllib.parse import quote

import msgspec
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from harvester.originals.clearing import originals_of
from harvester.originals.screening import UNCHANGED, ClosedDocument, PageScreen
from harvester.sync.keeper import PARTLY
from harvester.sync.traces import Traces
from harvester.task import is_url
from indexer_service.index import Index
from indexer_service.search.parser import TextClause, parse
from indexer_service.storage.originals import Original, OriginalLost, OriginalStore
from sheaf import dates
from sheaf.document import Document
from sheaf.urlkeys import without_keys

_IN_MEMORY = 2**20


@dataclass
class WarcExport:
    records: int = 0
    lost: int = 0
    private: set[str] = field(default_factory=set)
    """The sources that were left out as they are private."""


async def export_warc(
    store: OriginalStore, index: Index, query: str, threads: bool, file: BinaryIO, is_gzip: bool
) -> WarcExport:
    """Write the matches' own originals, and the listings of their volumes.

    A WARC file cannot say who may read it. So it has only open documents, and a private source
    only if the query names it.
    """
    clauses = parse(query).clauses
    named = {x.value for x in clauses if isinstance(x, TextClause) and x.field == "source"}
    private: set[str] = set()
    # In a temporary file, so that memory does not grow with the archive.
    with closing(connect("", check_same_thread=False)) as shown:
        shown.execute("CREATE TABLE shown (id TEXT PRIMARY KEY, is_match INT) WITHOUT ROWID")
        sources = set()
        for asked in dict.fromkeys([query, ""]):
            async for one in _documents(index, asked, threads and asked == query):
                is_match = asked == query
                if one.restricted_to is not None and one.source not in named:
                    private |= {one.source} if is_match else set()
                elif one.is_open:
                    shown.execute("INSERT OR IGNORE INTO shown VALUES (?, ?)", (one.id, is_match))
                    sources |= {one.source} if is_match else set()
        writer = _WarcWriter(store, shown, file, is_gzip)
        redacted = await index.redactions()
        addresses = {one.name: one.address for one in await index.records()}
        for source in sorted(sources):
            parts, address = {*redacted.get(source, ())}, addresses.get(source, "")
            await asyncio.to_thread(writer.write_source, source, address, parts)
    writer.counts.private = {one for one in private if store.has(one)}
    return writer.counts


async def _documents(index: Index, query: str, threads: bool) -> AsyncIterator[Document]:
    rest, decode = b"", msgspec.json.Decoder(Document).decode
    async for chunk in index.download(query, "jsonl", threads=threads):
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            yield decode(line)


class _WarcWriter:
    def __init__(
        self, store: OriginalStore, shown: Connection, file: BinaryIO, is_gzip: bool
    ) -> None:
        self._store, self._shown = store, shown
        self._writer = WARCWriter(file, gzip=is_gzip, warc_version="1.1")
        info = {"software": f"Sheaf {version('sheaf')}", "format": "WARC File Format 1.1"}
        self._writer.write_record(self._writer.create_warcinfo_record("", info))
        self.counts = WarcExport()

    def write_source(self, source: str, address: str, redacted: set[str]) -> None:
        volumes: set[str | None] = {None}
        closed = []
        for id, volume, urls, traces, erased in self._documents_of(source):
            is_match = self._is_match(id)
            if is_match is None or id in redacted or erased:
                is_part = is_match is not None or erased == PARTLY
                closed.append(ClosedDocument(volume, urls, Traces.unpack(traces), not is_part))
            volumes |= {volume} if is_match else set()
        screen = PageScreen(closed, lambda: self._open_in(source, redacted))
        # A refusal may be that of robots.txt, which no server has answered.
        for one in originals_of(self._store, source, "url != '' AND status != 403"):
            is_file = one.role == "attachment"
            if one.document:
                if not self._is_match(one.document) or (one.document in redacted and not is_file):
                    continue
            elif one.volume not in volumes:
                continue
            try:
                with ExitStack() as stack:
                    left: IO[bytes] | None = UNCHANGED
                    if closed and not is_file and one.status < 300:
                        left = stack.enter_context(screen.screened(self._store, one))
                    if left is UNCHANGED:
                        left = stack.enter_context(tempfile.SpooledTemporaryFile(_IN_MEMORY))
                        for piece in self._store.read(one):
                            left.write(piece)
                    if left:
                        self._write(one, address, left)
            except OriginalLost:
                self.counts.lost += 1

    def _documents_of(self, source: str) -> Iterator[tuple[str, str | None, str, bytes, int]]:
        if self._store.has(source):
            query = "SELECT id, volume, urls, traces, erased FROM documents WHERE source = ?"
            yield from self._store.database.execute(query, (source,))

    def _is_match(self, id: str) -> bool | None:
        """None for a document that is closed, or that the index lacks."""
        found = self._shown.execute("SELECT is_match FROM shown WHERE id = ?", (id,)).fetchone()
        return bool(found[0]) if found else None

    def _open_in(self, source: str, redacted: set[str]) -> Iterator[tuple[str, bytes]]:
        for id, _, urls, traces, erased in self._documents_of(source):
            if self._is_match(id) is not None and not (erased or id in redacted):
                yield urls, traces

    def _write(self, original: Original, address: str, content: IO[bytes]) -> None:
        length, status = content.seek(0, 2), original.status
        content.seek(0)
        headers = original.headers | {"content-length": str(length)}
        if "location" in headers:
            headers["location"] = without_keys(headers["location"], address)
        pairs = [(name.title(), " ".join(value.split())) for name, value in headers.items()]
        http = StatusAndHeaders(f"{status} {responses.get(status, '')}", pairs, "HTTP/1.1")
        url = quote(without_keys(original.url, address), safe="!#$%&'()*+,/:;=?@[]~")
        record = self._writer.create_warc_record(
            url,
            "response" if is_url(url) else "resource",
            content,
            length,
            "" if is_url(url) else headers.get("content-type", "application/octet-stream"),
            {"WARC-Date": dates.iso_at(int(original.time))},
            http_headers=http if is_url(url) else None,
        )
        self._writer.write_record(record)
        self.counts.records += 1
