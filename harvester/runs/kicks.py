"""Pending kicks: each waits until the post that it announced is found, or it times out."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from harvester.sync.manifest import Manifest
from harvester.sync.results import Kick
from harvester.visit import KickBurst
from sheaf.document import Document

BURST_REQUESTS = 120
PATIENCE = 60
"""Seconds to poll for a named post. A kick often comes before the archiver has written it."""
PATIENCE_WITHOUT_CONTEXT = 15
MAX_WAITING = 1000


class PendingKicks:
    def __init__(self, on_served: Callable[[float], None]) -> None:
        """`on_served` gets the seconds from a kick until its news was searchable."""
        self._on_served = on_served
        self._waiting_since: float | None = None
        self.burst = KickBurst(0)
        self.is_open = True
        """False once the run is too near its end to poll again."""
        self.arrived = asyncio.Event()
        self.polls = 0
        """The number of polls since the last kick arrived."""
        self._named: dict[Kick, float] = {}
        self._unnamed: list[float] = []
        self._unmet: set[Kick] = set()
        self._new_urls: list[str] = []

    def __bool__(self) -> bool:
        return bool(self._named or self._unnamed or self.arrived.is_set())

    @property
    def urls(self) -> list[str]:
        return [kick.url for kick in self._named if kick.url]

    def add(self, kick: Kick) -> None:
        kick = Kick(kick.url or None, (kick.message_id or "").strip("<> \t\r\n") or None)
        if kick == Kick() or len(self._named) >= MAX_WAITING:
            deadline = time.monotonic() + PATIENCE_WITHOUT_CONTEXT
            self._unnamed = [*self._unnamed[-MAX_WAITING:], deadline]
        else:
            if kick.url and kick not in self._named:
                self._new_urls.append(kick.url)
            self._named[kick] = time.monotonic() + PATIENCE
        self._waiting_since = self._waiting_since or time.monotonic()
        self.polls = 0
        self.arrived.set()

    def begin_poll(self) -> list[str]:
        """Start a burst. Gives the URLs that kicks have named since the last poll."""
        self.arrived.clear()
        self.polls += 1
        self.burst.requests = BURST_REQUESTS
        self._unmet = set(self._named)
        urls, self._new_urls = self._new_urls, []
        return urls

    def meet(self, document: Document) -> None:
        """Drop the kicks that announced this document, and end the burst if none is left."""
        met = {
            kick
            for kick in self._unmet
            if kick.url == document.url or kick.message_id == document.message_id
        }
        self._unmet -= met
        for kick in met:
            self._named.pop(kick, None)
        if met and not self._unmet and not self._unnamed:
            self.burst.requests = 0

    def end_poll(self, manifest: Manifest, news: int) -> None:
        """Drop the kicks whose post is indexed, and those that have timed out."""
        self.burst.requests = 0
        now = time.monotonic()
        self._unnamed = [deadline for deadline in self._unnamed[news:] if deadline > now]
        for kick, deadline in list(self._named.items()):
            if deadline < now or (kick in self._unmet and _is_indexed(kick, manifest)):
                del self._named[kick]
        if news and self._waiting_since:
            self._on_served(now - self._waiting_since)
        if news or not self:
            self._waiting_since = now if self else None

    async def wait(self, seconds: float) -> None:
        """Sleep, unless a kick arrives."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.arrived.wait(), seconds)


def _is_indexed(kick: Kick, manifest: Manifest) -> bool:
    if kick.message_id and manifest.holds_message(kick.message_id):
        return True
    entry = manifest.entry_at(kick.url) if kick.url else None
    return bool(entry and entry.hash and (entry.struck or not entry.due))
