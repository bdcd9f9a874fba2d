"""Hints at filters that cannot mean what was typed: each is a cause, a colon and the right form.

They come beside the results and refuse nothing, since the words may be pasted text, and another
index may have the source.
"""

import difflib
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

from indexer_service.analysis.keys import value_tag
from indexer_service.analysis.masking import masked
from indexer_service.analysis.tokens import label
from indexer_service.engines.query_tree import EVERYTHING, TagPrefixQuery, TagQuery, without
from indexer_service.search.compiler import QueryCompiler
from indexer_service.search.parser import (
    TextClause,
    excluded_texts,
    filter_for,
    is_pasted,
    wanted_texts,
)
from indexer_service.search.view import View
from sheaf import dates
from sheaf.errors import BadInput
from sheaf.fields import all_fields

_MOST = 3
_EXAMPLES = 5
_MOST_KINDS = 20
_MOST_SOURCES = 60_000
_DATED = ("after", "before", "date")


def hints_for(view: View, compiler: QueryCompiler, total: int) -> list[str]:
    if ":" not in compiler.typed:
        return []
    required = [one for one in compiler.clause.clauses if isinstance(one, TextClause)]
    every = [*wanted_texts(compiler.clause), *excluded_texts(compiler.clause)]
    # With a hit, every required filter is known to match.
    named = [one for one in every if one.field in ("source", "kind")]
    named = [one for one in named if not (total and one in required)]
    hints = [
        *compiler.unread,
        *_spaced(compiler, required),
        *_reversed(every, required),
        *_unknown(view, named[:_EXAMPLES]),
    ]
    return [*dict.fromkeys(hints)][:_MOST]


def _spaced(compiler: QueryCompiler, texts: list[TextClause]) -> Iterator[str]:
    """Hints for `after: 2004`, which is two words. In a sentence, only a date is taken so."""
    if is_pasted(compiler.typed):
        return
    for text, value in pairwise(texts):
        name = text.value[:-1].lower()
        field = all_fields().get(name) if text.value.endswith(":") else None
        if not (field and field.match) or text.field or text.quoted or value.field:
            continue
        is_date = _start(value.value.partition("..")[0]) is not None
        if is_date if field.name in _DATED else not compiler.question:
            written = filter_for(name, masked(value.value[:60]))
            yield f"With a space after it, '{name}:' is searched for as a word: write {written}."


def _reversed(every: list[TextClause], required: list[TextClause]) -> Iterator[str]:
    for text in (one for one in every if one.field == "date"):
        first, _, last = text.value.partition("..")
        with suppress(BadInput):
            if dates.period(first)[0] >= dates.period(last)[1]:
                yield f"The range {text.value} ends before it starts: write date:{last}..{first}."
    given = {one.field: one.value for one in required}
    after, before = given.get("after", ""), given.get("before", "")
    start, end = _start(after), _start(before)
    if start is not None and end is not None and start >= end:
        right = f"date:{after}" if start == end else f"after:{before} before:{after}"
        yield f"No date is both from {after} on and before {before}: write {right}."


def _start(value: str) -> int | None:
    with suppress(BadInput):
        return dates.period(value)[0]
    return None


def _unknown(view: View, texts: list[TextClause]) -> Iterator[str]:
    """Hints for sources and kinds without a document. To a visitor, a private one has none."""
    for text in texts:
        typed = filter_for(text.field, text.value[:200]) + "*" * text.open_ended
        if view.count(QueryCompiler(view, typed).node):
            continue
        value = masked(text.value[:60]) + "*" * text.open_ended
        if text.field == "source":
            cause = f"No document is from a source named {value!r}"
            names = [name for name, _ in view.term_counts(EVERYTHING, "source", _MOST_SOURCES)]
        else:
            cause, names = f"No document is of the kind {value!r}", _kinds(view)
        filters = {label(name): filter_for(text.field, name) for name in sorted(names)}
        close = difflib.get_close_matches(label(value), filters, 1)
        close = close or [name for name in filters if label(value) in name]
        if close:
            yield f"{cause}: did you mean {filters[close[0]]}?"
        elif filters:
            yield f"{cause}: write one such as {' or '.join([*filters.values()][:_EXAMPLES])}."
        else:
            yield f"{cause}: leave the filter out."


def _kinds(view: View) -> list[str]:
    """The kinds that the viewer may see, by asking each time for a document of another."""
    kinds: list[str] = []
    while len(kinds) < _MOST_KINDS:
        seen = TagQuery(tuple(value_tag("kind", label(kind)) for kind in kinds))
        others = without(TagPrefixQuery(value_tag("kind", "")), seen)
        if not (found := view.documents(view.find(others, 1, by="row").rows)):
            break
        kinds += [masked(document.kind) for document in found.values()]
    return [*filter(None, kinds)]
