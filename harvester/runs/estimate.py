"""Estimates how large a source is and how long its first harvest takes, from one listing."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import cast

from msgspec import Struct

from harvester.runs.planner import overlaps
from harvester.runs.run import date_range_of
from harvester.spider import Found, Listed, Report, Spider, Volume
from harvester.sync.results import RunOptions
from harvester.visit import Fetcher, RequestPriority, Visit

PATIENCE = 8
"""Seconds. What is known by then is the estimate."""
_SAMPLE_REQUESTS = 3
_SAMPLE_ITEMS = 5000
_PARSED_PER_SECOND = 2000
log = logging.getLogger(__name__)


class HarvestEstimate(Struct):
    members: int = 0
    """For a whole host: its lists."""
    volumes: int = 0
    items: int = 0
    seconds: float = 0
    is_minimum: bool = True
    """The sample did not show where its listing ends."""
    preview_seconds: float = 0
    """Until previews have made the posts searchable. Zero for a source without them."""


async def estimate(spider: Spider, fetcher: Fetcher) -> HarvestEstimate:
    """Read the source's index and a volume of middling size, and scale that to all volumes."""
    found = HarvestEstimate()
    try:
        async with asyncio.timeout(PATIENCE):
            with Visit(fetcher, RequestPriority()) as visit:
                date_range = date_range_of(spider.task, RunOptions())
                volumes = [one for one in await spider.volumes(visit) if overlaps(one, date_range)]
                found.volumes, found.members = len(volumes), len(await spider.members(visit))
                if volumes and not found.members:
                    await _sample(spider, fetcher, visit, volumes, found)
    except Exception as error:  # The harvest itself reports it.
        log.debug("The estimate is incomplete", exc_info=error)
    return found


async def _sample(
    spider: Spider, fetcher: Fetcher, visit: Visit, volumes: list[Volume], found: HarvestEstimate
) -> None:
    sample = sorted(volumes, key=lambda one: one.size)[len(volumes) // 2]
    scale = sum(one.size for one in volumes) / max(1, sample.size)
    before, spent, pages, items = fetcher.requests, 0, 0, 0
    listing = cast(AsyncGenerator[Report, None], spider.listing(sample, visit, ""))
    try:
        async with aclosing(listing) as reports:
            async for report in reports:
                if items and fetcher.requests - before > max(spent, _SAMPLE_REQUESTS):
                    return
                spent = fetcher.requests - before
                pages += isinstance(report, Listed)
                items += isinstance(report, Listed | Found)
                if items >= _SAMPLE_ITEMS:
                    return
        found.is_minimum = False
    finally:
        if items:
            whole = max(1, visit.announced / items) if found.is_minimum else 1
            found.is_minimum &= not visit.announced
            found.items = round(items * whole * scale)
            listings = spent * whole * len(volumes)
            parsing = found.items / _PARSED_PER_SECOND
            found.seconds = (listings + pages * whole * scale) * fetcher.pace + parsing
            if pages and sample.bulk_url:
                found.preview_seconds = (listings + len(volumes)) * fetcher.pace + parsing
