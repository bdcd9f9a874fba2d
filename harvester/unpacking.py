"""Decompression of downloads, and a look at the start of a file."""

import asyncio
import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import IO, Any
from urllib.parse import unquote

from harvester.by_products import is_by_product
from harvester.fetch.scratch import ScratchFile
from harvester.spider import End, Failure, Rejected, Report
from harvester.visit import FetchFailed, HostDown, Page, Probe

# Unlike the package zstandard, these raise an error for a file that is cut off.
if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CHUNK = 2**20
HEAD = 2**16
MAX_RATIO = 200
"""How many times a file may expand. Mail expands about fivefold."""
MAX_SMALL = 64 * 2**20
"""Bytes that any file may expand to, whatever the ratio."""
SUFFIX = re.compile(r"\.(?:gz|bz2|xz|zst)$", re.I)
_LAYERS = 3
"""Some servers compress a compressed file again."""
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError)
_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
_MARKUP = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|head|body|\?xml|!--)", re.I)


@asynccontextmanager
async def unpacked(page: Page) -> AsyncIterator[IO[bytes]]:
    """Open a download, decompressed. Its content decides how, since names and headers mislead."""
    with ExitStack() as stack:
        file: IO[bytes] = io.BytesIO(page.body)
        if page.file:
            file = stack.enter_context(page.file.open("rb"))
        limit = max(MAX_SMALL, page.file.stat().st_size * MAX_RATIO if page.file else 0)
        excess = f"expands more than {MAX_RATIO} times: decompress it first"
        for _ in range(_LAYERS):
            if reader := _reader_of(file):
                scratch = ScratchFile(page.url, limit, excess)
                stack.callback(scratch.close)
                await _copy(reader, scratch, page.url)
                file = stack.enter_context(scratch.path.open("rb"))
        yield file


async def _copy(reader: IO[bytes], scratch: ScratchFile, url: str) -> None:
    while True:
        try:
            chunk = await asyncio.to_thread(reader.read, CHUNK)
        except _DAMAGE:
            raise Rejected(f"{url} is cut off or damaged: it cannot be decompressed.") from None
        if not chunk:
            scratch.rewind()
            return
        scratch.write(chunk)


def _reader_of(file: IO[bytes]) -> Any:
    """A reader that decompresses or recodes the file once, or None if the file is plain."""
    start = start_of(file)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return _RecodedFile(file, "utf-16", "utf-8")
    opener = next((one for sign, one in _OPENERS.items() if start.startswith(sign)), None)
    if not opener and b"\r" in start and b"\n" not in start:
        return _RecodedFile(file, "latin-1", "latin-1")
    return opener and opener(file)


class _RecodedFile:
    """A reader that turns UTF-16 or CR line ends into bytes that can be split at LF."""

    def __init__(self, file: IO[bytes], old: str, new: str) -> None:
        self._text, self._new = io.TextIOWrapper(file, old, errors="replace"), new

    def read(self, size: int) -> bytes:
        return self._text.read(size).encode(self._new)


def start_of(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(HEAD)
    file.seek(0)
    return start


def is_markup(start: bytes) -> bool:
    return bool(_MARKUP.match(start))


def passed_over(url: str, reason: str, start: bytes) -> list[Report]:
    """The reports for a file of another kind, which begins with `start`. They remove nothing."""
    if start.strip() and not is_by_product(unquote(url)):
        reason += ": harvest it on its own, or name it in the setting exclude"
        failure = Failure(url, f"{url} {reason}.", "unread", url, lasting=True)
    else:
        failure = Failure(url, f"{url} {reason}.", "ignored", url, lasting=True)
    return [failure, End(whole=False)]


async def peek(probe: Probe, url: str | None = None) -> bytes:
    """The first decompressed bytes of a file, fetched without the rest of a large one."""
    page = None if url else await probe.page()
    # A file too large for a page gives FetchFailed itself, never one of its subclasses.
    if not page and (url or type(probe.answers[probe.url]) is FetchFailed):
        page = await _first_part(probe, url or probe.url)
    start = page.body if page else b""
    for _ in range(_LAYERS):
        if reader := _reader_of(io.BytesIO(start)):
            start = b""
            with suppress(*_DAMAGE):
                while len(start) < HEAD and (more := reader.read(4096)):
                    start += more
    return start[:HEAD]


async def _first_part(probe: Probe, url: str) -> Page | None:
    key = f"{url}#start"
    if key not in probe.answers:
        try:
            # A block of bzip2 gives nothing until all of it is there.
            part = {"Range": f"bytes=0-{CHUNK}"}
            page = await probe.visit.get(url, headers=part, to_file=True, first=CHUNK)
            assert page.file
            with page.file.open("rb") as file:
                probe.answers[key] = Page(page.url, page.status, page.headers, file.read(CHUNK))
        except HostDown:
            raise
        except (FetchFailed, OSError) as error:
            probe.answers[key] = FetchFailed(str(error))
    answer = probe.answers[key]
    return answer if isinstance(answer, Page) else None
