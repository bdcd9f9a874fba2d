"""Fetching over HTTP: scope, robots.txt, credentials, redirects, pacing and retries."""

import asyncio
import base64
import math
import os
import re
import time
import urllib.request
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from http.client import HTTPMessage, responses
from http.cookiejar import CookieJar
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urljoin, urlsplit
from urllib.response import addinfourl

from harvester.fetch.bot_checks import BotCheck, bot_check_in
from harvester.fetch.downloader import HttpDownloader
from harvester.fetch.gate import CONNECTIONS, HostGate
from harvester.fetch.robots import MAX_PAUSE, RobotsRules
from harvester.fetch.scope import is_within, origin_of
from harvester.task import Task, is_url
from harvester.visit import (
    Denied,
    Disallowed,
    FetchFailed,
    Gone,
    HostDown,
    Page,
    Request,
    RequestPriority,
    Unanswered,
)

MAX_REDIRECTS = 5
_MAX_HOST_FAILURES = 6
_REDIRECTS = (301, 302, 303, 307, 308)
_TEXT_FILE = re.compile(r"[\w/.~-]+\.txt|/robots\.txt/")  # pywb adds the slash.
_MAILMAN_LOGIN = re.compile(rb"<input[^<>]+name\s*=\s*[\"']?username", re.I)


class WebResources:
    """The host gate, robots.txt cache and downloaders that all tasks of a data folder share."""

    def __init__(self, gate_path: Path) -> None:
        self.gate = HostGate(gate_path)
        self.robots: dict[str, RobotsRules] = {}
        self.robots_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._downloaders: dict[str, HttpDownloader] = {}

    def downloader(self, ca_file: str) -> HttpDownloader:
        if ca_file not in self._downloaders:
            self._downloaders[ca_file] = self._new_downloader(ca_file)
        return self._downloaders[ca_file]

    def _new_downloader(self, ca_file: str) -> HttpDownloader:
        if paths := os.environ.get("SHEAF_DOWNLOADER_MIDDLEWARES", "").replace(",", " ").split():
            from harvester.fetch.middlewares import MiddlewareDownloader  # Scrapy is slow to load.

            return MiddlewareDownloader(ca_file, self.gate.names, paths)
        return HttpDownloader(ca_file, self.gate.names)

    def fetcher(self, task: Task, scope: Sequence[str], obeys_disallow: bool) -> "WebFetcher":
        return WebFetcher(self, task, scope, obeys_disallow)

    def forget_robots(self, url: str) -> None:
        self.robots.pop(origin_of(url), None)

    async def close(self) -> None:
        for downloader in self._downloaders.values():
            await downloader.close()
        self.gate.close()


