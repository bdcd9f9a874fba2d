"""Ends a query's work when its time is up, or when nobody waits for its answer."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TypeVar

from sheaf.errors import RequestAbandoned, Unavailable

T = TypeVar("T")
POLL_SECONDS = 0.1
_current: ContextVar["QueryDeadline | None"] = ContextVar("deadline", default=None)


class QueryTooSlow(Unavailable):
    """A query has reached its deadline."""


class QueryDeadline:
    """A time limit for one query. Threads cannot be killed, so their work checks it as it goes."""

    def __init__(self, seconds: float, client_has_left: Callable[[], bool] = bool) -> None:
        self._seconds = seconds
        self._client_has_left = client_has_left
        self._is_cancelled = False
        self._end = time.monotonic() + seconds

    @property
    def seconds_left(self) -> float:
        return self._end - time.monotonic()

    def check(self) -> None:
        if self._is_cancelled or self._client_has_left():
            raise RequestAbandoned("Nobody waits for the answer.")
        if self.seconds_left <= 0:
            raise QueryTooSlow(
                f"The search was stopped after {self._seconds:g} s: narrow it, or try again later."
            )

    def run(self, work: Callable[[], T]) -> T:
        """Do work on this thread, in which `check_deadline` then checks this deadline."""
        self.check()
        token = _current.set(self)
        try:
            return work()
        finally:
            _current.reset(token)

    def for_each(self, steps: Iterator[T]) -> Iterator[T]:
        """Give each step of a stream the whole time, so that its length and reader cost none."""
        while True:
            self._end = time.monotonic() + self._seconds
            try:
                step = self.run(steps.__next__)
            except StopIteration:
                return
            yield step

    async def wait(self, answer: "asyncio.Future[T]") -> T:
        """Await work that is done elsewhere, and cancel the future if the deadline comes first."""
        try:
            while not (await asyncio.wait([answer], timeout=POLL_SECONDS))[0]:
                self.check()
        except asyncio.CancelledError:
            self._is_cancelled = True
            raise
        finally:
            answer.cancel()
        return answer.result()


def check_deadline() -> None:
    """Raise if the query on this thread must end. `View` calls it, and so must any long loop."""
    if deadline := _current.get():
        deadline.check()


def seconds_left() -> float:
    """The time that the query on this thread has left, for an engine that can stop itself."""
    return deadline.seconds_left if (deadline := _current.get()) else math.inf
