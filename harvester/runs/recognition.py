"""Recognises the kind of a task's source, and makes the spider and fetcher that read it."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from msgspec.structs import replace

from harvester.fetch.disk import DiskFetcher
from harvester.fetch.kept import KeptCaptures, key_of
from harvester.fetch.replay import CaptureSource, ReplayFetcher
from harvester.fetch.scope import origin_of
from harvester.registry import recognised_by, spider_classes, spider_for, unrecognised
from harvester.spider import Spider
from harvester.task import Task, is_url
from harvester.visit import (
    Fetcher,
    FetchFailed,
    HostDown,
    Probe,
    RequestPriority,
    Unreachable,
    Visit,
)
from indexer_service.storage.originals import OriginalStore

if TYPE_CHECKING:
    from harvester.fetch.http import WebResources

FIRST_ANSWER = 15
"""Seconds in which a typed host must answer, unless the task's timeout is over four times that."""
log = logging.getLogger(__name__)


class SourceRecognition:
    def __init__(self, gate_path: Path) -> None:
        self._gate_path = gate_path
        self._web: WebResources | None = None

    @property
    def web(self) -> "WebResources":
        if not self._web:
            from harvester.fetch.http import WebResources  # aiohttp is slow to import.

            self._web = WebResources(self._gate_path)
        return self._web

    def open(self, task: Task) -> tuple[Spider, Fetcher]:
        spider = spider_for(task.kind)(task)
        if task.replay:
            return spider, ReplayFetcher(self._captures(task), spider.scope())
        return spider, self._fetcher(task, spider.scope(), spider.obeys_disallow)

    def open_kept(self, task: Task, originals: OriginalStore) -> tuple[Spider, Fetcher]:
        spider = spider_for(task.kind)(task)
        captures = KeptCaptures(originals, task.name)
        if task.is_local and originals.find("key = ?", key_of(f"{spider.url}/")):
            spider.url += "/"  # It was a folder.
        return spider, ReplayFetcher(captures, [spider.url] if task.is_local else spider.scope())

    async def recognise(self, task: Task, *, is_typed: bool = False) -> tuple[Task, int]:
        """The task with its kind and its source's own address, and the requests that this took."""
        if task.is_local and not Path(task.address).exists():
            raise FetchFailed(f"{task.address} does not exist, and is no URL or task either.")
        candidates = [spider_for(task.kind)] if task.kind else list(spider_classes().values())
        self.forget_robots(task)
        greeting = await self._greet(task) if is_typed and not (task.is_local or task.replay) else 0
        scope = [] if task.is_local else _whole_host(task.address)
        if task.replay:
            return await self._recognise_captured(task, candidates, scope)
        probes: dict[bool, tuple[Probe, Fetcher]] = {}
        for kind in candidates:
            obeys = kind.obeys_disallow or not (task.kind or kind.is_endpoint(task.address))
            if obeys not in probes:
                fetcher = self._fetcher(task, scope, obeys)
                probes[obeys] = Probe(task, Visit(fetcher, RequestPriority())), fetcher
            probe = probes[obeys][0]
            with probe.visit:
                url = await recognised_by(kind, probe)
            if url:
                requests = greeting + sum(fetcher.requests for _, fetcher in probes.values())
                return replace(
                    task, kind=kind.kind, address=task.address if task.is_local else url
                ), requests
        raise unrecognised(list(probes.values())[-1][0])

    async def recognise_as_typed(self, task: Task) -> tuple[Task, int]:
        """Recognise an address that the user has just typed. Its host may be a private one."""
        if is_url(url := task.replay or task.address):
            await self.web.gate.names.judge_anew(urlsplit(url).hostname or "")
        return await self.recognise(task, is_typed=True)

    async def with_scheme(self, task: Task) -> str:
        """The task's https address, or its http one if only that answers and nothing is secret."""
        plain = replace(task, address=task.address.replace("https:", "http:", 1))
        is_asked = task.state != "frozen" and not task.replay
        if is_asked and replace(task, public=None, groups=[]).is_public:
            try:
                await self._greet(task)
            except Unreachable:
                await self._greet(plain)
                return plain.address
        return task.address

    def pause_of(self, task: Task) -> str:
        """A sentence on why the task's host is asked so seldom, if it is."""
        url = task.replay or task.address
        return self._web.gate.host(url).pause if self._web and is_url(url) else ""

    def change_delay(self, task: Task) -> None:
        if self._web and is_url(url := task.replay or task.address):
            self._web.gate.host(url).change_delay(task.uuid, task.delay)

    def forget_robots(self, task: Task) -> None:
        if self._web and not task.is_local:
            self._web.forget_robots(task.replay if is_url(task.replay) else task.address)

    async def close(self) -> None:
        if self._web:
            await self._web.close()

    async def _greet(self, task: Task) -> int:
        """Try a typed host once, since a person waits and may have mistyped. Gives the requests."""
        timeout = min(task.timeout, max(FIRST_ANSWER, task.timeout / 4))
        once = replace(task, retries=0, timeout=timeout)
        fetcher = self.web.fetcher(once, [], obeys_disallow=False)
        try:
            await fetcher.greet()
        except HostDown as error:
            if isinstance(cause := error.__cause__, Unreachable):
                host = origin_of(task.address)
                raise Unreachable(str(cause).replace(f"{host}/robots.txt", host)) from None
        if pause := self.pause_of(task):
            log.info("%s", pause)
        return fetcher.requests

    async def _recognise_captured(
        self, task: Task, candidates: list[type[Spider]], scope: list[str]
    ) -> tuple[Task, int]:
        """Go back in time until a kind is recognised: the last captures may be of a parked host."""
        fetcher = ReplayFetcher(self._captures(task), scope)
        while True:
            probe = Probe(task, Visit(fetcher, RequestPriority()))
            for kind in candidates:
                with probe.visit:
                    if url := await recognised_by(kind, probe):
                        return replace(task, kind=kind.kind, address=url), fetcher.requests
            if not fetcher.step_all_back():
                raise unrecognised(probe)

    def _captures(self, task: Task) -> CaptureSource:
        from harvester.fetch.cdx import CdxCaptures
        from harvester.fetch.warc import WarcCaptures

        if is_url(task.replay):
            return CdxCaptures(self.web, task)
        return WarcCaptures(Path(task.replay), task.address)

    def _fetcher(self, task: Task, scope: list[str], obeys_disallow: bool) -> Fetcher:
        if task.is_local:
            return DiskFetcher(task)
        return self.web.fetcher(task, scope, obeys_disallow)


def _whole_host(url: str) -> list[str]:
    parts = urlsplit(url)
    return [f"{parts.scheme}://{parts.netloc}/"]
