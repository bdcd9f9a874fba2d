"""Makes a kind of a Scrapy spider: one crawl is one listing, and each item a document."""

import inspect
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any, ClassVar

import scrapy
from msgspec import Struct
from scrapy.spiders import SitemapSpider

from harvester.fetch.scope import is_within, origin_of
from harvester.scrapy_kinds.engine import GatedCrawler, PageOutcome, ScrapedItem
from harvester.scrapy_kinds.failures import FailedPages
from harvester.scrapy_kinds.items import report_of
from harvester.spider import End, Failure, Found, Report, Spider, Volume
from harvester.task import Task
from harvester.visit import FetchFailed, Probe, Visit
from sheaf.document import canonical


class ScrapySettings(Struct, forbid_unknown_fields=True):
    arguments: dict[str, Any] = {}
    """The spider's arguments, as with `scrapy crawl -a`."""


class ScrapyKind(Spider):
    """`adapted` makes a subclass of this for each Scrapy spider."""

    scrapy_spider: ClassVar[type[scrapy.Spider]]
    Settings = ScrapySettings
    rank = 0

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._known: set[str] | None = None
        """The manifest's ids before this run, in which a kick may start several crawls."""

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        if probe.task.kind != cls.kind:
            return probe.url if probe.url in cls._start_urls() else None
        hosts = cls._hosts()
        if cls._start_urls() and not is_within(probe.url, hosts):
            raise FetchFailed(
                f"The spider {cls.kind} starts at {cls._start_urls()[0]}: harvest that address."
            )
        return probe.url

    def scope(self) -> list[str]:
        return [f"{origin_of(self.url)}/", *self._hosts()]

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        if self._known is None:
            self._known = set(await self.recall(volume.key))
        failed = FailedPages(self._known, self.id_of)
        found: dict[str, int] = {}
        """By key: a hash of the document."""
        crawler, last_page = GatedCrawler(self.scrapy_spider, visit), None
        async with aclosing(crawler.events(self._arguments())) as events:
            async for event in events:
                url = event.url or self.url
                if isinstance(event, PageOutcome):
                    failed.add(url, event.error)
                    continue
                report = self._report(ScrapedItem(url, event.item), crawler)
                if isinstance(report, Found):
                    digest = hash(canonical(report.document))
                    if report.key in found:
                        if found[report.key] != digest:
                            yield _second_item(report)
                        continue
                    found[report.key] = digest
                    if last_page != url:
                        visit.bound.expect(1)  # A page that brings an item is no crawler trap.
                        last_page = url
                elif report.key is None:
                    failed.add_failure(report)
                    continue
                failed.met(report.key or "")
                yield report
        for late in failed.reports(has_found=bool(found)):
            yield late
        yield End(whole=failed.are_harmless)

    def _report(self, scraped: ScrapedItem, crawler: GatedCrawler) -> Found | Failure:
        try:
            report = report_of(scraped.item, scraped.url, self.id_of)
            if isinstance(report, Found):
                canonical(report.document)
        except (ValueError, TypeError, RecursionError) as error:
            reason = f"The spider yielded an item that cannot be stored: {error!r:.300}."
            return Failure(scraped.url, reason, "does_not_validate")
        # The task cannot know that its spider logs in, and so would count as public.
        may_be_private = crawler.has_sent_credentials and self.task.is_public
        if isinstance(report, Found) and may_be_private and not self.task.public:
            report.document.published = False
        return report

    def _arguments(self) -> dict[str, Any]:
        """A spider that names no start of its own is given the task's address."""
        is_sitemap = issubclass(self.scrapy_spider, SitemapSpider)
        start = {"sitemap_urls" if is_sitemap else "start_urls": [self.url]}
        return ({} if self._start_urls() else start) | self.settings(ScrapySettings).arguments

    @classmethod
    def _start_urls(cls) -> list[str]:
        return cls._declared("start_urls") + cls._declared("sitemap_urls")

    @classmethod
    def _hosts(cls) -> list[str]:
        domains = [f".{domain.lower()}" for domain in cls._declared("allowed_domains")]
        return [*dict.fromkeys(f"{origin_of(url)}/" for url in cls._start_urls()), *domains]

    @classmethod
    def _declared(cls, name: str) -> list[str]:
        values = getattr(cls.scrapy_spider, name, ())
        return [*filter(None, values)] if isinstance(values, list | tuple | set) else []


def adapted(plugin: Any) -> Any:
    """The kind for a Scrapy spider. Any other plugin is given back as it is."""
    if not (inspect.isclass(plugin) and issubclass(plugin, scrapy.Spider)):
        return plugin
    members = {"kind": getattr(plugin, "name", None), "scrapy_spider": plugin}
    return type(plugin.__name__, (ScrapyKind,), members)


def _second_item(found: Found) -> Failure:
    reason = f"Two items differ, and both have the key {found.key}: give each an id."
    return Failure(found.document.url, reason, "bad_format", f"twice {found.key}", lasting=True)
