"""Makes a validated task from the fields that a user gave, and from the defaults in sheaf.toml."""

import difflib
import re
import ssl
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from urllib.parse import unquote, urlsplit

from msgspec.structs import asdict, replace

from harvester.registry import spider_for
from harvester.runs.run import date_range_of
from harvester.sync.results import RunOptions
from harvester.task import HIDDEN, NAME, Task, is_url, without_userinfo
from schedules.model import Fields
from schedules.timetable import cron_after, seconds_in
from sheaf import wire
from sheaf.errors import BadInput
from sheaf.urlkeys import keys_in, with_keys_hidden, with_keys_restored

_SECRETS = {"username": "", "password": "", "headers": {}}
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+:[^\0\r\n]*", re.ASCII)
_CREDENTIALS = ("username", "password", "headers")


def task_from(fields: Fields, old: Task | None = None) -> Task:
    """A validated task from these fields, on top of `old`. A null restores a field's default."""
    known = Task.__struct_fields__
    for name in fields.keys() - set(known):
        close = difflib.get_close_matches(name, known, 1)
        hint = f"did you mean {close[0]}?" if close else f"its fields are {', '.join(known)}."
        raise BadInput(f"A task has no field {name!r}: {hint}")
    fields = {name: value for name, value in fields.items() if value != HIDDEN}
    merged = asdict(old) | fields if old else fields | {"uuid": ""}
    if old and _host(merged["address"]) != _host(old.address):
        old = replace(old, public=old.public if old.is_public else False, **_SECRETS)
        merged = asdict(old) | fields  # Credentials never follow a task to another host.
    elif old and isinstance(merged["address"], str):
        merged["address"] = with_keys_restored(merged["address"], old.address)
    for name in ("period", "full_period"):
        if re.fullmatch(r"[\d.]+", typed := str(fields.get(name)).strip()):
            raise BadInput(
                f"The period {typed} needs a unit: {typed}s, {typed}m, {typed}h or {typed}d."
            )
    task = wire.convert({name: value for name, value in merged.items() if value is not None}, Task)
    if old and (task.name, task.uuid) != (old.name, old.uuid):
        raise BadInput("A task's name and uuid are fixed, since its documents' ids depend on them.")
    headers = {
        name: old.headers.get(name, value) if old and value == HIDDEN else value
        for name, value in task.headers.items()
    }
    if old and not old.is_public and task.is_public and task.public is None:
        task.public = False  # Only an explicit `public` makes a private task public.
    if task.is_local and "address" in fields:
        _check_reachable(task.address)
    return _validated(without_userinfo(replace(task, headers=headers)))


def _host(address: object) -> str:
    match = re.match(r"\w+://(?:[^/?#]*@)?([^/?#]*)", str(address))
    return match[1].lower() if match else ""


def _validated(task: Task) -> Task:
    if task.name and not NAME.fullmatch(task.name):
        raise BadInput(f"The name {task.name!r} may hold only letters, digits and . _ - + @.")
    if task.is_local and not Path(task.address).is_absolute():
        raise BadInput(f"{task.address!r} is no http(s) URL, absolute path or task.")
    if HIDDEN in task.address and not task.is_local:
        raise BadInput(f"The address has {HIDDEN} in the place of a key: give the key itself.")
    if task.base_url and not is_url(task.base_url):
        raise BadInput("The base_url must start with http:// or https://.")
    if task.replay:
        _check_replay(task)
    if task.kind:
        try:
            wire.convert(task.settings, spider_for(task.kind).Settings)
        except BadInput as error:
            raise BadInput(f"Bad kind or settings: {error}") from None
    for name, value in task.headers.items():
        if value == HIDDEN:
            raise BadInput(f"The header {name!r} has no stored value: give it one.")
        if not _HEADER.fullmatch(f"{name}:{value}") or ":" in name:
            raise BadInput(f"The header {name!r} is not one line of the form 'Name: value'.")
    if task.ca_file:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(task.ca_file)
        except (OSError, ValueError):
            raise BadInput(f"The ca_file {task.ca_file} is not a readable PEM file.") from None
    seconds_in(task.period)
    seconds_in(task.full_period)
    if task.cron:
        cron_after(task.cron, 0)
    date_range_of(task, RunOptions())
    return task


def _check_replay(task: Task) -> None:
    if task.is_local:
        raise BadInput("A replay needs the URL that the source had, not a path.")
    if not is_url(task.replay):
        if not Path(task.replay).is_absolute():
            raise BadInput("The replay must be a CDX server's http(s) URL, or an absolute path.")
    elif not re.fullmatch(
        r"\w+://(?:[\w.-]+|\[[\da-fA-F:]+\])(?::\d+)?(?:/[^?#\s]*)?", task.replay
    ):
        raise BadInput("A CDX server's URL needs a host, and takes no query or credentials.")
    elif keys_in(task.address):
        raise BadInput("The address holds an access key, which a web archive must not be sent.")


def _check_reachable(path: str) -> None:
    """Refuse a path that cannot be accessed. A missing one is allowed, as it may appear later."""
    try:
        Path(path).exists()
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None


def names_for(address: str) -> Iterator[str]:
    """Names that suit an address, the shortest first."""
    parts = urlsplit(with_keys_hidden(address)) if is_url(address) else None
    path = unquote(parts.path) if parts else address
    host = (parts.hostname if parts else "") or "local"
    last = path.rstrip("/").rpartition("/")[2]
    if parts and re.match(r"[\w.+-]+@", parts.query):  # Some archives name the list there.
        last = parts.query.partition(":")[0]

    def cleaned(text: str) -> str:
        return re.sub(r"[^\w.@+-]+", "-", text).strip(".@+-")[:80]

    if cleaned(last):
        yield cleaned(last)
    longer = cleaned(f"{host}-{last}") or "source"
    yield longer
    yield from (f"{longer}-{number}" for number in count(2))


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
    opens = defaults.get("public") and not task.is_public
    return {key: value for key, value in defaults.items() if not (opens and key == "public")}


def split(fields: Fields) -> tuple[Fields, Fields]:
    """The defaults that a command sent along, and the fields that were typed."""
    own = dict(fields)
    return wire.convert(own.pop("defaults", {}), Fields), own
