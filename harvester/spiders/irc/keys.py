"""The keys of a log's conversations, which stay the same when the log is rotated."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import product

from harvester.spiders.irc.conversations import MAX_LINES, Conversation, LogClock
from harvester.spiders.irc.days import DAY, years_before

_MAX_RANK = 5000


class ConversationKeys:
    """A key is the log, the time at which the conversation began, and its rank at that time.

    The time includes the day, unless the log's name gives it or nothing does.
    """

    def __init__(
        self,
        log: str,
        has_day: bool = False,
        known: Mapping[str, int | None] | None = None,
        id_of: Callable[[str], str] = str,
    ) -> None:
        """`known` has the times of the documents that are indexed, by id."""
        self._log, self._has_day, self._id_of = log, has_day, id_of
        self._known = known or {}
        self._counts = Counter(self._known.values())
        self._taken: set[str] = set()
        self._is_resumed, self._unfinished = False, ""
        self._ranks: dict[int, int] = {}
        """How many conversations so far began at each time."""

    def next(self, conversation: Conversation, time: int | None) -> str:
        """The key of the next conversation. `time` is the date of its document."""
        clock = conversation.clock
        slot = self._slot(clock)
        while True:
            rank = self._ranks[slot] = self._ranks.get(slot, 0) + 1
            key = f"{self._log}/{slot}/{rank}"
            if key not in self._taken:
                break
        if self._unfinished:
            key, self._unfinished = self._unfinished, ""
        elif self._known and self._id_of(key) not in self._known:
            undated = slot >= DAY and self._known_without_day(clock.seconds, time or 0, rank)
            key = undated or self._known_from_other_start(conversation, time) or key
        self._taken.add(key)
        return key

    def resume(self, ranks: Mapping[int, int], key: str) -> None:
        """Go on at the last conversation of an earlier reading, which had `key`."""
        self._ranks, self._is_resumed, self._unfinished = dict(ranks), True, key

    def ranks_before(self, last: LogClock) -> dict[int, int]:
        """The ranks that `resume` needs to read the last conversation again."""
        slot = self._slot(last)
        ranks = {one: rank for one, rank in self._ranks.items() if one < DAY or one > slot - DAY}
        return ranks | {slot: ranks[slot] - 1}

    def _slot(self, clock: LogClock) -> int:
        return clock.time if clock.day and not self._has_day else clock.seconds

    def _known_from_other_start(self, conversation: Conversation, time: int | None) -> str | None:
        """The key without a day that a conversation has, if its start was once read otherwise."""
        if self._is_resumed or time is None:
            return None
        zone = conversation.clock.time - time
        starts = [
            start
            for start in dict.fromkeys(_other_starts(conversation))
            if self._counts[start - zone] or self._counts[time]
        ]
        for rank, start in product(range(1, _MAX_RANK) if starts else (), starts):
            key = f"{self._log}/{start % DAY}/{rank}"
            if key not in self._taken and self._known.get(self._id_of(key)) in (start - zone, time):
                return key
        return None

    def _known_without_day(self, seconds: int, time: int, rank: int) -> str | None:
        """The key without a day that a conversation is already indexed under, if there is one."""
        near = None
        for number in range(1, _MAX_RANK):
            key = f"{self._log}/{seconds}/{number}"
            if (id := self._id_of(key)) not in self._known:
                if self._counts[time] < rank:
                    break
            elif self._known[id] == time:
                rank -= 1
                if not rank and key not in self._taken:
                    return key
            # It had no date then, or was read in another time zone.
            elif abs((self._known[id] or time) - time) < DAY - 3600 and key not in self._taken:
                near = near or key
        return None if self._is_resumed else near


def _other_starts(conversation: Conversation) -> Iterator[int]:
    """The local times at which a conversation may be indexed.

    An event was taken for speech or speech for an event, or a stamp gave no time or a wrong day.
    """
    clock, count = conversation.clock, len(conversation.lines)
    yield from reversed(conversation.times[:-count])
    if count < MAX_LINES:  # Else the next conversation may begin at its last line's time.
        yield from conversation.times[-count:]
    date = stamp.date if (stamp := conversation.lines[0].stamp) else ""
    if date and not re.search(r"\d{4}", date):
        for start in conversation.times[: len(conversation.times) - count + 1]:
            yield from years_before(start)
        yield clock.time - clock.seconds
    elif clock.is_session:
        yield clock.time - DAY
