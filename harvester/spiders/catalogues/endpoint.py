"""What the catalogue protocols share: a URL that takes parameters, and answers in XML."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import datetime
from typing import ClassVar
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from harvester.spider import Spider
from harvester.visit import FetchFailed, Page, Probe, Request, Visit
from sheaf import dates


def with_query(url: str, parameters: Mapping[str, str]) -> str:
    given = {name: value for name, value in parameters.items() if value}
    return url + ("&" if "?" in url else "?") + urlencode(given, quote_via=quote) if given else url


def without(url: str, names: Collection[str]) -> str:
    """The URL without the parameters of these lower-case names."""
    kept = [pair for pair in parse_qsl(urlsplit(url).query) if pair[0].lower() not in names]
    return with_query(url.partition("?")[0], dict(kept))


class EndpointSpider(Spider):
    obeys_disallow = False
    shape: ClassVar[re.Pattern[str]]
    """Matches the usual URLs of such endpoints."""
    sign: ClassVar[re.Pattern[bytes]]
    """Matches the error with which an endpoint answers a request without parameters."""

    @classmethod
    def is_endpoint(cls, url: str) -> bool:
        return bool(cls.shape.search(url, url.find("/", len("https://"))))

    @classmethod
    async def is_worth_asking(cls, probe: Probe) -> bool:
        if probe.task.is_local:
            return False
        if probe.task.kind or cls.is_endpoint(probe.url):
            return True
        if page := await probe.page():
            return bool(cls.sign.search(page.body))
        return type(probe.answers[probe.url]) is FetchFailed


async def answer_to(request: Request, visit: Visit, sign: re.Pattern[bytes]) -> Page:
    """Fetch a page, or a 4xx page that matches `sign`: Invenio sends its errors with a 422."""
    try:
        return await visit.send(request)
    except FetchFailed as error:
        if error.page and sign.search(error.page.body):
            return error.page
        raise


def server_time(page: Page, stated: str = "") -> datetime | None:
    """The server's own clock, by which it dates its records."""
    with suppress(ValueError, OverflowError):
        if (moment := dates.as_utc(datetime.fromisoformat(stated))).year > 1970:
            return moment
    sent = page.time_in("date")
    return sent if sent and sent.year > 1970 else None
