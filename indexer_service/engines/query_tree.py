"""A query as engines receive it: terms, tags and numbers, with nothing left to interpret."""

from collections.abc import Iterable

from msgspec import Struct

Fields = tuple[tuple[str, float], ...]
"""Text fields, of which any may match, with their weights."""
RARITY_POWER = 1.35
"""BM25's inverse document frequency is raised to this, since mail is full of small talk."""


class TermQuery(Struct, frozen=True, cache_hash=True):
    """Matches one word in any of its forms and fields, all scored with the same rarity."""

    places: tuple[tuple[str, str, float], ...]
    """Each a field, a term and their weight."""


class PhraseQuery(Struct, frozen=True):
    terms: tuple[str, ...]
    fields: Fields
    open_ended: bool = False
    """The last term is a prefix. Only then may it be the only one."""
    slop: int = 0
    """How many other terms may lie between. Engines count it differently, so it only ranks."""


class TagQuery(Struct, frozen=True):
    """Matches entries with any of the tags. Like the filters below, it has no rarity."""

    tags: tuple[str, ...]
    score: float = 0


class TagPrefixQuery(Struct, frozen=True):
    prefix: str


class RangeQuery(Struct, frozen=True):
    """Matches entries whose number lies from `low` to `high`, both included."""

    number: str
    low: int
    high: int


class RowsQuery(Struct, frozen=True):
    rows: tuple[int, ...]


class AllOf(Struct, frozen=True):
    required: tuple["Node", ...]
    """Never empty."""
    excluded: tuple["Node", ...] = ()
    preferred: tuple["Node", ...] = ()
    """These only add to the score."""


class AnyOf(Struct, frozen=True):
    options: tuple["Node", ...]


Node = TermQuery | PhraseQuery | TagQuery | TagPrefixQuery | RangeQuery | RowsQuery | AllOf | AnyOf

EVERYTHING = TagQuery(("document",))
NOTHING = TagQuery(())


def word_frequency(places: Iterable[tuple[str, str, float, int]]) -> int:
    """How many entries have a word, from the count at each of its places: its commonest field's."""
    counts: dict[str, int] = {}
    for field, _, _, count in places:
        counts[field] = counts.get(field, 0) + count
    return max(counts.values(), default=0)


def all_of(*nodes: Node) -> Node:
    return AllOf(nodes) if len(nodes) > 1 else nodes[0] if nodes else EVERYTHING


def any_of(options: Iterable[Node]) -> Node:
    nodes = tuple(options)
    return AnyOf(nodes) if len(nodes) > 1 else nodes[0] if nodes else NOTHING


def without(node: Node, *excluded: Node) -> Node:
    if not excluded:
        return node
    if isinstance(node, AllOf):
        return AllOf(node.required, node.excluded + excluded, node.preferred)
    return AllOf((node,), excluded)
