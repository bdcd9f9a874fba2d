"""A task's fields as a form, and a posted form as changes to them."""

import json
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from indexer_service.web.pages.forms import Form, lines_in
from sheaf import wire
from sheaf.errors import BadInput

if TYPE_CHECKING:  # An indexer draws forms too, and loads no harvester.
    from schedules.model import Fields, TaskView

SHOWN = "shown-"
_YES_NO = {"false": "No", "true": "Yes"}


class FormInput(NamedTuple):
    name: str
    label: str
    hint: str = ""
    type: Literal["text", "number", "password", "list", "headers", "json"] = "text"
    choices: dict[str, str] | None = None


ADDRESS = FormInput("address", "Address", "A URL, or an absolute path on the server.")
ACCESS = FormInput(
    "public",
    "Who may search it",
    "Automatic is private for a source on disk, behind a login or in a group.",
    choices={"": "Automatic", "true": "Everybody", "false": "Only the owner and its groups"},
)
GROUPS = FormInput("groups", "Groups", "One on each line.", "list")
DELAY = FormInput("delay", "Seconds between requests", "1 unless given.", "number")
LOGIN = [
    FormInput("username", "User name", "For Basic authentication or Mailman's login."),
    FormInput(
        "password", "Password", "It is never shown. If left empty, it stays as it is.", "password"
    ),
]
SECTIONS = {
    "Source": [
        ADDRESS,
        FormInput("base_url", "Published at", "Its URL, if it is on disk or has moved."),
        FormInput("replay", "Replay from", "A WARC file or a CDX server, in place of the host."),
        FormInput("list_id", "List-Id", "Kicks find the task by it."),
        FormInput("logo", "Logo", "The URL of an image."),
        FormInput("since", "Leave out what is older than", "Such as 2004 or 2004-03-27."),
        FormInput("until", "Leave out what is newer than"),
        FormInput(
            "validation",
            "Validation of records",
            choices={"none": "None", "required": "Required fields", "xsd": "XML schema"},
        ),
        FormInput(
            "originals",
            "Keep the originals",
            "The bytes that are read. Automatic keeps them unless the source is on disk.",
            choices={"auto": "Automatic", "always": "Always", "never": "Never"},
        ),
        FormInput("settings", "Settings of its kind", "A JSON object.", "json"),
    ],
    "Access": [ACCESS, GROUPS, FormInput("categories", "Categories", "One on each line.", "list")],
    "Schedule": [
        FormInput("period", "Between quick runs", "Such as 15m, 6h, 7d or never."),
        FormInput("cron", "Cron line", "Such as 0 6 * * *. Takes the place of the period."),
        FormInput("full_period", "Between full runs", "Such as 7d or never."),
        FormInput("incremental", "Quick runs", "Without them every run is full.", choices=_YES_NO),
        FormInput("keep_runs", "Runs kept in the history", type="number"),
    ],
    "Requests": [
        DELAY,
        FormInput("timeout", "Seconds to wait for an answer", type="number"),
        FormInput("retries", "Retries", type="number"),
        *LOGIN,
        FormInput("ca_file", "Further certificates to trust", "A PEM file on the server."),
        FormInput("headers", "Headers", "Name: value, one on each line.", "headers"),
        FormInput(
            "ignore_robots", "Ignore robots.txt", "Only with the host's leave.", choices=_YES_NO
        ),
    ],
}
EDITABLE = [one for section in SECTIONS.values() for one in section]
_ALSO_ON_ADDING = (
    *("replay", "since", "public", "delay", "timeout", "retries"),
    *("username", "password", "ca_file", "ignore_robots"),
)
ON_ADDING = [
    FormInput("name", "Name", "From its address unless given."),
    *(one for one in EDITABLE if one.name in _ALSO_ON_ADDING),
]


def form_for(task: "TaskView") -> Form:
    return {
        key + one.name: _spelled(one, task[one.name]) for one in EDITABLE for key in ("", SHOWN)
    }


def changes_in(form: Form, inputs: list[FormInput]) -> "Fields":
    """The fields that the user edited. The rest are left out, so a stale page undoes nothing."""
    changes = {}
    for one in inputs:
        shown = form.get(SHOWN + one.name, "")
        if (text := form.get(one.name, shown)) != shown:
            changes[one.name] = _read(one, text if one.type == "password" else text.strip())
    if changes.get("username", "") is None:
        changes["password"] = None
    if changes.get("address", "") is None:
        raise BadInput("A source needs an address.")
    return changes


def _spelled(one: FormInput, value: Any) -> str:
    match one.type:
        case "password":
            return ""
        case "list":
            return "\n".join(value)
        case "headers":
            return "\n".join(f"{name}: {text}" for name, text in value.items())
        case "json":
            return json.dumps(value, ensure_ascii=False) if value else ""
    return "" if value is None else json.dumps(value) if isinstance(value, bool) else str(value)


def _read(one: FormInput, text: str) -> Any:
    """The task field's value for an input's text. Empty text restores the default."""
    lines = lines_in(text)
    match one.type:
        case _ if not text:
            return None
        case "list":
            return lines
        case "headers":
            if not all(":" in line for line in lines):
                raise BadInput("Each header needs a name, then ':', then a value.")
            pairs = (line.split(":", 1) for line in lines)
            return {name.strip(): value.strip() for name, value in pairs}
        case "json":
            try:
                return wire.decode(text.encode(), dict[str, Any])
            except BadInput as error:
                raise BadInput(f"The settings are not a JSON object: {error}") from None
    return text
