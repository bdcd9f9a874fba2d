"""Cuts erased text out of the topic, once the replicas no longer need the events that hold it."""

import asyncio
import logging
import time
from contextlib import suppress
from secrets import token_hex

from aiokafka import errors

from indexer_service.cluster.directory import IndexDirectory
from indexer_service.cluster.kafka.log import KafkaLog, kafka_cause
from indexer_service.cluster.kafka.topic import KAFKA_ERRORS, KafkaTopic, open_topic
from indexer_service.cluster.overview import listed_replicas
from indexer_service.events import LogEvent
from indexer_service.local import LocalIndex
from sheaf.errors import SheafError

GRACE = 120
"""Seconds for which a replica that left the list is awaited. Later it must copy another."""
AFTER_START = 600
"""Seconds that a cut from before this replica's start waits, as others may be starting too."""
_TICK = 1
_RETRY = 10
_SEGMENT_AGE = "segment.ms"
_BRIEF = "1009"
"""An odd value, by which one that a crash left behind is told from the owner's."""
_ROLLING = 2
log = logging.getLogger(__name__)


class TopicTruncation:
    """Runs on every replica. The first by URL does the work."""

    def __init__(self, index: LocalIndex, directory: IndexDirectory | None, url: str) -> None:
        assert isinstance(index.log, KafkaLog)
        self._index, self._log, self._directory, self._url = index, index.log, directory, url
        self._seen_at = {url: time.monotonic()}
        self._gone_to = 0
        self._inherited = index.log.unwanted_at_start
        self._began = time.monotonic()
        self._has_cut = False
        self._warning = ""

    async def keep(self) -> None:
        while True:
            await asyncio.sleep(_TICK)
            first, unwanted = min({self._url, *self._listed()}), self._index.store.state().unwanted
            if first != self._url or unwanted <= self._gone_to or self._log.error:
                continue
            try:
                await self._remove_up_to(unwanted)
            except (*KAFKA_ERRORS, SheafError) as error:
                self._warn(f"Erased text is still in the topic: {kafka_cause(error)}.")
                await asyncio.sleep(_RETRY)

    async def _remove_up_to(self, position: int) -> None:
        async with open_topic(self._log.kafka, create=False) as topic:
            start = await topic.start()
        if start < self._inherited:
            await asyncio.sleep(self._began + AFTER_START - time.monotonic())
        # Text that came during the last cut lies before the start, but in a file that stays.
        if self._has_cut or start < position:
            if self._url not in self._listed():
                raise SheafError("no rendezvous lists this replica, so a new one could not copy it")
            await self._passed(position)
            async with open_topic(self._log.kafka, create=False) as topic:
                marker = await self._begin_segment(topic)
            await self._passed(marker)
            async with open_topic(self._log.kafka, create=False) as topic:
                await topic.drop_before(marker - 1)
            log.info("Cut the topic before position %d, to remove erased text.", marker)
            self._has_cut = True
        self._gone_to, self._warning = position, ""

    async def _begin_segment(self, topic: KafkaTopic) -> int:
        """Log an empty event into a new segment file, since a broker deletes only whole ones."""
        try:
            usual = await topic.setting(_SEGMENT_AGE)
            await topic.alter(_SEGMENT_AGE, _BRIEF)
        except (errors.TopicAuthorizationFailedError, errors.PolicyViolationError):
            self._warn(f"Kafka refuses to set {_SEGMENT_AGE}: its newest file keeps erased text.")
            return await self._mark()
        try:
            await asyncio.sleep(_ROLLING)
            return await self._mark()
        finally:
            await topic.alter(_SEGMENT_AGE, None if usual == _BRIEF else usual)

    async def _mark(self) -> int:
        # Of version 1, so that it stops no replica that has yet to be upgraded.
        event = LogEvent(operation_id=token_hex(16), operations=[], version=1)
        return (await self._log.append([event]))[0].position

    async def _passed(self, position: int) -> None:
        """Wait until every replica that was listed lately, and this one, has reached a position."""
        assert self._directory
        while True:
            self._listed()
            awaited = {url for url, at in self._seen_at.items() if time.monotonic() - at < GRACE}
            with suppress(SheafError):
                views = await listed_replicas(self._directory)
                reached = {
                    view.url: not view.error and (view.position or 0) >= position
                    for view in views
                    if view.index == self._index.name
                }
                if all(reached.get(url) for url in {*reached, *awaited, self._url}):
                    return
            await asyncio.sleep(_TICK)

    def _listed(self) -> set[str]:
        contacts = self._directory.known.get(self._index.name, []) if self._directory else []
        urls = {contact.server for contact in contacts if not contact.is_absent}
        self._seen_at |= dict.fromkeys(urls, time.monotonic())
        return urls

    def _warn(self, warning: str) -> None:
        if warning != self._warning:
            log.warning("%s", warning)
        self._warning = warning
