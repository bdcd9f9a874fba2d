"""The member tasks of a whole host, one for each of its lists."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from harvester.fetch.scope import is_within, origin_of
from harvester.task import Task
from schedules.fields import task_from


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
        return Path(address).resolve().is_relative_to(Path(host.address).resolve())
    return is_within(address, [origin_of(host.address) + "/"])
