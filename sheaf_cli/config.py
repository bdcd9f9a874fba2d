"""Every option can also come from SHEAF_<OPTION> or, failing that, from sheaf.toml."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from typer.core import TyperGroup, TyperOption

from sheaf.errors import BadInput
from sheaf.folder import expanded

# These commands' other options say what to change, so defaults must not fill them in.
_EXPLICIT = {
    "tasks change": {"data", "config", "server", "rendezvous", "multicast", "json", "password"}
}
_NOT_OPTIONS = {"help", "version", "install_completion", "show_completion"}


def default_data() -> Path:
    import platformdirs

    return platformdirs.user_data_path("sheaf")


def absolute(source: str, folder: Path | None = None) -> str:
    """Make a path or file:// URL an absolute path. Other URLs stay as they are."""
    if source.startswith("file://"):
        return "/" + unquote(source.removeprefix("file://").partition("/")[2]).rstrip("/")
    if "://" in source or not source:
        return source.strip()
    return os.path.normpath((folder or Path()).absolute() / expanded(source))


def find(config: Path | None, data: Path | None) -> Path | None:
    if config:
        return config
    here = Path("sheaf.toml")
    # Trust only our own or root's file: it can name a command, or a server to get the token.
    if here.is_file() and here.lstat().st_uid in (0, os.geteuid()):
        return here
    there = Path(absolute(str(data or default_data())), "sheaf.toml")
    if here.is_file() and not (there.is_file() and there.samefile(here)):
        raise BadInput("The sheaf.toml here is another user's: to trust it, name it with --config.")
    return there if there.is_file() else None


@cache
def read(path: Path | None) -> dict[str, Any]:
    if not path:
        return {}
    import tomllib

    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"Cannot read {path}, which must be TOML in UTF-8: {error}.") from None
    settings = _spelled_alike(table, path)
    tasks = settings.get("tasks", {})
    if not (isinstance(tasks, dict) and all(isinstance(one, dict) for one in tasks.values())):
        raise BadInput(f"In {path}, each task is a table of its own: [tasks.NAME].")
    settings["tasks"] = {name: _spelled_alike(fields, path) for name, fields in tasks.items()}
    return settings


def path_for(arguments: Sequence[str]) -> Path | None:
    return find(_early("config", arguments), _early("data", arguments))


def defaults_for(root: TyperGroup, path: Path | None) -> dict[str, Any]:
    """Build Click's default map from sheaf.toml, and give each option its environment variable."""
    settings = {key: value for key, value in read(path).items() if key != "tasks"}
    if path:
        settings["config"] = path.absolute()  # Its own `data` key must not change the file.
    defaults: dict[str, Any] = {}
    known: set[str] = set()
    for words, key, option in options_of(root):
        known.add(key)
        if key not in _EXPLICIT.get(" ".join(words), {key}):
            continue
        table, variable = defaults, f"SHEAF_{key.upper()}"
        for word in words:
            table = table.setdefault(word, {})
        # Click would split a list at every space, and so a header or a category too.
        option.envvar = None if option.multiple else variable
        if option.multiple and (lines := os.environ.get(variable, "").splitlines()):
            table[str(option.name)] = lines
        elif key in settings:
            table[str(option.name)] = as_default(settings[key], option, path)
    for key in settings.keys() - known:
        import difflib

        close = difflib.get_close_matches(key, [*known, "tasks"], 1)
        raise BadInput(
            f"{path} has no setting {key!r}" + (f": did you mean {close[0]}?" if close else ".")
        )
    return defaults


def options_of(
    command: Any, words: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], str, TyperOption]]:
    """Each option, with its command's words and its key in sheaf.toml."""
    for option in command.params:
        key = option.opts[0].lstrip("-").replace("-", "_")
        if isinstance(option, TyperOption) and key not in _NOT_OPTIONS:
            yield words, key, option
    for name, inner in getattr(command, "commands", {}).items():
        yield from options_of(inner, (*words, name))


def as_default(value: Any, option: TyperOption, path: Path | None) -> Any:
    values = value if isinstance(value, list) else [value]
    if any(isinstance(one, dict | list) for one in values) or (
        len(values) != 1 and not option.multiple
    ):
        raise BadInput(f"In {path}, {option.opts[0][2:]} takes one plain value.")
    texts = [one if isinstance(one, bool) else str(one) for one in values]
    if path and option.metavar in ("FILE", "DIR") and value != "-":
        texts = [absolute(str(one), path.parent) for one in texts]
    return texts if option.multiple else texts[0]


def _early(name: str, arguments: Sequence[str]) -> Path | None:
    """Read --config or --data before the other options are parsed, to find sheaf.toml."""
    value = os.environ.get(f"SHEAF_{name.upper()}")
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if argument == f"--{name}" or argument.startswith(f"--{name}="):
            value = argument.partition("=")[2] or following
    return Path(value) if value else None


def _spelled_alike(table: Mapping[str, Any], path: Path) -> dict[str, Any]:
    alike = {
        re.sub(r"[- ]", "_", key.lower()): value.isoformat() if isinstance(value, date) else value
        for key, value in table.items()
    }
    if len(alike) < len(table):
        raise BadInput(f"{path} sets one key twice, in two spellings.")
    return alike
