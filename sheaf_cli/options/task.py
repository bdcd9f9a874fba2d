"""A task's fields as options."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Option

from sheaf.errors import BadInput
from sheaf_cli.app import current_context
from sheaf_cli.config import absolute, as_default, options_of, read

_BOUNDS = ("since", "until")
Notify = Annotated[
    str | None,
    Option(metavar="COMMAND|URL", help="Told once when a task is held, keeps failing or recovers."),
]


def _text(help: str, metavar: str = "TEXT") -> Any:
    return Option(help=help, metavar=metavar)


@dataclass
class TaskOptions:
    name: Annotated[str | None, _text("The task's name. [default: from its address]")] = None
    kind: Annotated[str | None, _text("The kind of source. [default: recognised]")] = None
    setting: Annotated[list[str] | None, _text("One of the kind's own.", "KEY=VALUE")] = None
    base_url: Annotated[str | None, _text("Where the source's pages are published.", "URL")] = None
    replay: Annotated[
        str | None, _text("A WARC or WACZ file or a CDX server, in place of the host.", "FILE|URL")
    ] = None
    originals: Annotated[
        str | None,
        _text(
            "Keep the bytes read: auto, always or never. [default: auto, unless on disk]", "WHEN"
        ),
    ] = None
    validation: Annotated[str | None, _text("none, required or xsd.", "MODE")] = None
    public: Annotated[
        bool | None,
        Option(
            "--public/--private",
            help="Who may search it. [default: private if on disk, behind a login or in a group]",
        ),
    ] = None
    group: Annotated[list[str] | None, _text("A group that may search it.", "NAME")] = None
    category: Annotated[list[str] | None, _text("A category for its documents.", "NAME")] = None
    logo: Annotated[str | None, _text("Its logo.", "URL")] = None
    list_id: Annotated[str | None, _text("The List-Id by which kicks find it.")] = None
    period: Annotated[str | None, _text("Between quick runs. [default: 15m]", "TIME")] = None
    cron: Annotated[str | None, _text("A cron line, in place of the period.", "LINE")] = None
    full_period: Annotated[str | None, _text("Between full runs. [default: 7d]", "TIME")] = None
    incremental: Annotated[bool | None, Option(help="If not, every run is a full one.")] = None
    keep_runs: Annotated[int | None, _text("Runs kept in the history. [default: 50]", "N")] = None
    delay: Annotated[float | None, _text("Seconds between requests. [default: 1]", "S")] = None
    timeout: Annotated[float | None, _text("Seconds for one answer. [default: 60]", "S")] = None
    retries: Annotated[int | None, _text("After a failed request. [default: 3]", "N")] = None
    header: Annotated[list[str] | None, _text("Sent with each request.", "'NAME: VALUE'")] = None
    ca_file: Annotated[str | None, _text("Further certificates to trust.", "FILE")] = None
    ignore_robots: Annotated[
        bool | None,
        Option(
            "--ignore-robots/--obey-robots",
            help="For a host that you run or have permission to harvest. Crawl-delay still holds.",
        ),
    ] = None
    username: Annotated[str | None, _text("For Basic authentication or Mailman's login.")] = None
    password: Annotated[
        str | None, _text("Goes with --username. Best given as SHEAF_PASSWORD.")
    ] = None

    def fields(self) -> dict[str, Any]:
        """The task fields that were given. Those from sheaf.toml go under the key `defaults`."""
        context = current_context.get()
        from_file = {
            key
            for key in asdict(self)
            # The password is a default exactly when the user name is.
            if (source := context.get_parameter_source("username" if key == "password" else key))
            and source.name == "DEFAULT_MAP"
        }
        # Ignore a password without a user name: it may be left over in the environment.
        options = replace(self, password=None) if self.username is None else self
        typed = replace(options, **dict.fromkeys(from_file)).as_fields()
        defaults = {key: value for key, value in options.as_fields().items() if key not in typed}
        return typed | {"defaults": defaults} if defaults else typed

    def as_fields(self) -> dict[str, Any]:
        """The options that are set, as task fields. An empty value empties a list."""
        fields = {key: value for key, value in asdict(self).items() if value is not None}
        if self.ca_file:
            fields["ca_file"] = absolute(self.ca_file)
        if self.replay:
            fields["replay"] = absolute(self.replay)
        for option, field in (("group", "groups"), ("category", "categories")):
            if option in fields:
                fields[field] = [one for one in fields.pop(option) if one]
        if "header" in fields:
            fields["headers"] = _pairs(fields.pop("header"), ":", "--header")
        if "setting" in fields:
            pairs = _pairs(fields.pop("setting"), "=", "--setting")
            fields["settings"] = {key: _value(text) for key, text in pairs.items()}
        return fields


def task_defaults(path: Path) -> dict[str, Any]:
    """The task fields from the top level of sheaf.toml, and from SHEAF_PUBLIC and SHEAF_GROUP.

    Other environment variables are ignored, since they may be meant for one command.
    """
    context = current_context.get().find_root()
    add = cast(Any, context.command).commands["tasks"].commands["add"]
    settings = read(path)
    values: dict[str, Any] = {}
    for _, key, option in options_of(add):
        value = as_default(settings[key], option, path) if key in settings else None
        if key in ("public", "group") and (text := os.environ.get(f"SHEAF_{key.upper()}")):
            value = text.splitlines() if option.multiple else text
        if value is not None and key in (*TaskOptions.__annotations__, *_BOUNDS):
            value = option.process_value(context, value)
            values[key] = list(value) if option.multiple else value
    bounds = {key: values.pop(key) for key in _BOUNDS if key in values}
    return TaskOptions(**values).as_fields() | bounds


def source_or_task(typed: str, names: list[str]) -> str:
    if typed in names:
        return typed
    address = address_of(typed)
    if address.startswith("/") and "://" not in typed and not Path(address).exists():
        raise BadInput(f"{typed} is no URL, file, folder or task.")
    return address


def address_of(typed: str) -> str:
    """An absolute path or a URL. `host/path` is a URL, unless there is a folder of that name."""
    from harvester.task import lacks_scheme

    first, slash, _ = typed.partition("/")
    return typed if slash and lacks_scheme(typed) and not Path(first).exists() else absolute(typed)


def _pairs(texts: list[str], separator: str, option: str) -> dict[str, str]:
    pairs = [text.partition(separator) for text in texts if text]
    if not all(found for _, found, _ in pairs):
        raise BadInput(f"{option} needs a name, then '{separator}', then a value.")
    return {key.strip(): value.strip() for key, _, value in pairs}


def _value(text: str) -> Any:
    if text.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text
