"""Captures in a web archive that has a CDX server, such as the Wayback Machine or pywb."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import unquote_plus, urlencode, urlsplit

import msgspec

from harvester.fetch.bot_checks import BotCheck
from harvester.fetch.http import WebResources
from harvester.fetch.replay import REVISIT, Capture, url_key
from harvester.task import Task
from harvester.visit import (
    Disallowed,
    FetchFailed,
    Gone,
    HostDown,
    Page,
    Request,
    RequestPriority,
)

ROWS_AT_ONCE = 20_000
_MAX_QUERIES = 100
_WAYBACK = "/cdx/search/cdx"


class CdxCaptures:
    """Lists a source's folder in bulk, and asks singly for any page that the list lacks."""

    def __init__(self, web: WebResources, task: Task) -> None:
        server = task.replay.rstrip("/")
        if not server.endswith("/cdx"):
            is_wayback = urlsplit(server).hostname == "web.archive.org"
            server = server.removesuffix("/web") + _WAYBACK if is_wayback else f"{server}/cdx"
        self._server = server
        is_wayback = server.endswith(_WAYBACK)
        self._pages = server.removesuffix(_WAYBACK) + "/web/" if is_wayback else server[:-3]
        # The task's credentials are for the original host alone.
        visitor = Task(
            address=server,
            delay=task.delay,
            timeout=task.timeout,
            retries=task.retries,
            ca_file=task.ca_file,
            ignore_robots=task.ignore_robots,
        )
        self._fetcher = web.fetcher(visitor, [server, self._pages], True)
        self._folder = re.sub(r"(?<!/)/[^/]*\.[^/]*$", "/", task.address.partition("?")[0])
        self._captures: dict[str, list[Capture]] | None = None
        self._asking = asyncio.Lock()

    @property
    def requests(self) -> int:
        return self._fetcher.requests

    async def captures(self, url: str, priority: RequestPriority) -> Sequence[Capture]:
        key = url_key(url)
        async with self._asking:
            if self._captures is None:
                self._captures = await self._query(self._folder, "prefix", priority)
            if key not in self._captures:  # A server may end a long list without a sign.
                self._captures[key] = (await self._query(url, "exact", priority)).get(key, [])
        return self._captures[key]

    async def read(
        self, capture: Capture, request: Request, priority: RequestPriority
    ) -> Page | None:
        # id_ asks for the bytes as they were captured, without a banner or rewritten links.
        url = f"{self._pages}{capture.time}id_/{capture.url}"
        try:
            page = await self._fetcher.fetch(replace(request, url=url), priority)
        except (Gone, BotCheck):
            return None
        except Disallowed:
            if self._fetcher.allows(url):  # The archive redirected to somewhere else.
                return None
            raise
        if url_key(page.url.partition("id_/")[2]) != url_key(capture.url):
            return None
        headers = {
            name: value
            for name in ("date", "last-modified")
            if (value := page.headers.get(f"x-archive-orig-{name}"))
        }
        headers["content-type"] = page.headers.get("content-type", "")
        return replace(page, url=request.url, headers=headers)

    async def _query(
        self, url: str, match: str, priority: RequestPriority
    ) -> dict[str, list[Capture]]:
        query = {"url": url, "matchType": match, "output": "json", "limit": str(ROWS_AT_ONCE)}
        query["showResumeKey"] = "true"
        captures: defaultdict[str, list[Capture]] = defaultdict(list)
        for _ in range(_MAX_QUERIES):
            rows, resume_key = await self._ask(query, priority)
            for capture in rows:
                captures[url_key(capture.url)].append(capture)
            if not resume_key or resume_key == query.get("resumeKey"):
                break
            query["resumeKey"] = resume_key
        if match == "prefix" and rows and (resume_key or len(rows) >= ROWS_AT_ONCE):
            del captures[url_key(rows[-1].url)]  # Its last captures may be cut off.
        return dict(captures)

    async def _ask(
        self, query: dict[str, str], priority: RequestPriority
    ) -> tuple[list[Capture], str]:
        try:
            request = Request(f"{self._server}?{urlencode(query)}")
            return _captures_in((await self._fetcher.fetch(request, priority)).body)
        except FetchFailed as error:
            raise HostDown(f"The CDX server cannot be read: {error}") from error
        except (ValueError, KeyError, TypeError, RecursionError):
            raise HostDown(f"{self._server} does not answer as a CDX server does.") from None


def _captures_in(body: bytes) -> tuple[list[Capture], str]:
    """An answer's captures, and the key that resumes the query.

    The Wayback Machine gives a table with a row of names, and pywb an object on each line.
    """
    resume_key = ""
    if body.lstrip().startswith(b"["):
        table = msgspec.json.decode(body, type=list[list[str]])
        if len(table) > 1 and not table[-2]:
            resume_key, table = unquote_plus("".join(table[-1])), table[:-2]
        rows = [dict(zip(table[0], row, strict=True)) for row in table[1:] if row]
    else:
        rows = msgspec.json.Decoder(dict).decode_lines(body)
    captures = []
    for row in rows:
        status = str(row.get("statuscode") or row.get("status"))
        is_revisit = "warc/revisit" in (row.get("mimetype"), row.get("mime"))
        captures.append(
            Capture(
                str(row.get("original") or row["url"]),
                str(int(row["timestamp"])),
                REVISIT if is_revisit or not status.isdecimal() else int(status),
                str(row.get("digest", "")).strip("-"),
            )
        )
    return captures, resume_key
