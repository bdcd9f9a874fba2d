"""Carries access over: to a recreated or restored task, and from a whole host to its lists."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from harvester.fetch.scope import is_within, origin_of
from harvester.task import Task
from indexer_service.events import SourceRecord
from schedules.fields import task_from
from sheaf.document import PUBLIC


def narrowed(groups: tuple[str, ...], limit: tuple[str, ...]) -> tuple[str, ...]:
    """The intersection of two sets of groups, where the public group contains all others."""
    if PUBLIC in limit:
        return groups
    return limit if PUBLIC in groups else tuple(one for one in groups if one in limit)


def narrowed_task(task: Task, limit: tuple[str, ...]) -> Task:
    groups = task.record(hidden=False).groups
    if (allowed := narrowed(groups, limit)) == groups:
        return task
    return replace(task, public=False, groups=list(allowed))


def inheriting(task: Task, record: SourceRecord) -> Task:
    """Restrict a new task to those who could see the source under an older task's record."""
    if task.public is None and not task.groups and PUBLIC not in record.groups:
        return replace(task, public=False, groups=list(record.groups))
    return narrowed_task(task, record.groups)


def is_same_address(one: str, other: str) -> bool:
    return _bare(one) == _bare(other)


def nearest_records(address: str, records: Sequence[SourceRecord]) -> list[SourceRecord]:
    """The records of the source at an address, or else of the nearest source that holds it."""
    holding = [one for one in records if _bare(address).startswith(_bare(one.address))]
    longest = max((len(_bare(one.address)) for one in holding), default=0)
    return [one for one in holding if len(_bare(one.address)) == longest]


def _bare(address: str) -> str:
    """An address without its scheme and with one final slash, as recognition may change both."""
    return address.split("://", 1)[-1].rstrip("/") + "/"


def members_at(host: Task, addresses: Sequence[str]) -> Iterator[Task]:
    """Unnamed tasks with the host's options. They get its credentials, so must be on that host."""
    for address in (one for one in addresses if is_part_of(one, host)):
        member = replace(host, uuid="", name="", kind="", list_id="", address=address)
        if host.is_local and host.base_url:
            member.base_url = host.base_url.rstrip("/") + address.removeprefix(host.address)
        yield member


def following(member: Task, old: Task, new: Task) -> Task:
    """Update a member after its host changed: go private with it, and follow shared groups."""
    was_alike = (member.is_public, member.groups) == (old.is_public, old.groups)
    groups = new.groups if was_alike else member.groups
    public = False if old.is_public and not new.is_public else member.public
    if (groups, public) == (member.groups, member.public):
        return member
    return task_from({"groups": groups, "public": public}, member)


def is_part_of(address: str, host: Task) -> bool:
    if host.is_local:
        # By name: the spider decides which links to follow, such as those in Mailman's public/.
        return Path(os.path.normpath(address)).is_relative_to(os.path.normpath(host.address))
    return is_within(address, [origin_of(host.address) + "/"])
