"""Who sees what: the one filter on every query."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from indexer_service.analysis.keys import RESTRICTED, tag
from indexer_service.engines.query_tree import Node, TagQuery, without
from indexer_service.events import SourceRecord
from sheaf.document import PUBLIC, Document


@dataclass(frozen=True)
class Viewer:
    """Who is searching: their groups, and the kind of token that they have shown."""

    groups: frozenset[str] = frozenset({PUBLIC})
    is_owner: bool = False
    is_known: bool = False
    """Has shown a token, and so may see mail addresses."""
    is_relayed: bool = False
    """Asks through another indexer, which needs the scores to merge hits, and then drops them."""


OWNER = Viewer(is_owner=True, is_known=True)
ANONYMOUS = Viewer()


@dataclass(frozen=True)
class VisibilityFilter:
    """Admits published documents for one of the groups, unless their source is closed."""

    groups: frozenset[str]
    closed_sources: frozenset[str]

    def admits(self, document: Document) -> bool:
        return (
            document.published
            and not document.hidden
            and document.source not in self.closed_sources
            and not self.groups.isdisjoint([*document.audience] or [PUBLIC])
        )

    @cached_property
    def refused(self) -> tuple[Node, ...]:
        """The filter as queries to exclude, which cost nothing where all is public."""
        entitled = TagQuery(tuple(tag("audience", group) for group in self.groups))
        closed = TagQuery(tuple(tag("source", name) for name in self.closed_sources))
        others = without(TagQuery((RESTRICTED,)), entitled)
        return (others, closed) if closed.tags else (others,)


def restriction_for(viewer: Viewer, sources: Iterable[SourceRecord]) -> VisibilityFilter | None:
    """A viewer's filter, or None for the owner. Of a source's records, the strictest holds."""
    if viewer.is_owner:
        return None
    closed = (one.name for one in sources if one.hidden or viewer.groups.isdisjoint(one.groups))
    return VisibilityFilter(viewer.groups, frozenset(closed))
