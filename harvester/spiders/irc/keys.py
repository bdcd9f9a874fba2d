"""The keys of a log's conversations, which stay the same when the log is rotated."""

from collections import Counter
from collections.abc import Callable, Mapping

from harvester.spiders.irc.conversations import LogClock
from harvester.spiders.irc.days import DAY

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
        self._is_resumed = False
        self._ranks: dict[int, int] = {}
        """How many conversations so far began at each time."""

    def next(self, clock: LogClock, time: int | None) -> str:
        """The key of the next conversation. `time` is the date of its document."""
        slot = self._slot(clock)
        while True:
            rank = self._ranks[slot] = self._ranks.get(slot, 0) + 1
            key = f"{self._log}/{slot}/{rank}"
            if key not in self._taken:
                break
        if slot >= DAY and self._id_of(key) not in self._known:
            key = self._known_without_day(clock.seconds, time or 0, rank) or key
        self._taken.add(key)
        return key

    def resume(self, ranks: Mapping[int, int]) -> None:
        self._ranks, self._is_resumed = dict(ranks), True

    def ranks_before(self, last: LogClock) -> dict[int, int]:
        """The ranks that `resume` needs to read the last conversation again."""
        slot = self._slot(last)
        ranks = {one: rank for one, rank in self._ranks.items() if one < DAY or one > slot - DAY}
        return ranks | {slot: ranks[slot] - 1}

    def _slot(self, clock: LogClock) -> int:
        return clock.time if clock.day and not self._has_day else clock.seconds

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
