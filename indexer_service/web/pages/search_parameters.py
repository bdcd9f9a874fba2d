"""The parameters in a results page's URL, and the links to related searches."""

from functools import cached_property
from typing import Annotated, Any
from urllib.parse import urlencode

from msgspec import Meta, Struct, to_builtins
from msgspec.structs import replace

from indexer_service.search.compiler import checked_query
from indexer_service.search.model import (
    MAX_LIMIT,
    MAX_OFFSET,
    Match,
    SearchRequest,
    SearchResults,
    Sort,
)
from indexer_service.search.narrowing import FilteredQuery, WrittenFilter, narrowed

PAGE = 20
_PERIOD = "date:"


class SearchParameters(Struct, kw_only=True, omit_defaults=True, dict=True):
    q: str = ""
    sort: Sort = "relevance"
    match: Match = "auto"
    group: bool = False
    offset: Annotated[int, Meta(ge=0, le=MAX_OFFSET)] = 0
    cursor: Annotated[str, Meta(max_length=200)] = ""
    passed: Annotated[int, Meta(ge=0, le=2**32)] = 0
    """How many hits come before the cursor. It only numbers the page."""

    def search(self) -> SearchRequest:
        return SearchRequest(
            q=checked_query(self.q),
            sort=self.sort,
            match=self.match,
            group=self.group,
            offset=self.offset,
            cursor=self.cursor,
            limit=PAGE,
            facets=True,
            histogram=True,
        )

    def settings(self) -> dict[str, str]:
        """The parameters that a new query in the search box keeps."""
        kept = to_builtins(SearchParameters(sort=self.sort, match=self.match, group=self.group))
        return {name: str(value).lower() for name, value in kept.items()}

    def link(self, **changes: Any) -> str:
        """The link to this search with some parameters changed, from its first page."""
        changed = replace(self, **{"offset": 0, "cursor": "", "passed": 0, **changes})
        values = {"q": "", **to_builtins(changed)}
        return "/?" + urlencode({k: "true" if v is True else v for k, v in values.items()})

    @cached_property
    def query(self) -> FilteredQuery:
        return FilteredQuery(self.q, self.match)

    def alternatives(self) -> dict[str, "SearchParameters"]:
        """Looser searches to offer when nothing matches, by their wording."""
        found = {}
        if (filters := self.query.filters) and (words := self.query.without(filters)):
            found["without the filter" + "s" * (len(filters) > 1)] = replace(self, q=words)
        if self.match == "all":
            found["with some of these words"] = replace(self, match="any")
        return found

    def chosen(self, filter: str) -> list[WrittenFilter]:
        """Each place where the query has that filter."""
        return [one for one in self.query.filters if one.text == filter]

    def removing(self, filters: list[WrittenFilter]) -> str:
        return self.link(q=self.query.without(filters))

    def toggling(self, filter: str) -> str:
        return self.removing(chosen) if (chosen := self.chosen(filter)) else self.adding(filter)

    @property
    def periods(self) -> list[WrittenFilter]:
        return [one for one in self.query.filters if one.text.lower().startswith(_PERIOD)]

    def adding(self, filter: str) -> str:
        """The link to this search with one more filter. A period replaces any earlier one."""
        replaced = self.periods if filter.startswith(_PERIOD) else []
        return self.link(q=narrowed(self.query.without(replaced), filter))

    @property
    def earlier_hits(self) -> int | None:
        """How many hits the pages before this one have. A bare cursor does not tell."""
        return None if self.cursor and not self.passed else self.passed + self.offset

    def previous(self) -> str:
        if self.offset:
            return self._moved_to(max(0, self.offset - PAGE))
        if 0 <= self.passed - PAGE <= self._deepest_offset:
            return self.link(offset=self.passed - PAGE)
        return ""

    def next(self, results: SearchResults) -> str:
        """Pages go by offset, which can go back too. Past its limit, it restarts at a cursor."""
        if not results.next:
            return ""
        if self.offset + PAGE <= self._deepest_offset:
            return self._moved_to(self.offset + PAGE)
        passed = 0 if self.earlier_hits is None else self.earlier_hits + PAGE
        return self.link(cursor=results.next, passed=passed)

    @property
    def _deepest_offset(self) -> int:
        return MAX_LIMIT if self.group else MAX_OFFSET

    def _moved_to(self, offset: int) -> str:
        return self.link(offset=offset, cursor=self.cursor, passed=self.passed)
