"""Adds a filter to a typed query, even to one with unclosed brackets or quotes."""

import re

from indexer_service.search.parser import parse

_LIKE_SYNTAX = re.compile(r"(?<![^\s()\"“”*])(?=-[^\s\d-]|[A-Za-z]+:(?!//)\S)")


def narrowed(typed: str, filter: str) -> str:
    if "\n" in typed.strip():
        # Several lines hold no syntax. On one line, any punctuation before it keeps it text.
        typed = _LIKE_SYNTAX.sub(r"\\", typed)
    typed = typed.strip().replace("\n", " ")
    after = f"{typed} {filter}".strip()
    # An open bracket, a stray quote or a last OR would swallow what comes after it.
    is_apart = not filter or parse(after).clauses[:-1] == parse(typed).clauses
    return after if is_apart else f"{filter} " + re.sub(r"^(?=(OR|AND)\s)", r"\\", typed)
