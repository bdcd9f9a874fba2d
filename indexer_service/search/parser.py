"""The query language's grammar. Whatever is not well-formed syntax is read as text."""

import re
from collections.abc import Iterator

from msgspec import Struct

from sheaf.fields import all_fields

MAX_DEPTH = 16
_LEAD = re.compile(r"(?P<minus>-(?=[^\W\d]|[\"“„(]|\.[^\W\d]))?(?:(?P<field>[A-Za-z]+):(?=\S))?")
_QUOTED = re.compile(r'(=?)(?:"((?:[^"]|"")*+)"|[“„]([^“”„]*+)[”“])(\*?)')
_TRACEBACK = re.compile(
    r'File "[^"]{1,300}", line \d|Traceback \(most recent call|\bat [\w.$]{1,300}\(\w{1,80}\.\w+:\d'
)
_NOT = re.compile(r"NOT\s+(?=[^\s)])")
_NEGATION = re.compile(r"^(NOT\s+)?-?")
_CHUNK = re.compile(r"\S+")


class TextClause(Struct, frozen=True):
    """A word, a phrase or a filter's value."""

    value: str
    field: str = ""
    quoted: bool = False
    whole: bool = False
    """Written `from:="name"`: the value is all of the field."""
    open_ended: bool = False
    start: int = 0


class NotClause(Struct, frozen=True):
    clause: "Clause"
    start: int = 0


class AndClause(Struct, frozen=True):
    clauses: tuple["Clause", ...]


class OrClause(Struct, frozen=True):
    clauses: tuple["Clause", ...]


Clause = TextClause | NotClause | AndClause | OrClause


def parse(typed: str, *, as_text: bool = False) -> AndClause:
    """Parse a query. OR binds more tightly than a space: `a b OR c` needs `a`.

    With `as_text`, all that follows the leading filters is plain words.
    """
    return _QueryParser(typed, as_text).group("", 0)


def spans_of(typed: str, *, as_text: bool = False) -> list[list[tuple[Clause, int, int]]]:
    """Each outermost clause with its start and end. Those that OR joins share a list."""
    parser = _QueryParser(typed, as_text)
    runs = [
        one.clauses if isinstance(one, OrClause) else [one] for one in parser.group("", 0).clauses
    ]
    spans = iter(parser.spans)
    return [[(clause, *next(spans)) for clause in run] for run in runs]


def is_pasted(typed: str) -> bool:
    """Whether a query is a program's output. A search box drops its line breaks."""
    return "\n" in typed.strip() or bool(_TRACEBACK.search(typed))


def excluded_texts(clause: Clause) -> Iterator[TextClause]:
    """The text clauses that are excluded."""
    if isinstance(clause, NotClause):
        yield from wanted_texts(clause.clause)
    elif not isinstance(clause, TextClause):
        for inner in clause.clauses:
            yield from excluded_texts(inner)


def without_exclusions(typed: str, query: AndClause) -> str:
    """The query with its excluded words as plain words. An excluded filter stays excluded."""
    for one in reversed(query.clauses):
        if isinstance(one, NotClause) and not any(its.field for its in wanted_texts(one.clause)):
            rest = _NEGATION.sub(lambda found: (found[1] or "").lower(), typed[one.start :])
            typed = typed[: one.start] + rest
    return typed


def filter_for(field: str, value: str, *, whole: bool = False) -> str:
    """The text that `parse` reads back as this field and value."""
    if not whole and re.fullmatch(r"[\w.@/-]+", value):
        return f"{field}:{value}"
    escaped = value.replace('"', '""')
    return f'{field}:{"=" * whole}"{escaped}"'


def wanted_texts(clause: Clause) -> Iterator[TextClause]:
    """The text clauses that are not excluded."""
    if isinstance(clause, TextClause):
        yield clause
    elif not isinstance(clause, NotClause):
        for inner in clause.clauses:
            yield from wanted_texts(inner)


class _QueryParser:
    def __init__(self, typed: str, as_text: bool) -> None:
        self._typed = typed
        self._at = 0
        # In several pasted lines, `-v` is a program's option and `type:` a part of its output.
        self._is_pasted = as_text or "\n" in typed.strip()
        self._as_text = as_text
        self._is_at_start = True
        self.spans: list[tuple[int, int]] = []

    def group(self, field: str, depth: int) -> AndClause:
        runs: list[list[Clause]] = []
        joining = False
        while chunk := _CHUNK.search(self._typed, self._at):
            self._at = chunk.start()
            if depth and chunk[0][0] == ")":
                self._at += 1
                break
            is_operator = chunk[0] in ("OR", "AND") and (self._is_at_start or not self._as_text)
            if is_operator and runs and not joining and self._goes_on(chunk.end()):
                self._at, joining = chunk.end(), chunk[0] == "OR"
                continue
            if not joining:
                runs.append([])
            runs[-1].append(self._clause(field, depth))
            if not depth:
                self.spans.append((chunk.start(), self._at))
            joining = False
        return AndClause(tuple(run[0] if len(run) == 1 else OrClause(tuple(run)) for run in runs))

    def _goes_on(self, at: int) -> bool:
        following = _CHUNK.search(self._typed, at)
        return bool(following and following[0][0] != ")")

    def _clause(self, field: str, depth: int) -> Clause:
        start = self._at
        negation = None if self._is_pasted else _NOT.match(self._typed, self._at)
        self._at = negation.end() if negation else self._at
        lead = _LEAD.match(self._typed, self._at)
        assert lead
        named = all_fields().get(lead["field"].lower()) if lead["field"] else None
        if not (named and (named.match or named.facet)) or self._typed[lead.end()] in ":)":
            named = None
        self._is_at_start &= bool(named or field)
        if self._is_pasted and not self._is_at_start:
            return self._word() if self._as_text else self._operand(field, depth)
        if named:
            field, self._at = named.name, lead.end()
        elif lead["minus"]:
            self._at += 1
        operand = self._operand(field, depth)
        return NotClause(operand, start) if lead["minus"] or negation else operand

    def _word(self) -> TextClause:
        chunk = _CHUNK.match(self._typed, self._at)
        assert chunk
        self._at = chunk.end()
        return TextClause(chunk[0], start=chunk.start())

    def _operand(self, field: str, depth: int) -> Clause:
        start = self._at
        if self._typed[start] == "(" and depth < MAX_DEPTH:
            self._at += 1
            return self.group(field, depth + 1)
        if quoted := _QUOTED.match(self._typed, start):
            self._at = quoted.end()
            value = quoted[3] or (quoted[2] or "").replace('""', '"')
            return TextClause(value, field, True, bool(quoted[1]), bool(quoted[4]), start)
        chunk = _CHUNK.match(self._typed, start)
        assert chunk
        word = _until_closed(chunk[0]) if depth else chunk[0]
        self._at += len(word)
        # `*word*` is emphasis, and `char**` a type.
        if word.endswith("*") and word.count("*") == 1:
            return TextClause(word[:-1], field, open_ended=True, start=start)
        return TextClause(word, field, start=start)


def _until_closed(chunk: str) -> str:
    """The chunk up to the bracket that closes the group. Those of `f(x)` belong to the word."""
    depth = 0
    for bracket in re.finditer("[()]", chunk):
        depth += 1 if bracket[0] == "(" else -1
        if depth < 0:
            return chunk[: bracket.start()]
    return chunk
