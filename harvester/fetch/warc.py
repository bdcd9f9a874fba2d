"""Captures in a WARC file, or in the WARC files of a WACZ."""

import asyncio
import logging
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from warcio.archiveiterator import WARCIterator

from harvester.fetch.downloader import MAX_DOWNLOAD
from harvester.fetch.replay import REVISIT, Capture, url_key
from harvester.fetch.scratch import ScratchFile
from harvester.visit import MAX_PAGE, HostDown, Oversized, Page, Request, RequestPriority

_CHUNK = 2**16
_EXCESS = f"is over the limit of {MAX_DOWNLOAD // 2**20} MiB"
_KEPT_HEADERS = ("content-type", "content-disposition", "date", "last-modified")
log = logging.getLogger(__name__)


class WarcCaptures:
    requests = 0

    def __init__(self, path: Path, address: str) -> None:
        self._path = path
        self._host = url_key(address).partition("/")[0] + "/"
        self._unpacked: list[ScratchFile] = []
        self._files: list[Path] = []
        self._captures: dict[str, list[Capture]] | None = None
        self._reading = asyncio.Lock()

    async def captures(self, url: str, priority: RequestPriority) -> Sequence[Capture]:
        async with self._reading:
            if self._captures is None:
                self._captures = await asyncio.to_thread(self._index)
        return self._captures.get(url_key(url), [])

    async def read(
        self, capture: Capture, request: Request, priority: RequestPriority
    ) -> Page | None:
        async with self._reading:
            try:
                return await asyncio.to_thread(self._read, capture, request)
            except Oversized:
                raise
            except Exception:  # warcio has no one error for damage.
                log.debug("The capture of %s is damaged", capture.url, exc_info=True)
                return None

    def _index(self) -> dict[str, list[Capture]]:
        """The captures of the source's host. Those before any damage in a file count."""
        found: list[Capture] = []
        records = misfits = 0
        self._files = self._warc_files()
        for number, path in enumerate(self._files):
            try:
                with path.open("rb") as file:
                    file.seek(0)
                    iterator = WARCIterator(file)
                    iterator.INC_RECORD = ""  # Its own warning, which would print raw bytes.
                    for record in iterator:
                        errors = iterator.err_count
                        place = number, iterator.get_record_offset()
                        records += 1
                        capture = _capture_in(record, place)
                        if iterator.err_count > errors:
                            misfits += 1
                        elif capture and url_key(capture.url).startswith(self._host):
                            found.append(capture)
            except Exception:
                if records:
                    log.warning("%s is damaged after %d records.", self._path, records)
        if not records:
            raise HostDown(f"{self._path} is no WARC or WACZ file.")
        if misfits:
            reason = "have a wrong length, as after a conversion of line ends, and are passed over"
            log.warning("%d records of %s %s.", misfits, self._path, reason)
        originals = {one.digest: one for one in found if one.status == 200 and one.digest}
        captures = defaultdict(list)
        for one in found:
            if one.status == REVISIT and one.digest in originals:
                one = replace(originals[one.digest], url=one.url, time=one.time)
            captures[url_key(one.url)].append(one)
        return captures

    def _warc_files(self) -> list[Path]:
        try:
            with self._path.open("rb") as file:
                # A plain WARC may end in a captured zip file, so only the start tells.
                if file.read(2) != b"PK":
                    return [self._path]
            with zipfile.ZipFile(self._path) as wacz:
                for name in wacz.namelist():
                    if name.startswith("archive/") and name.endswith((".warc", ".warc.gz")):
                        # A copy, since a seek in a zip member reads all that lies before.
                        self._unpacked.append(copy := ScratchFile(name, MAX_DOWNLOAD, _EXCESS))
                        with wacz.open(name) as member:
                            while chunk := member.read(_CHUNK):
                                copy.write(chunk)
        except Exception as error:
            cause = getattr(error, "strerror", None) or str(error).rstrip(".")
            raise HostDown(f"Cannot read {self._path}: {cause}.") from None
        return [copy.path for copy in self._unpacked]

    def _read(self, capture: Capture, request: Request) -> Page | None:
        number, offset = capture.place
        with self._files[number].open("rb") as file:
            file.seek(offset)
            record = next(WARCIterator(file))
            header, content = record.http_headers.get_header, record.content_stream()
            announced = header("content-length", "")
            is_encoded = header("transfer-encoding") or header("content-encoding")
            if announced.isdecimal() and record.payload_length < int(announced) and not is_encoded:
                return None
            page = Page(
                request.url, 200, {one: header(one) for one in _KEPT_HEADERS if header(one)}
            )
            if request.to_file:
                scratch = ScratchFile(request.url, MAX_DOWNLOAD, _EXCESS)
                page.file, page.scratch = scratch.path, scratch
                while not 0 < request.first <= scratch.size and (chunk := content.read(_CHUNK)):
                    scratch.write(chunk)
                scratch.rewind()
                if 0 < request.first <= scratch.size:
                    return page
            else:
                page.body = content.read(MAX_PAGE + 1)
                if len(page.body) > MAX_PAGE:
                    raise Oversized(f"{request.url} is over the limit of {MAX_PAGE // 2**20} MiB.")
            record.raw_stream.read(_CHUNK)
            return None if record.raw_stream.limit else page  # The file ends inside the record.


def _capture_in(record: Any, place: tuple[int, int]) -> Capture | None:
    field, http = record.rec_headers.get_header, record.http_headers
    url, time = field("WARC-Target-URI", ""), field("WARC-Date", "").removesuffix("Z")
    digest = field("WARC-Payload-Digest", "")
    if record.rec_type == "revisit" and (not http or http.get_statuscode() == "200"):
        return Capture(url, time, REVISIT, digest)
    if record.rec_type == "response" and http and not field("WARC-Truncated"):
        with suppress(ValueError):
            status, location = int(http.get_statuscode()), http.get_header("location")
            redirect = urljoin(url, location) if location and 300 <= status < 400 else ""
            return Capture(url, time, status, digest, redirect, place)
    return None
