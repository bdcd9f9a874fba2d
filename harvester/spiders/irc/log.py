"""The documents in one file of an IRC log, from its start or from where the last run stopped."""

import io
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import IO
from urllib.parse import unquote

import msgspec
from msgspec import Struct

from harvester.parsing.keywords import keywords_of
from harvester.spider import Found
from harvester.spiders.irc.conversations import Conversation, LogClock, conversations_in, first_day
from harvester.spiders.irc.days import DAY, day_in_path
from harvester.spiders.irc.keys import ConversationKeys
from harvester.spiders.irc.lines import IrcLine, decoded, line_in_markup, line_in_text
from harvester.spiders.irc.privacy import ChannelEvidence, PrivacyScreen
from harvester.spiders.irc.rotation import day_in_ending, unrotated
from harvester.spiders.irc.unread import UnreadLines
from harvester.unpacking import is_markup
from sheaf import dates
from sheaf.document import Document
from sheaf.fields import ANCHORS, SPEAKERS, TIMES

MAX_LINE = 2**16
OVERLAP = 4096
"""Bytes before the last conversation that are read again, to see that the log has only grown."""
_REVERSED_AT_ONCE = 500
_BYTES_AT_ONCE = 4 * 2**20


class LogPosition(Struct):
    """Where reading resumes: at a log's last conversation, which may still grow."""

    offset: int
    end: int
    checksum: int
    clock: LogClock
    ranks: dict[int, int]
    """How many conversations before it began at each time."""
    size: int = 0
    is_markup: bool = False
    validators: dict[str, str] = {}
    evidence: ChannelEvidence = msgspec.field(default_factory=ChannelEvidence)
    key: str = ""
    context: str = ""
    """All else that the log's documents depend on: its older files, and whether it is public."""

    @property
    def start(self) -> int:
        return max(0, self.offset - OVERLAP)


@dataclass
class IrcLog:
    url: str
    keys: ConversationKeys
    zone: tzinfo
    encoding: str
    screen: PrivacyScreen
    position: LogPosition | None = None
    withheld: list[str] = field(default_factory=list)
    """The keys of the conversations that hold only private lines."""
    unread: UnreadLines = field(default_factory=UnreadLines)

    def screened(self, file: IO[bytes], offset: int = 0) -> Iterator[None]:
        """Feed the lines from an offset on to the privacy screen, yielding after each thousand."""
        if not self.screen.goes_by_name:
            file.seek(0)
            lines = lines_in(file, offset, not offset and is_markup(file.read(200)), self.encoding)
            for number, (*_, line) in enumerate(lines):
                self.screen.follow(line)
                if number % 1000 == 0:
                    yield
        file.seek(0)

    def found(self, file: IO[bytes], since: LogPosition | None = None) -> Iterator[Found]:
        """Yield the file's conversations as documents, and set `position`.

        With `since`, the file holds only the log from `since.start` on.
        """
        base, skip = (since.start, since.offset - since.start) if since else (0, 0)
        markup = since.is_markup if since else is_markup(file.read(200))

        def reading() -> Iterator[tuple[int, int, IrcLine]]:
            return lines_in(file, skip, markup, self.encoding)

        if since:
            clock = since.clock
            self.keys.resume(since.ranks, since.key)
        else:
            clock = LogClock(
                day_in_path(self._name) or first_day(reading) or day_in_ending(self.url)
            )
        last, keys, is_channel = None, [], self.screen.is_channel
        for some in _batches(conversations_in(lambda: self.unread.among(reading()), clock)):
            last = some[-1]
            keys = [
                self.keys.next(conversation, self._time_of(conversation)) for conversation in some
            ]
            for key, conversation in zip(reversed(keys), reversed(some), strict=True):
                lines = [
                    one for one in conversation.lines if not is_channel or self.screen.admits(one)
                ]
                if lines:
                    yield Found(key, self._document(conversation, lines, is_channel))
                else:
                    self.withheld.append(key)
        if last and last.clock.day:
            ranks = self.keys.ranks_before(last.clock)
            start = max(0, last.offset - OVERLAP)
            file.seek(start)
            checksum = 0
            while chunk := file.read(min(_BYTES_AT_ONCE, last.end - file.tell())):
                checksum = zlib.crc32(chunk, checksum)
            size = base + file.seek(0, io.SEEK_END)
            self.position = LogPosition(
                base + last.offset, base + last.end, checksum, last.clock, ranks, size, markup
            )
            self.position.key = keys[-1]

    def _time_of(self, conversation: Conversation) -> int | None:
        clock, stamp = conversation.clock, conversation.lines[0].stamp
        if not (clock.day and clock.time > DAY):
            return None
        if stamp and stamp.zone is not None:
            return clock.time - stamp.zone
        return int(datetime.fromtimestamp(clock.time, UTC).replace(tzinfo=self.zone).timestamp())

    def _document(
        self, conversation: Conversation, lines: list[IrcLine], is_channel: bool
    ) -> Document:
        clock, time = conversation.clock, self._time_of(conversation)
        speakers = list(dict.fromkeys(line.nick for line in lines))
        text = "\n".join(line.text for line in lines)
        local = datetime.fromtimestamp(clock.time, UTC)
        day = f"{local:%Y-%m-%d} " if clock.day else ""
        anchors = [line.anchor for line in lines]
        by_line = {ANCHORS.name: anchors, TIMES.name: [*map(_clock_time, lines)]}
        return Document(
            url=f"{self.url}#{anchors[0]}" if anchors[0] else self.url,
            title=f"{_channel_in(self._name)} {day}{local:%H:%M}",
            text=text,
            keywords=keywords_of("", text, " ".join(speakers)),
            author=speakers[0],
            date=None if time is None else dates.iso_at(time),
            published=is_channel,
            extra={SPEAKERS.key: speakers} | {key: one for key, one in by_line.items() if any(one)},
        )

    @property
    def _name(self) -> str:
        return name_in(self.url)


def name_in(url: str) -> str:
    """A log's name, with the folders that may name its day or channel."""
    return unrotated("/".join(unquote(url).split("/")[-4:]))


def _clock_time(line: IrcLine) -> str:
    return dates.iso_at(line.stamp.seconds)[11:19] if line.stamp else ""


def _batches(conversations: Iterable[Conversation]) -> Iterator[list[Conversation]]:
    batch, size = [], 0
    for conversation in conversations:
        batch.append(conversation)
        size += conversation.end - conversation.offset
        if len(batch) == _REVERSED_AT_ONCE or size > _BYTES_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def lines_in(
    file: IO[bytes], offset: int, markup: bool, encoding: str = ""
) -> Iterator[tuple[int, int, IrcLine]]:
    file.seek(offset)
    parse = line_in_markup if markup else line_in_text
    while raw := file.readline(MAX_LINE):
        yield offset, offset + len(raw), parse(decoded(raw, encoding))
        offset += len(raw)


def _channel_in(path: str) -> str:
    bare = re.sub(
        r"[-_.]?\d{4}-?\d\d-?\d\d|(?:\.(?:log|txt|weechatlog|html?|gz|bz2|xz)){1,8}$", "", path
    )
    names = [name for name in bare.split("/") if re.search(r"[^\W\d]", name)]
    channels = [name[name.index("#") :] for name in names if "#" in name]
    return (channels or names or ["IRC"])[-1]
