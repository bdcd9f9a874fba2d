"""The parameters in a results page's URL, and the links to related searches."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from msgspec import Meta, Struct, to_builtins
from msgspec.structs import replace

from indexer_service.search.model import MAX_OFFSET, MAX_QUERY, SearchRequest, SearchResults, Sort
from indexer_service.search.narrowing import narrowed

PAGE = 20
_PERIOD = re.compile(r"(?<!\S)date:[\d-]+(?!\S) ?")


class SearchParameters(Struct, kw_only=True, omit_defaults=True):
    q: Annotated[str, Meta(max_length=MAX_QUERY)] = ""
    sort: Sort = "relevance"
    match: Literal["all", "any"] = "all"
    group: bool = False
    offset: Annotated[int, Meta(ge=0, le=MAX_OFFSET)] = 0
    cursor: Annotated[str, Meta(max_length=200)] = ""

    def search(self, *, counting: bool) -> SearchRequest:
        return SearchRequest(
            q=self.q,
            sort=self.sort,
            match=self.match,
            group=self.group,
            offset=self.offset,
            cursor=self.cursor,
            limit=PAGE,
            facets=counting,
            histogram=counting,
        )

    def settings(self) -> dict[str, str]:
        """The parameters that a new query in the search box keeps."""
        kept = to_builtins(SearchParameters(sort=self.sort, group=self.group))
        return {name: str(value).lower() for name, value in kept.items()}

    def link(self, **changes: Any) -> str:
        """The link to this search with some parameters changed, from its first page."""
        changed = replace(self, **{"offset": 0, "cursor": "", **changes})
        values = {"q": "", **to_builtins(changed)}
        return "/?" + urlencode({k: "true" if v is True else v for k, v in values.items()})

    def alternatives(self) -> dict[str, "SearchParameters"]:
        """Looser searches to offer when nothing matches, by their wording."""
        found = {}
        if " -" in self.q:
            # A search box drops the line breaks that tell a pasted `-v` from an exclusion.
            found["with all of this as plain text"] = replace(self, q=self.q.replace(" -", "\n-"))
        if self.match == "all" and len(self.q.split()) > 1:
            found["with some of these words"] = replace(self, match="any")
        return found

    def has(self, filter: str) -> bool:
        return f" {filter} " in f" {self.q} "

    def toggling(self, filter: str) -> str:
        if self.has(filter):
            return self.link(q=f" {self.q} ".replace(f" {filter} ", " ").strip())
        return self.link(q=narrowed(self.q, filter))

    @property
    def has_period(self) -> bool:
        return bool(_PERIOD.search(self.q))

    def during(self, filter: str) -> str:
        """The link to this search with a `date:` filter in place of any earlier one."""
        return self.link(q=narrowed(_PERIOD.sub("", self.q), filter))

    def previous(self) -> str:
        return self.link(offset=max(0, self.offset - PAGE)) if self.offset else ""

    def next(self, results: SearchResults) -> str:
        if not results.next:
            return ""
        if self.group or self.cursor or self.offset + PAGE > MAX_OFFSET:
            return self.link(cursor=results.next)
        return self.link(offset=self.offset + PAGE)
