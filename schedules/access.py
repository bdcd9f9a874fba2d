"""Keeps a source's restrictions when its task is recreated or restored from a backup."""

from collections.abc import Sequence

from msgspec.structs import replace

from harvester.task import Task
from indexer_service.events import SourceRecord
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
