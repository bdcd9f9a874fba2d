"""Which of a folder's files a task wants."""

import fnmatch
import re

from harvester.by_products import is_hidden
from harvester.records.validation import RecordSettings

MAX_DEPTH = 64

Patterns = str | list[str]


class FolderSettings(RecordSettings):
    include: Patterns = ""
    exclude: Patterns = ""


class FileSelection:
    def __init__(self, include: Patterns, exclude: Patterns) -> None:
        self._include, self._exclude = compiled(include), compiled(exclude)

    def excludes(self, path: str) -> bool:
        return bool(self._exclude and self._exclude.match(path + "/"))

    def includes(self, path: str) -> bool:
        return not self._include or bool(self._include.match(path + "/"))

    def enters(self, name: str, path: str) -> bool:
        return not (is_hidden(name) or self.excludes(path))

    def takes(self, name: str, path: str) -> bool:
        return self.enters(name, path) and self.includes(path)


def compiled(typed: Patterns) -> re.Pattern[str] | None:
    """Globs as one regex. One without a slash matches at any depth, and covers a folder's files."""
    globs = []
    for pattern in typed.split(",") if isinstance(typed, str) else typed:
        pattern = pattern.strip().replace("\\", "/").rstrip("/")
        if plain := pattern.removeprefix("./").lstrip("/"):
            globs += [f"{plain}/*", f"{plain.replace('**/', '')}/*"]
            globs += [] if "/" in pattern else [f"*/{plain}/*"]
    return re.compile("|".join(map(fnmatch.translate, globs)), re.I) if globs else None
