"""A query as engines receive it: terms, tags and numbers, with nothing left to interpret."""

from collections.abc import Iterable

from msgspec import Struct

Fields = tuple[tuple[str, float], ...]
"""Text fields, of which any may match, with their weights."""
RARITY_POWER = 1.35
"""BM25's inverse document frequency is raised to this, since mail is full of small talk."""


class Term(Struct, frozen=True):
    """Scored as one word, equally rare in each field and form."""

    forms: tuple[tuple[str, float], ...]
    fields: Fields


class Phrase(Struct, frozen=True):
    terms: tuple[str, ...]
    fields: Fields
    open_ended: bool = False
    """The last term is a prefix. Only then may it be the only one."""


class Tagged(Struct, frozen=True):
    """Has any of the tags. Like the other filters below, it adds nothing to a score."""

    tags: tuple[str, ...]


class TagPrefix(Struct, frozen=True):
    prefix: str


class Between(Struct, frozen=True):
    """Both ends are included."""

    number: str
    low: int
    high: int


class Rows(Struct, frozen=True):
    rows: tuple[int, ...]


class All(Struct, frozen=True):
    required: tuple["Node", ...]
    """Never empty."""
    excluded: tuple["Node", ...] = ()
    preferred: tuple["Node", ...] = ()
    """These only add to the score."""


class AnyOf(Struct, frozen=True):
    options: tuple["Node", ...]


Node = Term | Phrase | Tagged | TagPrefix | Between | Rows | All | AnyOf

EVERYTHING = Tagged(("document",))
NOTHING = Tagged(())


def all_of(*nodes: Node) -> Node:
    return All(nodes) if len(nodes) > 1 else nodes[0] if nodes else EVERYTHING


def any_of(options: Iterable[Node]) -> Node:
    nodes = tuple(options)
    return AnyOf(nodes) if len(nodes) > 1 else nodes[0] if nodes else NOTHING


def without(node: Node, *excluded: Node) -> Node:
    if not excluded:
        return node
    if isinstance(node, All):
        return All(node.required, node.excluded + excluded, node.preferred)
    return All((node,), excluded)
