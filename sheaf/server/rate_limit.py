"""How much of a server's time each visitor may use."""

import asyncio
import time
from weakref import WeakValueDictionary

BURST_SECONDS = 10
"""A visitor may use this many seconds' worth of requests at once."""
FREE_SECONDS = 1
"""A request's time beyond this many seconds is charged to its visitor's budget."""
AT_A_TIME = 6
"""Concurrent requests of one visitor. More wait, so that nobody holds every search thread."""
_MAX_REMEMBERED = 100_000


class RateLimiter:
    def __init__(self, rate: float) -> None:
        """`rate` is in requests a second for each address. 0 lifts it."""
        self.rate = rate
        self._spent_until: dict[str, float] = {}
        self._places: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def admits(self, visitor: str) -> bool:
        if has_budget := self._spent_until.get(visitor, 0) - time.monotonic() < BURST_SECONDS:
            self._spend(visitor, 1 / self.rate)
        return has_budget

    def places(self, visitor: str) -> asyncio.Semaphore:
        return self._places.setdefault(visitor, asyncio.Semaphore(AT_A_TIME))

    def note(self, visitor: str, seconds: float) -> None:
        """Charge a visitor for a request whose answer began after `seconds`."""
        if seconds > FREE_SECONDS:
            self._spend(visitor, seconds - FREE_SECONDS)

    def _spend(self, visitor: str, seconds: float) -> None:
        spent_until = max(time.monotonic(), self._spent_until.pop(visitor, 0))
        self._spent_until[visitor] = spent_until + seconds
        if len(self._spent_until) > _MAX_REMEMBERED:
            del self._spent_until[next(iter(self._spent_until))]
