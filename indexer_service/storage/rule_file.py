"""The rules as a text file: what `forget --list` prints, and a copy that outlives the store."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from indexer_service.events import ForgetMarks, HideMarks, Operation, UnhideMarks, rule_operations
from indexer_service.storage.store import DocumentStore
from sheaf.errors import BadInput, SheafError
from sheaf.folder import write_atomically

FORMAT = 2
NAME = "rules.txt"

_HEADING = re.compile(r"# sheaf erasures (\d{1,9})")
_LINE = re.compile(r"(?:(hide|unhide) +)?([0-9a-f]{32})")


@dataclass
class RuleList:
    erasures: set[str] = field(default_factory=set)
    hidings: dict[str, bool] = field(default_factory=dict)
    """Whether each mark hides or shows its documents, the latest rule last."""

    @classmethod
    def of(cls, store: DocumentStore) -> Self:
        return cls(set(store.erasures()), store.hidings())

    @classmethod
    def read(cls, *paths: Path) -> Self:
        rules = cls()
        for path in paths:
            lines = path.read_text("utf-8-sig", "replace").lower().splitlines()
            for number, line in enumerate(map(str.strip, lines), 1):
                if (heading := _HEADING.fullmatch(line)) and int(heading[1]) > FORMAT:
                    raise SheafError(f"{path} was written by a newer Sheaf: upgrade to read it.")
                if found := _LINE.fullmatch(line):
                    rules._add(*found.groups())
                elif line and not line.startswith("#"):
                    raise BadInput(f"Line {number} of {path} is not from 'sheaf forget --list'.")
        return rules

    def lines(self) -> list[str]:
        hidings = (f"{'' if hides else 'un'}hide {mark}" for mark, hides in self.hidings.items())
        # The API accepts any text as a mark. A malformed one matches nothing, so it is left out.
        return [*filter(_LINE.fullmatch, [*sorted(self.erasures), *hidings])]

    def text(self) -> str:
        return "\n".join([f"# sheaf erasures {FORMAT}", *self.lines(), ""])

    def lacking_in(self, store: DocumentStore) -> list[Operation]:
        """The operations that add these rules to a store. They never undo a hide in that store."""
        held = store.hidings()
        erasures = sorted(self.erasures.difference(store.erasures()))
        hides = [mark for mark, hides in self.hidings.items() if hides and not held.get(mark)]
        shows = [mark for mark, hides in self.hidings.items() if not (hides or mark in held)]
        operations = rule_operations(UnhideMarks, shows) + rule_operations(HideMarks, hides)
        operations += rule_operations(ForgetMarks, erasures)
        return [*operations, ForgetMarks([])] if operations or store.state().unchecked else []

    def _add(self, action: str | None, mark: str) -> None:
        if action:
            self.hidings.pop(mark, None)
            self.hidings[mark] = action == "hide"
        else:
            self.erasures.add(mark)


def copy_path(store: DocumentStore) -> Path:
    """The rule file's path. It is outside `index/`, so that it survives that folder's deletion."""
    return store.path.parent.parent / NAME


def read_copy(store: DocumentStore) -> RuleList:
    return RuleList.read(path) if (path := copy_path(store)).exists() else RuleList()


def save_copy(store: DocumentStore) -> None:
    """Merge the store's rules into the rule file, keeping any that the store lacks."""
    kept, rules = read_copy(store), RuleList.of(store)
    rules.erasures |= kept.erasures
    unlearnt = {mark: hides for mark, hides in kept.hidings.items() if mark not in rules.hidings}
    rules.hidings = unlearnt | rules.hidings
    if rules != kept:
        write_atomically(copy_path(store), rules.text())
