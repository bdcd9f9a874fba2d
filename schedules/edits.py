"""Applies an owner's edit to a task, and says which parts of it have no effect, and why."""

from collections.abc import Iterator
from contextlib import suppress

from harvester.runs.run import date_range_of
from harvester.sync.results import RunOptions
from harvester.task import Task
from harvester.task_store import TaskState
from indexer_service.index import Index
from indexer_service.search.model import SearchRequest
from indexer_service.search.parser import filter_for
from schedules.fields import task_from
from schedules.model import EditNote, Fields
from sheaf import dates
from sheaf.errors import Unavailable

_FOR_THE_NEXT_RUN = {
    *("address", "kind", "settings", "base_url", "replay", "validation", "since", "until"),
    *("headers", "ca_file", "ignore_robots", "username", "password", "originals"),
}
_FOLLOWED_BY_MEMBERS = {"public", "groups", "replay", "state", "address"}


def edited(task: Task, fields: Fields, defaults: Fields | None = None) -> Task:
    """The task with the typed fields. A new period ends the cron line, which would overrule it."""
    ended = {"cron": None} if fields.get("period") else {}
    return task_from((defaults or {}) | ended | fields, task)


def lost_login(old: Task, new: Task, fields: Fields) -> str:
    """A sentence on the credentials that a task left behind when it moved, if it did."""
    names = ("username", "password", "headers")
    lost = [one for one in names if getattr(old, one) and not (getattr(new, one) or one in fields)]
    if not lost or "address" not in fields:
        return ""
    return (
        f"Credentials never follow a task to another host ({_listed(lost)}): "
        "give them again with the new address, if it needs them."
    )


def notes_on(
    old: Task, new: Task, fields: Fields, task_state: TaskState, *, is_running: bool
) -> list[EditNote]:
    changed = {name for name in Task.__struct_fields__ if getattr(old, name) != getattr(new, name)}
    texts = [
        lost_login(old, new, fields),
        *_on_access(new, fields),
        *_on_schedule(old, new, fields),
    ]
    if is_running and (later := changed & _FOR_THE_NEXT_RUN):
        texts.append(
            f"The run under way keeps its earlier values ({_listed(later)}): "
            "the change counts from the next run, or at once if you cancel this one and run again."
        )
    if task_state.members and (own := changed - _FOLLOWED_BY_MEMBERS):
        texts.append(
            f"This host's lists are tasks of their own, and keep their values ({_listed(own)}): "
            "change each of them too."
        )
    if declared := changed.intersection(task_state.declared or ()):
        texts.append(
            f"sheaf.toml sets its own values again at the next start ({_listed(declared)}): "
            "change them there too."
        )
    return [EditNote(text) for text in texts if text]


async def notes_on_dates(old: Task, new: Task, index: Index) -> list[EditNote]:
    """A note if narrower dates leave out documents that are already held."""
    if (old.since, old.until) == (new.since, new.until) or not (new.since or new.until):
        return []
    after = dates.iso_at(date_range_of(new, RunOptions()).until) if new.until else ""
    ends = [f"before:{new.since}"] * bool(new.since)
    ends += [f"after:{after.removesuffix('T00:00:00Z')}"] * bool(new.until)
    query = f"{filter_for('source', new.name)} ({' OR '.join(ends)})"
    with suppress(Unavailable):
        if not (await index.search(SearchRequest(q=query, match="all", limit=0))).total:
            return []
    text = (
        "The dates limit what is harvested, and remove nothing: "
        "the documents outside them that Sheaf already holds stay searchable until you hide them."
    )
    return [EditNote(text, hide=query)]


def _on_access(new: Task, fields: Fields) -> Iterator[str]:
    if fields.get("public", "") is None and new.public is False:
        yield "It stays private: a private task opens only if you choose everybody (--public)."
    if fields.get("groups") and new.is_public:
        yield "Groups change nothing while it is open to everybody: make it private (--private)."


def _on_schedule(old: Task, new: Task, fields: Fields) -> Iterator[str]:
    if fields.get("period") and new.cron:
        yield "The period does not count while there is a cron line: empty that to use the period."
    elif old.cron and not new.cron and "cron" not in fields:
        yield f"The period takes the place of the cron line '{old.cron}', which is removed."
    if fields.get("full_period") and not new.incremental:
        yield "The time between full runs does not count while every run is a full one."
    if fields.get("period") or fields.get("cron"):
        if new.state != "active":
            yield f"The task is {new.state}, so its schedule counts only once you resume it."
        elif new.replay:
            yield "A task that replays captures has no schedule."


def _listed(names: set[str] | list[str]) -> str:
    return ", ".join(sorted(names))
