"""The text of PDF and office files, read in a process with limits on time and memory.

The libraries are native code, and a file from a stranger may crash them or never let them end.
"""

import multiprocessing
import resource
import signal
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING

from sheaf.document import MAX_BYTES
from sheaf.process_pool import bind_to_parent

if TYPE_CHECKING:
    from anydoc import Block, Inline

MAX_SECONDS = 20
"""Of processor time, so that a file's text does not depend on how busy the machine is."""
MAX_MEMORY = 2**30
SUFFIXES = (
    *(".pdf", ".rtf", ".epub", ".odt", ".ods", ".odp"),
    *(".doc", ".docx", ".docm", ".xls", ".xlsx", ".xlsm", ".ppt", ".pps", ".pptx", ".ppsx"),
)
_IDLE_SECONDS = 20


class UnreadableFile(Exception):
    """Its one argument is a key of `sheaf.attachments.PROBLEMS`."""


class _ReadingProcess:
    """Reads one file at a time. It starts on demand, and ends when idle."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._executor: ProcessPoolExecutor | None = None
        self._idle: threading.Timer | None = None

    def text_of(self, data: bytes) -> str:
        """Blocks until the file is read, or raises `UnreadableFile`. Long texts are cut."""
        with self._lock:
            try:
                # A process that something else has killed must not count against the file.
                with suppress(BrokenExecutor):
                    if self._executor:
                        self._executor.submit(int).result()
                        return self._read(self._executor, data)
                context = multiprocessing.get_context("spawn")
                self._executor = ProcessPoolExecutor(1, context, _confine, (MAX_MEMORY,))
                return self._read(self._executor, data)
            finally:
                self._stop_when_idle()

    def _read(self, executor: ProcessPoolExecutor, data: bytes) -> str:
        try:
            return executor.submit(_text_in, data, MAX_SECONDS).result()
        except BrokenExecutor:
            raise UnreadableFile("costly") from None

    def _stop_when_idle(self) -> None:
        if self._idle:
            self._idle.cancel()
        self._idle = threading.Timer(_IDLE_SECONDS, self._stop)
        self._idle.daemon = True
        self._idle.start()

    def _stop(self) -> None:
        with self._lock:
            if self._executor:
                self._executor.shutdown(wait=False)
                self._executor = None


def _confine(memory: int) -> None:
    bind_to_parent()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))


def _text_in(data: bytes, seconds: float) -> str:
    # Neither signal has a handler, so each ends the process, even within native code.
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_REAL, 30 * seconds)
    try:
        pieces, size = [], 0
        for piece in _pages(data) if b"%PDF-" in data[:1024] else _paragraphs(data):
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_BYTES:
                break
        return "\n\n".join(filter(None, map(str.strip, pieces)))[: MAX_BYTES + 1]
    except (UnreadableFile, ImportError):
        raise
    except BaseException as error:  # A panic in Rust is no Exception.
        raise UnreadableFile("costly" if isinstance(error, MemoryError) else "damaged") from None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_REAL, 0)


def _pages(data: bytes) -> Iterator[str]:
    import pypdfium2

    try:
        with pypdfium2.PdfDocument(data) as pdf:
            for page in pdf:
                # PDFium writes U+FFFE where a word was hyphenated at the end of a line.
                yield page.get_textpage().get_text_range().replace("\ufffe", "")
                page.close()
    except pypdfium2.PdfiumError as error:
        locks = (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY)
        raise UnreadableFile("encrypted" if error.err_code in locks else "damaged") from None


def _paragraphs(data: bytes) -> Iterator[str]:
    import anydoc

    try:
        # The library's Markdown would escape signs, and so break names and addresses.
        document = anydoc.to_document(data)
    except anydoc.EncryptedError:
        raise UnreadableFile("encrypted") from None
    except anydoc.ResourceLimitError:
        raise UnreadableFile("costly") from None
    yield from _of_blocks(document.blocks)
    for note in document.notes:
        yield from _of_blocks(note.blocks)


def _of_blocks(blocks: Iterable["Block"]) -> Iterator[str]:
    for block in blocks:
        yield block.text or _of_inlines(block.content or ())
        yield from _of_blocks(block.blocks or ())
        for item in listing.items if (listing := block.list) else ():
            yield from _of_blocks(item.blocks)
        for row in table.grid if (table := block.table) else ():
            cells = filter(None, (slot.cell for slot in row))
            yield "\t".join(" ".join(_of_blocks(cell.blocks)) for cell in cells)


def _of_inlines(inlines: Iterable["Inline"]) -> str:
    return "".join(
        "\n" if one.kind == "line_break" else one.text or _of_inlines(one.content or ())
        for one in inlines
    )


text_of_office_file = _ReadingProcess().text_of
