"""Takes closed documents out of kept pages, knowing only their traces.

A mailbox loses their messages, XML and JSON their records, and HTML their rows. A page from which
a document cannot be taken is given up whole.
"""

import asyncio
import gzip
import io
import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property
from html import unescape
from pathlib import Path
from typing import IO, Any, NamedTuple

from lxml import etree

from harvester.mail.headers import count_known
from harvester.mail.mbox import MboxFile, first_message
from harvester.mail.message import document_of
from harvester.spider import Rejected
from harvester.sync.traces import Packaging, Traces, opening_trace, trace_of, url_trace
from harvester.unpacking import CHUNK, start_of, unpacked
from harvester.visit import MAX_PAGE, FetchFailed, Page
from indexer_service.storage.originals import Original, OriginalStore
from indexer_service.storage.page_rows import without_rows

_RECORD = re.compile(r"entry|item|response|md_metadata|mi_metadata|.*record", re.I)
_HTML = re.compile(rb"<(?:!doctype html|html|head|body)\b", re.I)
_TAG = re.compile(r"<[^<>]{0,2000}>")
_SEGMENT = re.compile(r"""[^<>"\n]+""")
_MAIL_START = 2**16
_GZIP = b"\x1f\x8b"


class ClosedDocument(NamedTuple):
    volume: str | None
    urls: str
    traces: Traces
    is_whole: bool
    """If only a part of it is closed, its rows in listings stay."""


