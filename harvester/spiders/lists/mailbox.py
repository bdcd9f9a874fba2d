"""An mbox as a listing: newest first, and parsing only what an earlier run has not."""

from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from urllib.parse import quote

from harvester.batches import in_thread
from harvester.mail import headers
from harvester.mail.mbox import MboxFile, first_message
from harvester.mail.message import MAX_MESSAGE, document_of
from harvester.spider import Checkpoint, End, Found, Kept, Rejected, Report, Tombstone
from harvester.unpacking import start_of, unpacked
from harvester.visit import Page
from sheaf.document import Document

_CHECKPOINT_EVERY = 5000


class NotMail(Rejected):
    def __init__(self, url: str, start: bytes) -> None:
        super().__init__(f"{url} is not an mbox: it may be an error or a bot check.")
        self.start = start


def quoted(message_id: str) -> str:
    return quote(message_id, safe="!$&'()*+,;=:@")


@dataclass
class MboxListing:
    page: Page
    link: Callable[[str], str]
    """From a Message-ID, or the key of a message without one, to its URL."""
    prefix: str = ""
    """What each message's key starts with."""
    period_start: int | None = None
    count: int = 0
    has_flags: bool = False
    """Whether a mail program may have marked messages in the file as deleted."""
    keeps_mail: bool = False
    """Whether each report carries its mail."""

    async def reports(self, state: str = "") -> AsyncIterator[Report]:
        """List the messages. `state` has the size and checksum of the part already read."""
        async with unpacked(self.page) as file:
            start = start_of(file)
            is_mail = first_message(start) is not None or headers.count_known(start) > 1
            # Only a compressed file can show that it is empty and not merely missing.
            is_empty = not start.strip() and self.page.file and self.page.file.stat().st_size
            if not (is_mail or is_empty):
                raise NotMail(self.page.url, start)
            mbox = MboxFile(file, self.has_flags)
            async for _ in in_thread(mbox.scan()):
                pass
            self.count = mbox.count
            async for report in in_thread(self._reports(mbox, state)):
                yield report

    async def found(self) -> AsyncIterator[Found]:
        """Every message, for a spider that keeps its own state."""
        async for report in self.reports():
            if isinstance(report, Found):
                yield report

    def _parsed(self, raw: bytes) -> tuple[Document, bytes]:
        is_kept = self.keeps_mail and len(raw) < MAX_MESSAGE
        return document_of(raw, "", self.period_start), raw if is_kept else b""

    def _reports(self, mbox: MboxFile, state: str) -> Iterator[Report]:
        read_from, size, checksum = map(int, state.split()) if state else (0, 0, 0)
        size = min(size, mbox.size)
        now = mbox.checksum(0, size)
        whole = f"{mbox.size} {mbox.checksum(size, mbox.size, now)}"
        if now != checksum:
            read_from = size = 0
        for number in reversed(range(len(mbox.starts))):
            if number in mbox.flagged:
                continue
            start, key = mbox.starts[number], self.prefix + mbox.key(number)
            if read_from <= start and mbox.ends[number] <= size:
                yield Kept(key)
                continue
            document, mail = self._parsed(mbox.message(number))
            document.url = self.link(document.message_id or mbox.key(number))
            yield Found(key, document, mail=mail)
            if number % _CHECKPOINT_EVERY == 0 and (not size or start < read_from):
                yield Checkpoint(f"{start} {whole}")
        yield from (Tombstone(self.prefix + key) for key in mbox.deleted)
        yield End(state=f"0 {whole}")
