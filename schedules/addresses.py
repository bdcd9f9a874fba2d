"""Completes an address that was typed without its scheme."""

from harvester.runs.recognition import SourceRecognition
from harvester.task import Task, lacks_scheme
from schedules.fields import split, task_from
from schedules.model import Fields


async def with_scheme(
    sources: SourceRecognition, fields: Fields, old: Task | None = None
) -> Fields:
    """The fields, with a scheme before an address that was typed without one."""
    if not (isinstance(typed := fields.get("address"), str) and lacks_scheme(typed)):
        return fields
    secure = task_from(fields | {"address": f"https://{typed}"}, old)
    return fields | {"address": await sources.with_scheme(secure)}


async def located(sources: SourceRecognition, source: str, fields: Fields) -> str:
    """A task's name or an address. Without a slash, it is no URL but a mistyped name."""
    if "/" not in source:
        return source
    defaults, fields = split(fields)
    return str((await with_scheme(sources, defaults | fields | {"address": source}))["address"])
