"""What the catalogue protocols share: a URL that takes parameters, and answers in XML."""

import re
from collections.abc import Collection, Mapping
from datetime import datetime
from email.utils import parsedate_to_datetime
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from harvester.visit import FetchFailed, Page, Probe
from sheaf import dates


def with_query(url: str, parameters: Mapping[str, str]) -> str:
    given = {name: value for name, value in parameters.items() if value}
    return url + ("&" if "?" in url else "?") + urlencode(given, quote_via=quote) if given else url


def without(url: str, names: Collection[str]) -> str:
    """Less the parameters of these lower-case names. Any others are part of the endpoint."""
    kept = [pair for pair in parse_qsl(urlsplit(url).query) if pair[0].lower() not in names]
    return with_query(url.partition("?")[0], dict(kept))


async def deserves_a_guess(probe: Probe, sign: re.Pattern[bytes]) -> bool:
    """Asked nothing, an endpoint answers with an error in its own words, or with a 400."""
    page = await probe.page()
    return bool(
        sign.search(page.body[:4096]) if page else type(probe.answers[probe.url]) is FetchFailed
    )


def server_time(page: Page, stated: str = "") -> datetime | None:
    """The server's own clock, by which it dates its records."""
    for read, text in (
        (datetime.fromisoformat, stated),
        (parsedate_to_datetime, page.headers.get("date", "")),
    ):
        try:
            if (moment := dates.as_utc(read(text))).year > 1970:
                return moment
        except (ValueError, OverflowError):
            continue
    return None