class PageScreen:
    def __init__(
        self,
        closed: Iterable[ClosedDocument],
        others: Callable[[], Iterable[tuple[str, bytes]]],
    ) -> None:
        """`others` gives the URLs and packed traces of the source's open documents."""
        self._others = others
        self.volumes: set[str | None] = set()
        self._chats: set[str | None] = set()
        self._by_url: defaultdict[str, list[ClosedDocument]] = defaultdict(list)
        self._by_trace: defaultdict[int, list[Traces]] = defaultdict(list)
        for one in closed:
            self.volumes.add(one.volume)
            if one.traces.packaging == Packaging.CHAT:
                self._chats.add(one.volume)
            for url in one.urls.split():
                self._by_url[f"{url} "].append(one)
            traces = one.traces if one.is_whole else one.traces._replace(author=0, address=0)
            for trace in set(traces[1:]) - {0}:
                self._by_trace[trace].append(traces)

    @contextmanager
    def screened(self, store: OriginalStore, original: Original) -> Iterator[IO[bytes] | None]:
        """What may stay of a page, or None if nothing may. It is `UNCHANGED` if all of it may."""
        if original.document:
            page = b"".join(store.read(original))
            if not page.startswith(_GZIP):
                left = without_rows(page, original.url, self._closes_row)
                yield UNCHANGED if left == page else io.BytesIO(left)
                return
        if original.volume in self._chats:
            yield None
            return
        with tempfile.TemporaryFile() as kept, tempfile.TemporaryFile() as left_file:
            kept.writelines(store.read(original))
            is_gzipped = start_of(kept).startswith(_GZIP)
            download = Page(original.url, 200, {}, file=Path(f"/dev/fd/{kept.fileno()}"))
            with (
                gzip.GzipFile("", "wb", 6, left_file, 0)
                if is_gzipped
                else nullcontext(left_file) as out
            ):
                is_changed = asyncio.run(self._screen(download, original, out))
            left_file.seek(0)
            yield {True: left_file, False: UNCHANGED, None: None}[is_changed]

    async def _screen(self, download: Page, original: Original, out: Any) -> bool | None:
        """Write what may stay. Gives whether that differs, or None if nothing may stay."""
        is_suspect = original.volume in self.volumes
        try:
            async with unpacked(download) as file:
                start = start_of(file)
                if first_message(start) is not None or count_known(start) > 1:
                    return is_suspect and self._cut_mail(file, out)
                page = file.read(MAX_PAGE + 1)
        except (Rejected, FetchFailed):
            return None if is_suspect else False
        if len(page) > MAX_PAGE:
            return None if is_suspect else False
        left = self._left_of(page, original)
        if left is None:
            return None
        out.write(left)
        return left != page

    def _left_of(self, page: bytes, original: Original) -> bytes | None:
        if not original.document:
            found = self._by_url.get(url_trace(original.url), [])
            if any(one.traces.packaging == Packaging.IN_LISTING for one in found):
                return None  # The page is the document's own file.
            with suppress(ValueError, RecursionError):
                return self._cut_json(page, json.loads(page))
            if not _HTML.search(page, 0, 2000):
                with suppress(etree.XMLSyntaxError):
                    parser = etree.XMLParser(resolve_entities=False, huge_tree=True)
                    return self._cut_xml(page, etree.fromstring(page, parser))
        left = without_rows(page, original.url, self._closes_row)
        segments = map(unescape, _SEGMENT.findall(left.decode(errors="replace")))
        if not original.document and self._shows(segments, Packaging.IN_LISTING):
            return None
        return left

    @cached_property
    def _ambiguous(self) -> set[int | str]:
        """The traces of closed documents that an open one has too."""
        found = set[int | str]()
        for urls, packed in self._others():
            found.update(one for one in Traces.unpack(packed) if one in self._by_trace)
            found.update(f"{one} " for one in urls.split() if f"{one} " in self._by_url)
        return found

    def _closes_row(self, url: str, texts: list[str]) -> bool:
        trace = url_trace(url)
        if not (titles := {x.traces.title for x in self._by_url.get(trace, ()) if x.is_whole}):
            return False
        # A renumbering gives a closed post's URL to another.
        return not titles.isdisjoint(map(trace_of, texts)) or trace not in self._ambiguous

    def _cut_mail(self, file: IO[bytes], out: IO[bytes]) -> bool:
        mbox, done = MboxFile(file), 0
        for start, end in mbox.spans():
            file.seek(start)
            mail = Traces.of(document_of(file.read(min(end - start, _MAIL_START))))
            alike = (one for trace in mail[1:] for one in self._by_trace.get(trace, ()))
            # Mail that was never indexed goes too, if nothing open is from its sender.
            is_barred = mail.address in self._by_trace and mail.address not in self._ambiguous
            if is_barred or any(_is_same_mail(mail, closed) for closed in alike):
                _copy(file, out, done, start)
                done = end
        _copy(file, out, done, mbox.size if done else 0)
        return bool(done)

    def _cut_json(self, page: bytes, whole: Any) -> bytes | None:
        def pruned(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: pruned(inner) for key, inner in value.items()}
            if isinstance(value, list):
                kept = map(pruned, value)
                return [x for x in kept if not (isinstance(x, dict) and self._shows(_strings(x)))]
            return value

        left = pruned(whole)
        if self._shows(_strings(left, in_records=False)):
            return None
        return page if left == whole else json.dumps(left).encode()

    def _cut_xml(self, page: bytes, root: etree._Element) -> bytes | None:
        def is_record(element: etree._Element) -> bool:
            return bool(_RECORD.fullmatch(etree.QName(element).localname))

        def values(element: etree._Element) -> list[str]:
            return [*map(str, element.xpath(".//text() | .//@*"))]

        records = [one for one in root.iterdescendants("*") if is_record(one)]
        outermost = [one for one in records if not any(map(is_record, one.iterancestors()))]
        if not outermost:
            return None if self._shows(values(root)) else page
        closed = [one for one in outermost if self._shows(values(one))]
        for record in closed:
            parent = record.getparent()
            assert parent is not None
            parent.remove(record)
        return etree.tostring(root, encoding="utf-8", xml_declaration=True) if closed else page

    def _shows(self, values: Iterable[str], only: Packaging | None = None) -> bool:
        """Whether the texts of a record or a page are those of a closed document."""
        seen = set()
        for value in values:
            url = url_trace(value) if value.startswith("http") and "#" not in value else ""
            if url in self._by_url and url not in self._ambiguous:
                return True
            plain = unescape(_TAG.sub(" ", value[:4000])) if "<" in value else value
            seen |= {trace_of(value[:4000].strip("#<> \n")), opening_trace(plain)}
        seen.discard(0)
        for one in (one for trace in seen for one in self._by_trace.get(trace, ())):
            if only not in (None, one.packaging):
                continue
            # A reply has the Message-ID too, and often the subject.
            has_rest = one.message_id in seen or one.opening in seen
            if (one.title in seen and has_rest) or any(
                trace in seen and trace not in self._ambiguous
                for trace in (one.key, one.title, one.opening, one.author, one.address)
            ):
                return True
        return False


UNCHANGED: IO[bytes] = io.BytesIO()


def _is_same_mail(mail: Traces, closed: Traces) -> bool:
    def is_shared(*names: str) -> bool:
        return any(getattr(mail, one) == getattr(closed, one) != 0 for one in names)

    shared = [is_shared("title"), is_shared("author", "address"), is_shared("opening")]
    if mail.message_id and closed.message_id:
        # An archiver may respell a Message-ID.
        return is_shared("message_id") or all(shared)
    return sum(shared) >= 2


def _strings(value: Any, *, in_records: bool = True) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for inner in value.values():
            yield from _strings(inner, in_records=in_records)
    elif isinstance(value, list):
        for inner in value:
            if in_records or not isinstance(inner, dict):
                yield from _strings(inner, in_records=in_records)


def _copy(file: IO[bytes], out: IO[bytes], start: int, end: int) -> None:
    file.seek(start)
    for place in range(start, end, CHUNK):
        out.write(file.read(min(CHUNK, end - place)))
