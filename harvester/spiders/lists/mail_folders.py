"""The layouts in which mail programs and list servers keep mail in folders."""

import os
import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct

from harvester.mail.deletion import is_trashed
from harvester.spiders.selection import FileSelection, Patterns
from harvester.task import Task
from harvester.unpacking import peek
from harvester.visit import Probe

MESSAGE_FOLDERS = ("cur/", "new/", "arctxt/", "Messages/")
"""Where Maildir, Sympa and Apple Mail put the messages of a mailbox."""
_MARKS = ("[12]*/arctxt", ".*/cur", "Data/**/Messages/*.emlx", "*/Data/**/Messages/*.emlx")
_MAX_SAMPLES = 200
_REMOVED_BY_SYMPA = re.compile(r"(?:.*/)?\d{4}-\d\d/deleted")


class MailFolderSettings(Struct, forbid_unknown_fields=True):
    exclude: Patterns = ""


def has_known_layout(root: Path) -> bool:
    """Whether a folder is a list of Sympa's, a Maildir++ or a mailbox of Apple Mail."""
    return any(any(root.glob(mark)) for mark in _MARKS)


async def has_file_that(fits: Callable[[bytes, str], bool], probe: Probe) -> bool:
    """Whether a task that names its kind has such a file at any depth of its folder on disk."""
    if not (probe.task.kind and probe.task.is_local):
        return False
    root = Path(probe.task.address)
    for path in islice(filter(os.path.isfile, root.rglob("[!.]*")), _MAX_SAMPLES):
        url = probe.url + quote(os.fsencode(path.relative_to(root).as_posix()))
        if fits(await peek(probe, url), path.name):
            return True
    return False


def left_out_of(task: Task) -> Callable[[str], bool]:
    """A test of whether a file or folder is excluded, is deleted mail, or is made from the mail.

    Beside a month's arctxt/, Sympa has only pages and the posts that were removed.
    """

    selection = FileSelection("", task.settings.get("exclude", ""))

    @cache
    def has(folder: str, inner: str) -> bool:
        return task.is_local and os.path.isdir(Path(task.address, folder, inner))  # noqa: PTH112

    def is_left_out(path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return (
            selection.excludes(path)
            or is_trashed(name)
            or bool(_REMOVED_BY_SYMPA.fullmatch(path))
            or (name != "arctxt" and has(folder, "arctxt"))
            or (name == "Attachments" and has(folder, "Messages"))
        )

    return is_left_out


def kmail_folders(task: Task) -> list[str]:
    """The paths of the folders in which KMail keeps a mailbox's subfolders. No listing has them."""
    root = Path(task.address)
    found = root.rglob(".*.directory/") if task.is_local else ()
    return sorted(f"{path.relative_to(root).as_posix()}/" for path in found)


def hidden_maildirs(root: Path) -> Iterator[str]:
    """The paths of the mail folders whose names begin with a dot, and so are in no listing."""
    for folder, names, _ in os.walk(root):
        for path in (Path(folder, name) for name in list(names)):
            if path.name in ("cur", "new", "tmp"):
                names.remove(path.name)
            elif path.name.startswith("."):
                if any(path.glob("cur")) or any(path.glob("*/cur")):
                    yield f"{path.relative_to(root).as_posix()}/"
                else:
                    names.remove(path.name)
