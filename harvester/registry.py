"""The spider registry: the spider of each kind of source, built in or from a plugin."""

import inspect
import pkgutil
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points

from harvester.spider import Spider
from harvester.visit import Denied, FetchFailed, Page, Probe
from sheaf.errors import BadInput


@cache
def spider_classes() -> dict[str, type[Spider]]:
    found: list[type[Spider]] = [point.load() for point in entry_points(group="sheaf.spiders")]
    spiders = import_module("harvester.spiders")  # By name, since they import this module.
    for module in pkgutil.walk_packages(spiders.__path__, f"{spiders.__name__}."):
        for _, member in inspect.getmembers(import_module(module.name), inspect.isclass):
            if issubclass(member, Spider) and "kind" in vars(member):
                found.append(member)
    return {one.kind: one for one in sorted(found, key=lambda one: (one.rank, one.kind))}


def spider_for(kind: str) -> type[Spider]:
    if kind not in spider_classes():
        raise BadInput(
            f"There is no kind {kind!r}; the kinds are {', '.join(sorted(spider_classes()))}."
        )
    return spider_classes()[kind]


def unrecognised(probe: Probe) -> FetchFailed:
    """Why no kind claimed an address."""
    answers = list(probe.answers.values())
    named = probe.answers.get(probe.url) or next(iter(answers), None)
    if isinstance(named, FetchFailed):
        return named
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
    return FetchFailed(
        f"{probe.task.address} is not an archive of any kind that Sheaf knows: "
        f"{', '.join(sorted(spider_classes()))}."
    )