class WebFetcher:
    def __init__(
        self, web: WebResources, task: Task, scope: Sequence[str], obeys_disallow: bool
    ) -> None:
        self._web = web
        self._task = task
        self._scope = scope
        self._obeys_disallow = obeys_disallow and not task.ignore_robots
        self._cookies = CookieJar()
        self._without_robots: set[str] = set()
        self._quickest = math.inf
        self.requests = 0

    @property
    def pace(self) -> float:
        step = max(self._task.delay, self._web.gate.host(self._task.address).crawl_delay)
        return step + self._quickest / (1 if step else CONNECTIONS)

    def allows(self, url: str) -> bool:
        robots = self._web.robots.get(origin_of(url))
        return not self._obeys_disallow or bool(robots and robots.allows(url))

    async def greet(self) -> None:
        """Read the host's robots.txt, which shows whether it answers at all."""
        await self._ask_robots(self._task.address, RequestPriority())

    async def fetch(self, request: Request, priority: RequestPriority) -> Page:
        try:
            page = await self._follow(request, priority)
        except _Overloaded as error:
            if not request.any_status:
                raise
            return error.answer
        if self._task.password and page.asks_for_password and _MAILMAN_LOGIN.search(page.body):
            await self._log_in(page.url, priority)
            page = await self._follow(request, priority)
        if page.status < 300 or page.status in (304, 416) or request.any_status:
            return page
        _discard(page)
        answered = _answered(page)
        if page.status in (404, 410):
            raise Gone(f"{answered}.", page)
        if page.status in (401, 403):
            raise Denied(f"{answered}: {_credentials_advice(self._task)}.")
        raise FetchFailed(f"{answered}.", page)

    async def _log_in(self, url: str, priority: RequestPriority) -> None:
        """Post Mailman's login form, which any URL of a private archive accepts, for a cookie."""
        form = urlencode({"username": self._task.username, "password": self._task.password})
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        page = await self._follow(Request(url, "POST", headers, form.encode()), priority)
        if page.asks_for_password:
            raise Denied(f"{url} is a login page: {_credentials_advice(self._task)}.")

    async def _follow(self, request: Request, priority: RequestPriority) -> Page:
        asked = request.url
        for _ in range(MAX_REDIRECTS + 1):
            if not is_within(request.url, self._scope):
                what = (
                    f"{asked} redirects to {request.url}, which" if request.url != asked else asked
                )
                raise Disallowed(f"{what} lies outside the source: if it moved, use its new URL.")
            await self._ask_robots(request.url, priority)
            page = await self._with_retries(self._with_credentials(request), priority)
            if bot_check := bot_check_in(page):
                _discard(page)
                raise bot_check
            if self._task.password and "set-cookie" in page.headers:
                self._keep_cookies(page)
            if request.any_status or not (target := _redirection(page)):
                return page
            _discard(page)
            request = replace(request, url=target)
            if request.method == "POST" and page.status < 307:
                request = Request(target, to_file=request.to_file)
        raise FetchFailed(f"{asked} redirects more than {MAX_REDIRECTS} times.")

    def _with_credentials(self, request: Request) -> Request:
        task = self._task
        if not (task.headers or task.username or task.password):
            return request
        if not is_within(request.url, [f"{origin_of(task.address)}/"]):
            return request  # A scope may hold other hosts, which get no credentials.
        headers = {**task.headers, **request.headers}
        if task.username or task.password:
            basic = base64.b64encode(f"{task.username}:{task.password}".encode()).decode()
            headers.setdefault("Authorization", f"Basic {basic}")
        if self._cookies:
            self._cookies.add_cookie_header(outgoing := urllib.request.Request(request.url))
            headers.update(outgoing.header_items())
        return replace(request, headers=headers)

    def _keep_cookies(self, page: Page) -> None:
        headers = HTTPMessage()
        for cookie in page.headers["set-cookie"].split("\n"):
            headers["Set-Cookie"] = cookie
        response: Any = addinfourl(BytesIO(), headers, page.url)
        self._cookies.extract_cookies(response, urllib.request.Request(page.url))

    async def _ask_robots(self, url: str, priority: RequestPriority) -> None:
        origin = origin_of(url)
        if self._lacks_robots(origin):
            async with self._web.robots_locks[origin]:
                if self._lacks_robots(origin):
                    await self._learn_robots(origin, priority)
        if self._obeys_disallow and (objection := self._web.robots[origin].objection(url)):
            raise Disallowed(
                f"{origin}/robots.txt {objection}: if you run this host or have "
                "permission to harvest it, set the task's ignore_robots (--ignore-robots)."
            )

    def _lacks_robots(self, origin: str) -> bool:
        robots = self._web.robots.get(origin)
        return (not robots or robots.is_stale) and origin not in self._without_robots

    async def _learn_robots(self, origin: str, priority: RequestPriority) -> None:
        try:
            robots = self._web.robots[origin] = await self._read_robots(origin, priority)
        except FetchFailed as error:
            if not (self._task.ignore_robots and isinstance(error, _Overloaded | BotCheck)):
                # RFC 9309 2.3.1.4: an unreachable robots.txt forbids everything.
                raise HostDown(str(error)) from error
            self._without_robots.add(origin)  # Only for this task, which ignores robots.txt.
        else:
            self._web.gate.host(origin).crawl_delay = robots.crawl_delay

    async def _read_robots(self, origin: str, priority: RequestPriority) -> RobotsRules:
        url = f"{origin}/robots.txt"
        for _ in range(MAX_REDIRECTS + 1):
            page = await self._with_retries(Request(url), priority)
            if page.status < 300:
                return RobotsRules(page.body)
            if not (target := _redirection(page)):
                return RobotsRules(b"")
            if not await self._may_hold_robots(origin, target):
                return RobotsRules(b"", f"redirects to {target[:500]}, which is not followed")
            url = target
        return RobotsRules(b"", f"redirects more than {MAX_REDIRECTS} times")

    async def _may_hold_robots(self, origin: str, target: str) -> bool:
        """Whether to follow a redirect of robots.txt, which may cross hosts (RFC 9309 2.3.1.2).

        The target must be a text file of the same site, or the robots.txt of a public host on its
        usual port, so that a source cannot steer requests to other services.
        """
        parts = urlsplit(target)
        if parts.query or not is_url(target):
            return False
        if is_within(target, [f"{origin}/"]):
            return bool(_TEXT_FILE.fullmatch(parts.path))
        host = parts.hostname or ""
        usual = f"{parts.scheme}://{f'[{host}]' if ':' in host else host}/"
        is_robots = parts.path == "/robots.txt" and is_within(target, [usual])
        return is_robots and await self._web.gate.names.leads_to_public(host)

    async def _with_retries(self, request: Request, priority: RequestPriority) -> Page:
        for _ in range(self._task.retries):
            try:
                return await self._attempt(request, priority)
            except Unanswered:
                if self._web.gate.host(request.url).failures >= _MAX_HOST_FAILURES:
                    raise
        return await self._attempt(request, priority)

    async def _attempt(self, request: Request, priority: RequestPriority) -> Page:
        task, host = self._task, self._web.gate.host(request.url)
        async with host.turn(priority, task.delay, task.uuid) as started:
            self.requests += 1
            try:
                page = await self._web.downloader(task.ca_file).download(request, task.timeout)
                if page.status in (408, 429) or (page.status >= 500 and page.status != 501):
                    bot_check = bot_check_in(page)
                    _discard(page)
                    host.stay_away(_retry_after(page))
                    raise bot_check or _Overloaded(page)
            except Unanswered:
                host.failed(started, task.delay)
                raise
            host.answered()
            self._quickest = min(self._quickest, time.time() - started)
            return page


