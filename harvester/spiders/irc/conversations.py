"""A log cut into conversations.

Each cut depends only on the lines before it, so earlier conversations stay as they are while the
log grows, and reading can go on from the start of the last one.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from msgspec import Struct

from harvester.spiders.irc.days import DAY, day_in_marker, day_in_stamp
from harvester.spiders.irc.lines import IrcLine

# Pairs of a conversation's length in lines, and the seconds of silence that then end it.
_SILENCES = ((200, 0), (120, 60), (60, 180), (20, 600), (0, 1800))
_MIDNIGHT_DROP = 2 * 3600
"""A clock that goes back by more than summer time explains has passed midnight."""


class LogClock(Struct):
    day: int | None = None
    seconds: int = 0
    midnights: int = 0
    """How many midnights passed while the day was unknown."""

    def follow(self, line: IrcLine) -> None:
        if not line.stamp:
            if day := day_in_marker(line.text, self.day):
                self.day, self.seconds = day, 0
            return
        if line.stamp.date and (day := day_in_stamp(line.stamp.date, self.day)):
            self.day = day
        elif line.stamp.seconds < self.seconds - _MIDNIGHT_DROP:
            self.day, self.midnights = self.day and self.day + 1, self.midnights + 1
        self.seconds = line.stamp.seconds

    @property
    def time(self) -> int:
        """Local seconds since 1970."""
        return (self.day or self.midnights) * DAY + self.seconds


@dataclass
class Conversation:
    offset: int
    """The offset of its first line in the file."""
    clock: LogClock
    lines: list[IrcLine] = field(default_factory=list)
    end: int = 0


Reading = Callable[[], Iterable[tuple[int, int, IrcLine]]]
"""A log's lines from the top, each with the offsets of its start and end."""


def first_day(reading: Reading) -> int | None:
    """The day on which a log begins, counted back from the first date in its lines."""
    clock, has_lines = LogClock(), False
    for _, _, line in reading():
        clock.follow(line)
        if clock.day:
            return clock.day - clock.midnights - (has_lines and "Day changed" in line.text[:20])
        has_lines = has_lines or bool(line.stamp)
    return None


def conversations_in(reading: Reading, clock: LogClock) -> Iterator[Conversation]:
    conversation, last = None, 0
    for start, end, line in reading():
        clock.follow(line)
        if not line.nick:
            continue
        if conversation and _ends(len(conversation.lines), clock.time - last):
            yield conversation
            conversation = None
        conversation = conversation or Conversation(start, LogClock(clock.day, clock.seconds))
        conversation.lines.append(line)
        conversation.end, last = end, clock.time
    if conversation:
        yield conversation


def _ends(lines: int, silence: int) -> bool:
    return abs(silence) >= next(seconds for least, seconds in _SILENCES if lines >= least)
