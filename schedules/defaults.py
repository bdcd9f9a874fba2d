"""Which of the top-level settings of sheaf.toml a task takes."""

from harvester.task import Task
from schedules.model import Fields
from sheaf import wire

_CREDENTIALS = ("username", "password", "headers")


def for_table(defaults: Fields, table: Fields) -> Fields:
    """The defaults for a `[tasks.NAME]` table. A password goes only to a table with its user."""
    taken = {key: value for key, value in defaults.items() if key not in (*_CREDENTIALS, "name")}
    if headers := {
        name: value
        for name, value in defaults.get("headers", {}).items()
        if Task(address="https://", headers={name: value}).is_public
    }:
        taken["headers"] = headers
    user = table.get("username")
    if user and "password" in defaults and defaults.get("username", user) == user:
        taken["password"] = defaults["password"]
    if "period" in table:
        taken.pop("cron", None)
    if taken.get("public") and any(table.get(key) for key in ("groups", *_CREDENTIALS)):
        del taken["public"]
    return taken


def for_task(defaults: Fields, task: Task) -> Fields:
    """The defaults for an existing task. They never make a private task public."""
    return {
        key: value
        for key, value in defaults.items()
        if not (key == "public" and value and not task.is_public)
    }


def split(fields: Fields) -> tuple[Fields, Fields]:
    """The defaults that a command sent along, and the fields that were typed."""
    own = dict(fields)
    return wire.convert(own.pop("defaults", {}), Fields), own
