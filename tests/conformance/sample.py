"""What the conformance suite needs to know of a kind.

Each module in `kinds/` defines one or more subclasses of `Sample` that set `kind`.
"""

import inspect
import pkgutil
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import import_module
from typing import ClassVar

from tests.conformance import kinds


@dataclass
class SampleItem:
    number: int
    time: datetime
    word: str
    """No other item has it. It must end up in the text of exactly one document."""

    @property
    def subject(self):
        return f"Report {self.number}"

    @property
    def text(self):
        return f"The lantern is lit. {self.word}"

    @property
    def message_id(self):
        return f"{self.number}.keepers@example.org"


class Sample:
    """An invented source. Serve it from `host`, or write it to `folder` if it `is_local`."""

    kind: ClassVar[str]
    address: str
    """What a user would type. `publish` may set it."""
    fields: ClassVar[dict] = {}
    """Of the task. Leave the kind out, so that recognition is tested too."""
    is_local = False
    is_newest_first = True
    shows_removals = True
    """False if an item that the source no longer shows is kept, as a feed's is."""
    is_folder = False
    """True if the source is a folder of files, in which `publish` must also put `strays`."""
    repeat_requests = 3
    """The most that a quick run may make when nothing has changed, robots.txt included."""

    page_size = 5
    """Small, so that a few items take several pages."""

    def __init__(self, host, folder):
        self.host, self.folder = host, folder
        self.items = []
        """In the order of their arrival."""
        self.strays = {}
        """By name: files that are no items."""
        self._added = 0
        self._served = set()

    def publish(self):
        """Make the source show exactly `items`, some of which may have been edited or removed."""
        raise NotImplementedError

    def add(self, at):
        time = datetime.fromisoformat(at).replace(tzinfo=UTC)
        self.items.append(SampleItem(self._added, time, f"marker{self._added}x"))
        self._added += 1
        return self.items[-1]

    def serve(self, pages):
        """Show these paths in place of the ones shown before."""
        for path in self._served - pages.keys():
            if self.is_local:
                (self.folder / path).unlink()
            else:
                del self.host.pages[path]
        self._served = set(pages)
        if not self.is_local:
            self.host.pages.update(pages)
            return
        for path, content in pages.items():
            file, data = self.folder / path, content.encode() if type(content) is str else content
            if not file.exists() or file.read_bytes() != data:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(data)


def samples():
    modules = pkgutil.iter_modules(kinds.__path__, f"{kinds.__name__}.")
    return [
        member
        for module in modules
        for _, member in inspect.getmembers(import_module(module.name), inspect.isclass)
        if issubclass(member, Sample)
        and member.__module__ == module.name
        and hasattr(member, "kind")
    ]
