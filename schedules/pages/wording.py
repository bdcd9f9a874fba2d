"""Template filters for the admin pages: messages, kinds, sizes and times in plain words."""

import re

from schedules.pages.task_form import EDITABLE, ON_ADDING

_LABELS = {one.name: f"“{one.label}”" for one in (*EDITABLE, *ON_ADDING)}
_FIELD = rf"\b(?:{'|'.join(_LABELS)})\b"
_FIELDS = rf"{_FIELD}(?:(?:, | and | or ){_FIELD})*"
_NAMED = re.compile(
    rf"^{_FIELD}(?=(?:\[\d+\])? must be)|the task's {_FIELDS}(?= \(--)|(?<= \(){_FIELDS}(?=\))"
    r"|^The (?:base_url|ca_file)"
)
_OPTIONS = re.compile(r" \(--[a-z-]+(?:, (?:--[a-z-]+|SHEAF_\w+))*\)")
_COMMANDS = {
    r"; 'sheaf tasks list' shows them all": ": it may have been removed",
    r"'sheaf tasks resume' thaws it": "resume it first",
    r"(?:use|with) 'sheaf tasks change \S+ --address URL'": "on its task's Edit page",
    r"with 'sheaf tasks change TASK --private'": "on its task's Edit page",
    r"add --allow-unmatched": "tick “Also bar what matches nothing yet”",
    r": see 'sheaf history .*": ".",
    r": is 'sheaf up' running\?": ".",
}
_KINDS = {
    "csw": "a CSW catalogue",
    "discourse": "a Discourse forum",
    "feed": "a news feed",
    "folder": "a folder of files",
    "geonetwork": "a GeoNetwork catalogue",
    "host": "a host of several lists",
    "hyperkitty": "a HyperKitty list archive",
    "hypermail": "a Hypermail list archive",
    "irc": "IRC logs",
    "maildir": "a mail folder",
    "mbox": "mailbox files",
    "mhonarc": "a MHonArc list archive",
    "oai-pmh": "an OAI-PMH repository",
    "pipermail": "a Pipermail list archive",
    "ponymail": "a Pony Mail list archive",
    "public-inbox": "a public-inbox archive",
    "public-inbox-v2": "a public-inbox mirror",
    "web-folder": "a folder of files on the web",
    "webdav": "a WebDAV folder",
}
_TIMES = (("day", 86400), ("hour", 3600), ("minute", 60))
_SIZES = (("TB", 10**12), ("GB", 10**9), ("MB", 10**6), ("kB", 10**3))


def for_pages(message: str) -> str:
    """A message with the form's labels in the place of field names, options and commands."""
    for command, words in _COMMANDS.items():
        message = re.sub(command, words, message)
    return _OPTIONS.sub("", _NAMED.sub(_labelled, message))


def fields_in(message: str) -> set[str]:
    """The fields that a message is about."""
    return {name for named in _NAMED.findall(message) for name in re.findall(_FIELD, named)}


def _labelled(named: re.Match[str]) -> str:
    names = named[0].removeprefix("the task's ").removeprefix("The ")
    return re.sub(_FIELD, lambda field: _LABELS[field[0]], names)


def kind_name(kind: str) -> str:
    return _KINDS.get(kind, f"a source of the kind {kind}")


def duration(seconds: float) -> str:
    for unit, length in _TIMES:
        if seconds >= 1.5 * length:
            return f"{round(seconds / length):,} {unit}s"
    return "a minute or less"


def roughly(count: int) -> int:
    """Rounded to two digits."""
    return round(count, 2 - len(str(count)))


def size(count: int) -> str:
    unit, length = next((one for one in _SIZES if count >= one[1]), _SIZES[-1])
    return f"{count / length:,.{int(0 < count < 10 * length)}f} {unit}"


FILTERS = (for_pages, fields_in, kind_name, duration, roughly, size)
