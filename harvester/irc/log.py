"""One file of a log as a listing, whole or from where an earlier run stopped."""

import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from itertools import islice
from typing import IO
from urllib.parse import unquote

from msgspec import Struct

from harvester.irc.days import DAY, day_in_path
from harvester.irc.lines import Line, decoded, line_in_markup, line_in_text
from harvester.irc.stretches import Clock, Stretch, first_day, stretches_in
from harvester.keywords import keywords_of
from harvester.spider import Found
from harvester.unpacking import is_markup
from sheaf import dates
from sheaf.document import Document

MAX_LINE = 2**16
OVERLAP = 4096
"""Bytes before the last stretch that are read again, to see that the log has only grown."""
_REVERSED_AT_ONCE = 500


class Place(Struct):
    """The last stretch of a log, which may still grow."""

    offset: int
    end: int
    checksum: int
    clock: Clock
    ranks: dict[int, int]
    """How many stretches before it began at each time of day."""
    size: int = 0
    is_markup: bool = False
    validators: dict[str, str] = {}

    @property
    def start(self) -> int:
        return max(0, self.offset - OVERLAP)


@dataclass
class Log:
    url: str
    key: str
    zone: tzinfo
    encoding: str
    place: Place | None = None

    def found(self, file: IO[bytes], since: Place | None = None) -> Iterator[Found]:
        """With `since`, the file holds the log from `since.start` on. Sets `place`."""
        base, skip = (since.start, since.offset - since.start) if since else (0, 0)
        markup = since.is_markup if since else is_markup(file.read(200))

        def reading() -> Iterator[tuple[int, int, Line]]:
            return lines_in(file, skip, markup, self.encoding)

        clock = since.clock if since else Clock(day_in_path(self._name) or first_day(reading))
        ranks = dict(since.ranks) if since else {}
        stretches, last = stretches_in(reading, clock), None
        while some := list(islice(stretches, _REVERSED_AT_ONCE)):
            last = some[-1]
            keys = [self._key(stretch.clock.seconds, ranks) for stretch in some]
            for key, stretch in zip(reversed(keys), reversed(some), strict=True):
                yield Found(key, self._document(stretch))
        if last and last.clock.day:
            ranks[last.clock.seconds] -= 1
            start = max(0, last.offset - OVERLAP)
            file.seek(start)
            checksum = zlib.crc32(file.read(last.end - start))
            size = base + file.seek(0, io.SEEK_END)
            self.place = Place(
                base + last.offset, base + last.end, checksum, last.clock, ranks, size, markup
            )

    def _key(self, seconds: int, ranks: dict[int, int]) -> str:
        ranks[seconds] = ranks.get(seconds, 0) + 1
        return f"{self.key}/{seconds}/{ranks[seconds]}"

    def _document(self, stretch: Stretch) -> Document:
        lines, clock = stretch.lines, stretch.clock
        speakers = list(dict.fromkeys(line.nick for line in lines))
        text = "\n".join(line.text for line in lines)
        local = datetime.fromtimestamp(clock.time, UTC).replace(tzinfo=self.zone)
        time = local.timestamp()
        if lines[0].stamp and lines[0].stamp.zone is not None:
            time = clock.time - lines[0].stamp.zone
        day = f"{local:%Y-%m-%d} " if clock.day else ""
        anchors = [line.anchor for line in lines]
        return Document(
            url=f"{self.url}#{anchors[0]}" if anchors[0] else self.url,
            title=f"{_channel_in(self._name)} {day}{local:%H:%M}",
            text=text,
            keywords=keywords_of("", text, " ".join(speakers)),
            author=speakers[0],
            date=dates.iso_at(time) if clock.time > DAY and clock.day else None,
            extra={"speakers": speakers} | ({"anchors": anchors} if any(anchors) else {}),
        )

    @property
    def _name(self) -> str:
        """The file's, with the folders that may name its day or channel."""
        return "/".join(unquote(self.url).split("/")[-4:])


def lines_in(
    file: IO[bytes], offset: int, markup: bool, encoding: str = ""
) -> Iterator[tuple[int, int, Line]]:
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
