"""Who sees what: the one filter on every query."""

from collections.abc import Iterable
from dataclasses import dataclass

from indexer_service.events import Source
from sheaf.document import PUBLIC


@dataclass(frozen=True)
class Viewer:
    groups: frozenset[str] = frozenset({PUBLIC})
    is_owner: bool = False
    is_known: bool = False
    """Has shown a token, and so may see mail addresses."""


OWNER = Viewer(is_owner=True, is_known=True)
ANONYMOUS = Viewer()


@dataclass(frozen=True)
class Restriction:
    """Admits published documents for one of the groups, unless their source is closed."""

    groups: frozenset[str]
    closed_sources: frozenset[str]


def restriction_for(viewer: Viewer, sources: Iterable[Source]) -> Restriction | None:
    if viewer.is_owner:
        return None
    closed = (one.name for one in sources if one.hidden or viewer.groups.isdisjoint(one.groups))
    return Restriction(viewer.groups, frozenset(closed))
