"""A search and its results, as the API spells them."""

from typing import Annotated

from msgspec import Meta, Struct

MAX_LIMIT = 1000
MAX_OFFSET = 100_000


class Search(Struct, kw_only=True):
    q: Annotated[str, Meta(max_length=16_384)] = ""
    limit: Annotated[int, Meta(ge=0, le=MAX_LIMIT)] = 10
    offset: Annotated[int, Meta(ge=0, le=MAX_OFFSET)] = 0
    snippets: bool = True


class Hit(Struct, kw_only=True, omit_defaults=True):
    id: str
    url: str
    title: str
    author: str
    date: str | None
    source: str
    snippet: str | None = None


class Results(Struct):
    total: int
    hits: list[Hit]