class _Overloaded(Unanswered):
    """408, 429 or a 5xx status."""

    def __init__(self, answer: Page) -> None:
        super().__init__(
            f"{_answered(answer)}: if the host is overloaded, "
            "raise the task's delay or retries (--delay, --retries)."
        )
        self.answer = answer


def _credentials_advice(task: Task) -> str:
    if task.username or task.password:
        return "the task's username and password were not accepted"
    return "a private source needs the task's username and password (--username, SHEAF_PASSWORD)"


def _answered(page: Page) -> str:
    return f"{page.url} answered {page.status} {responses.get(page.status, '')}".strip()


def _discard(page: Page) -> None:
    if page.scratch:
        page.scratch.close()


def _redirection(page: Page) -> str | None:
    if page.status not in _REDIRECTS or "location" not in page.headers:
        return None
    try:
        return urlsplit(urljoin(page.url, page.headers["location"]))._replace(fragment="").geturl()
    except ValueError:
        raise FetchFailed(f"{page.url} redirects to something that is no URL.") from None


def _retry_after(page: Page) -> float:
    if seconds := re.fullmatch(r"\s*([0-9]+)\s*", page.headers.get("retry-after", "")):
        return min(float(seconds[1]), MAX_PAUSE)
    if not (until := page.time_in("retry-after")):
        return 0
    # The host's clock may differ from ours.
    sent = page.time_in("date")
    return min(until.timestamp() - (sent.timestamp() if sent else time.time()), MAX_PAUSE)
