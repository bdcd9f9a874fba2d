"""The spider registry: the spider of each kind of source, built in or from a plugin."""

import inspect
import logging
import pkgutil
import sys
from functools import cache, lru_cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points

from harvester.fetch.bot_checks import BotCheck, bot_check_in
from harvester.spider import Spider
from harvester.visit import Denied, FetchFailed, Gone, HostDown, Page, Probe
from sheaf.errors import BadInput, SheafError

_plugin_names: dict[type[Spider], str] = {}
_warn_once = lru_cache(100)(logging.getLogger(__name__).warning)


@cache
def spider_classes() -> dict[str, type[Spider]]:
    """The spiders by kind, in order of rank. A wrong plugin is logged and left out."""
    found: dict[str, type[Spider]] = {}
    spiders = import_module("harvester.spiders")  # By name, since they import this module.
    for module in pkgutil.walk_packages(spiders.__path__, f"{spiders.__name__}."):
        for _, member in inspect.getmembers(import_module(module.name), inspect.isclass):
            if issubclass(member, Spider) and "kind" in vars(member):
                found[member.kind] = member
    for point in sorted(entry_points(group="sheaf.spiders"), key=lambda point: point.name):
        name = f"The plugin {point.name} ({point.value})"
        try:
            spider = _load_plugin(point, found)
        except (Exception, SystemExit) as error:
            _warn_once(f"{name} is left out: {_cause(error)}.")
        else:
            found[spider.kind], _plugin_names[spider] = spider, name
    return dict(sorted(found.items(), key=lambda pair: (pair[1].rank, pair[0])))


def _load_plugin(point: EntryPoint, taken: dict[str, type[Spider]]) -> type[Spider]:
    spider = point.load()
    # Scrapy is slow to import, and a plugin that is its spider has done so.
    if "scrapy" in sys.modules:
        from harvester.scrapy_kinds.adapter import adapted

        spider = adapted(spider)
    if not (inspect.isclass(spider) and issubclass(spider, Spider)):
        raise BadInput("it is no subclass of harvester.spider.Spider or scrapy.Spider")
    if not (isinstance(kind := getattr(spider, "kind", None), str) and kind):
        raise BadInput("it has no kind")
    if kind in taken:
        raise BadInput(f"its kind {kind!r} is taken")
    if not isinstance(spider.rank, int | float):
        raise BadInput("its rank is no number")
    if inspect.isabstract(spider):
        raise BadInput(f"it lacks {' and '.join(sorted(spider.__abstractmethods__))}")
    return spider


def spider_for(kind: str) -> type[Spider]:
    if kind not in spider_classes():
        raise BadInput(
            f"There is no kind {kind!r}; the kinds are {', '.join(sorted(spider_classes()))}."
        )
    return spider_classes()[kind]


async def recognised_by(spider: type[Spider], probe: Probe) -> str | None:
    """Call `spider.recognise`. A plugin's error is only logged, so that other kinds are asked."""
    try:
        return await spider.recognise(probe)
    except (Exception, SystemExit) as error:
        if spider not in _plugin_names or isinstance(error, HostDown):
            raise
        problem = f"{_plugin_names[spider]} failed to recognise a source: {_cause(error)}."
        if probe.task.kind:
            raise error if isinstance(error, SheafError) else FetchFailed(problem) from None
        _warn_once(problem)
        return None


def _cause(error: BaseException) -> str:
    return str(error).rstrip(".") if isinstance(error, SheafError) else repr(error)


def unrecognised(probe: Probe) -> FetchFailed:
    """The error for an address that no spider recognised."""
    answers = list(probe.answers.values())
    named = probe.answers.get(probe.url) or next(iter(answers), None)
    if isinstance(named, Gone) and not probe.task.is_local:
        return Gone(
            f"{str(named).rstrip('.')}: check the spelling, or open the archive in a browser and "
            "copy the address of its front page."
        )
    if isinstance(named, FetchFailed):
        return named
    if isinstance(named, Page) and (bot_check := bot_check_in(named, is_unexpected=True)):
        return bot_check
    if bot_checks := [answer for answer in answers if isinstance(answer, BotCheck)]:
        return bot_checks[0]
    if isinstance(named, Page) and named.asks_for_password:
        # Every list's information page has a password field, and is no login page.
        if "/listinfo" in probe.url and len(answers) > 1 and isinstance(answers[1], FetchFailed):
            return answers[1]
        return Denied(
            f"{probe.url} is a login page: a private source needs the task's username and "
            "password (--username, SHEAF_PASSWORD)."
        )
    if isinstance(named, Page) and not named.body.strip():
        return FetchFailed(f"{probe.task.address} is empty.")
    if probe.task.kind:
        return FetchFailed(f"{probe.task.address} is not an archive of the kind {probe.task.kind}.")
    wanted = (
        "a mailbox, a chat log, or the folder that holds such files or catalogue records"
        if probe.task.is_local
        else "the page that lists the posts or logs, or else the address of a feed, a mailbox "
        "or a catalogue's service"
    )
    return FetchFailed(
        f"{probe.task.address} is not an archive of any kind that Sheaf knows: give {wanted}."
    )
