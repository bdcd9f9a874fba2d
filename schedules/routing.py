"""Which task a kick is meant for, and whether a kick token covers it."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from harvester.fetch.scope import is_within
from harvester.task import Task
from harvester.task_store import KickToken
from harvester.visit import location_of
from schedules.model import SiteKick
from sheaf.errors import BadInput, NotFound


def task_for(kick: SiteKick, tasks: Sequence[Task]) -> Task:
    urls = [_bare(url) for url in (kick.archive, kick.url) if url]
    if not (urls or kick.list_id):
        raise BadInput("A kick needs a task's name, a URL inside its archive, or a list_id.")
    holding = [task for task in tasks for url in urls if _holds(_bare(location_of(task)), url)]
    if holding:
        return max(holding, key=lambda task: len(task.address))
    list_id = _list_id(kick.list_id or "")
    found = [task for task in tasks if list_id and _list_id(task.list_id) == list_id]
    # A List-Id is the list's address with a dot for the @, and an archive is named after its list.
    found = found or [
        task
        for task in tasks
        if not task.list_id
        and f"{list_id}.".startswith(_list_id(_last_segment(task.address)) + ".")
    ]
    if len(found) > 1:
        raise BadInput(f"Several tasks fit the list {list_id}: give each its list_id.")
    if not found:
        raise NotFound("No task has that archive URL or list_id.")
    return found[0]


def covers(token: KickToken, task: Task) -> bool:
    if token.task:
        return token.task == task.name
    return is_within(location_of(task), [token.site.rstrip("/") + "/"])


def _bare(url: str) -> str:
    host, _, path = url.partition("://")[2].partition("/")
    return f"{host.lower()}/{unquote(path)}".rstrip("/")


def _holds(archive: str, url: str) -> bool:
    return f"{url}/".startswith(tuple(archive + end for end in "/?#"))


def _last_segment(address: str) -> str:
    return unquote(address.rstrip("/").rpartition("/")[2])


def _list_id(text: str) -> str:
    bracketed = re.findall(r"<([^<>]*)>", text)
    return (bracketed[-1] if bracketed else text).strip().lower().replace("@", ".")
