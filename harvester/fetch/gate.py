"""The host gate: it paces the requests of all tasks, so that a host sees one polite client."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from sqlite3 import Connection
from urllib.parse import urlsplit

from harvester.fetch.resolver import DnsResolver
from harvester.fetch.robots import MAX_PAUSE
from harvester.visit import HostDown, RequestPriority
from sheaf import dates
from sheaf.database import open_database, transaction

CONNECTIONS = 4
"""Connections to one host during a kick's burst, or with no delay. Otherwise there is one."""
BURST_BUDGET = 150
BURST_REFILL_SECONDS = 4
MAX_BACKOFF = 30
MAX_WAIT = 600
"""A longer Retry-After ends the run. Later runs still keep the pause."""

_LONG_WAIT = 3

HoldLease = Callable[[], Awaitable[None]]

MIGRATIONS = [
    """
    CREATE TABLE hosts (
        name TEXT PRIMARY KEY, last REAL NOT NULL, not_before REAL NOT NULL,
        crawl_delay REAL NOT NULL, spent_until REAL NOT NULL);
    CREATE TABLE public (name TEXT PRIMARY KEY)
    """
]


@dataclass(eq=False)
class _WaitingRequest:
    priority: RequestPriority
    delay: float
    task: str
    turn: asyncio.Future[None]


class GatedHost:
    """One host's queue of requests, with its delay, backoff and burst budget."""

    def __init__(self, name: str, database: Connection, lease: HoldLease | None = None) -> None:
        self.name = name
        self._hold_lease = lease
        self._database = database
        saved = database.execute("SELECT * FROM hosts WHERE name = ?", (name,)).fetchone()
        times: tuple[float, ...] = saved[1:] if saved else (0, 0, 0, 0)
        self._last, self._not_before, self.crawl_delay, self._spent_until = times
        self._waiters: list[_WaitingRequest] = []
        self._busy = 0
        self._timer: asyncio.TimerHandle | None = None
        self._failed_at = 0.0
        self.failures = 0

    @asynccontextmanager
    async def turn(
        self, priority: RequestPriority, delay: float, task: str = ""
    ) -> AsyncIterator[float]:
        """Wait until a request may start, the most urgent first, and yield the start time."""
        waiter = _WaitingRequest(priority, delay, task, asyncio.get_running_loop().create_future())
        self._waiters.append(waiter)
        self._admit()
        paced = bool(delay or self.crawl_delay)
        try:
            await waiter.turn
            if self._hold_lease:
                await self._hold_lease()
            if paced:
                self._save()
            yield time.time()
        finally:
            if waiter in self._waiters:
                self._waiters.remove(waiter)
            elif not waiter.turn.exception():
                self._busy -= 1
                # The delay counts from the answer, so that a slow host gets all of it.
                self._last = self._now()
                if paced:
                    self._save()
            self._admit()

    def change_delay(self, task: str, delay: float) -> None:
        """Give a task's waiting requests its new delay."""
        for waiter in self._waiters:
            if waiter.task == task:
                waiter.delay = delay
        self._admit()

    @property
    def pause(self) -> str:
        """A sentence on a long wait that the host has asked for or caused, if there is one."""
        if (wait := self._not_before - time.time()) >= _LONG_WAIT:
            return f"The host is busy or does not answer: the next try is in {wait:,.0f} s."
        if self.crawl_delay >= _LONG_WAIT:
            return f"The host's robots.txt asks for {self.crawl_delay:,g} s between requests."
        return ""

    def answered(self) -> None:
        self.failures = 0

    def failed(self, started: float, delay: float) -> None:
        # Requests that were under way together count as one failure.
        if started >= self._failed_at:
            self.failures += 1
            self._failed_at = self._now()
            self.stay_away(min(MAX_BACKOFF, max(delay, 0.1) * 2 ** min(self.failures - 1, 12)))

    def stay_away(self, seconds: float) -> None:
        until = self._now() + seconds
        self._not_before = max(self._not_before, until)
        self._save()

    def _now(self) -> float:
        """The current time. If the clock was set back, the saved times move back with it."""
        now = time.time()
        if (ahead := self._last - now) > 0:
            self._last = now
            self._not_before -= ahead
            self._spent_until -= ahead
            self._failed_at -= ahead
            self._save()
        # Times further ahead than any pause or burst allows come from a wrong clock.
        if self._not_before > now + MAX_PAUSE:
            self._not_before = 0
        if self._spent_until > now + BURST_BUDGET * BURST_REFILL_SECONDS:
            self._spent_until = 0
        return now

    def _admit(self) -> None:
        if self._timer:
            self._timer.cancel()
        while waiting := [waiter for waiter in self._waiters if not waiter.turn.done()]:
            now = self._now()
            waiter = min(
                waiting, key=lambda one: (not self._may_burst(one, now), one.priority.level)
            )
            if self._not_before - now > MAX_WAIT:
                self._waiters.remove(waiter)
                until = dates.iso_at(self._not_before)
                waiter.turn.set_exception(HostDown(f"{self.name} asked for a pause until {until}."))
                continue
            bursting = self._may_burst(waiter, now)
            step = max(self.crawl_delay, 0 if bursting else waiter.delay)
            if self._busy >= (1 if step else CONNECTIONS):
                return
            if (wait := max(self._not_before, self._last + step) - now) > 0:
                self._timer = asyncio.get_running_loop().call_later(wait, self._admit)
                return
            if bursting and waiter.priority.burst:
                waiter.priority.burst.requests -= 1
                self._spent_until = max(now, self._spent_until) + BURST_REFILL_SECONDS
            self._waiters.remove(waiter)
            self._busy += 1
            self._last = now
            waiter.turn.set_result(None)

    def _may_burst(self, waiter: _WaitingRequest, now: float) -> bool:
        """Whether a kick may skip the delay. The host's budget is full again at `_spent_until`."""
        if not (waiter.delay and (burst := waiter.priority.burst) and burst.requests > 0):
            return False
        return self._spent_until - now <= (BURST_BUDGET - 1) * BURST_REFILL_SECONDS

    def _save(self) -> None:
        with transaction(self._database):
            self._database.execute(
                "REPLACE INTO hosts VALUES (?, ?, ?, ?, ?)",
                (self.name, self._last, self._not_before, self.crawl_delay, self._spent_until),
            )


class HostGate:
    def __init__(self, path: Path) -> None:
        self._database = open_database(path, MIGRATIONS, durable=False)
        self.names = DnsResolver(self._database)
        self._hosts: dict[str, GatedHost] = {}
        self._hold_lease: HoldLease | None = None

    def take_over(self, hold_lease: HoldLease) -> None:
        """Go on from another scheduler's gate. Each request first awaits `hold_lease`."""
        self._hold_lease = hold_lease
        with transaction(self._database):  # Its last requests may have come after the copy.
            self._database.execute("UPDATE hosts SET last = ?", (time.time(),))

    def host(self, url: str) -> GatedHost:
        name = urlsplit(url).netloc.lower().removesuffix(":80").removesuffix(":443")
        if name not in self._hosts:
            self._hosts[name] = GatedHost(name, self._database, self._hold_lease)
        return self._hosts[name]

    def close(self) -> None:
        self._database.close()
