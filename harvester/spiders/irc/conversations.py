"""A log cut into conversations.

Each cut depends only on the lines before it, so earlier conversations stay as they are while the
log grows, and reading can go on from the start of the last one.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from harvester.spiders.irc.days import (
    DAY,
    EGGDROP_MIDNIGHT,
    day_before,
    day_in_marker,
    day_in_stamp,
    time_of_session,
)
from harvester.spiders.irc.events import OWN_MARK
from harvester.spiders.irc.lines import IrcLine

_DAY_CHANGE = re.compile(r"(?:--- )?Day changed|Session Time")
MAX_LINES = 200
# Pairs of a conversation's length in lines, and the seconds of silence that then end it.
_SILENCES = ((MAX_LINES, 0), (120, 60), (60, 180), (20, 600), (0, 1800))
_MIDNIGHT_DROP = 2 * 3600
"""A clock that goes back by more than summer time explains has passed midnight."""


class LogClock(Struct):
    day: int | None = None
    seconds: int = 0
    midnights: int = 0
    """How many midnights passed while the day was unknown."""
    is_session: bool = False
    """HexChat or mIRC is writing. Both can leave out the times of lines."""
    marks_events: bool = False
    """The log's joins have a mark of their own, so a star always means an action."""

    def read(self, line: IrcLine) -> IrcLine:
        """Follow a line, and return it as speech if the lines before it show that it is."""
        self.follow(line)
        if line.speech and (self.marks_events if line.stamp else self.is_session):
            return IrcLine(line.stamp, *line.speech, line.anchor)
        if not (line.nick or self.marks_events or self.is_session):
            self.marks_events = bool(OWN_MARK.match(line.text))
        return line

    def follow(self, line: IrcLine) -> None:
        if not line.stamp:
            if time := time_of_session(line.text):
                self.day, self.seconds = divmod(time, DAY)
                self.is_session, self.marks_events = True, False
            elif day := day_in_marker(line.text, self.day):
                self.day, self.seconds = day, 0
            return
        if midnight := EGGDROP_MIDNIGHT.match(line.text):
            self.day = day_in_stamp(midnight[1], None) or self.day
        elif line.stamp.date and (day := day_in_stamp(line.stamp.date, self.day)):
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
    times: list[int] = field(default_factory=list)
    """The local times of the events with a star that lead up to it, and then of its lines."""


Reading = Callable[[], Iterable[tuple[int, int, IrcLine]]]
"""A log's lines from the top, each with the offsets of its start and end."""


def first_day(reading: Reading) -> int | None:
    """The day on which a log begins, counted back from the first date in its lines."""
    clock, first = LogClock(), None
    for _, _, line in reading():
        clock.follow(line)
        if clock.day:
            if first and (day := day_before(first.date, clock.day)):
                return day
            is_midnight = _DAY_CHANGE.match(line.text) or EGGDROP_MIDNIGHT.match(line.text)
            return clock.day - clock.midnights - bool(first and is_midnight)
        first = first or line.stamp
    return None


def conversations_in(reading: Reading, clock: LogClock) -> Iterator[Conversation]:
    conversation, last, events = None, 0, deque[int](maxlen=MAX_LINES)
    for start, end, written in reading():
        line = clock.read(written)
        if not (line.nick or line.text.lstrip().startswith(("* ", "*\t"))):
            continue
        if events and _ends(0, clock.time - events[-1]):
            events.clear()
        if not line.nick:
            events.append(clock.time)
            continue
        if conversation and _ends(len(conversation.lines), clock.time - last):
            yield conversation
            conversation = None
        if not conversation:
            conversation = Conversation(start, replace(clock, midnights=0), times=[*events])
        events.clear()
        conversation.lines.append(line)
        conversation.times.append(clock.time)
        conversation.end, last = end, clock.time
    if conversation:
        yield conversation


def _ends(lines: int, silence: int) -> bool:
    return abs(silence) >= next(seconds for least, seconds in _SILENCES if lines >= least)
