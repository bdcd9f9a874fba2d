"""Finds the copies of a message or record in several sources, among what the viewer may see."""

from collections.abc import Iterator

from indexer_service.analysis import keys
from indexer_service.analysis.copies import by_row, spare_rows
from indexer_service.analysis.keys import bare_id, tag
from indexer_service.analysis.threading import copy_keys
from indexer_service.engines import query_tree
from indexer_service.engines.query_tree import AllOf, Node, RowsQuery, TagQuery, all_of, without
from indexer_service.search.disclosure import shown_url
from indexer_service.search.model import DuplicateCopy
from indexer_service.search.view import View
from sheaf.document import Document

_MOST_COPIES = 50
_SPARE = TagQuery((keys.SPARE,))


def once_each(view: View, query: Node) -> Node:
    """The query without matches that duplicate another match.

    Which copies give way was settled when they were indexed. It is settled again here only for
    copies that differ in something that the query or the viewer's filter names.
    """
    if not view.has_duplicates or (_has_one_source(query) and not view.holds(keys.WITHIN_A_SOURCE)):
        return query
    telling = {*_telling_tags(view, (query, *view.refused))}
    if view.holds(keys.UNCOMPARED):
        telling.add(keys.UNCOMPARED)
    if not telling:
        return without(query, _SPARE)
    unsettled = TagQuery(tuple(telling))
    spare = spare_rows(by_row(view.numbers(all_of(unsettled, query), *keys.COPY_COLUMNS)))
    return without(query, without(_SPARE, unsettled), *[RowsQuery(tuple(spare))] * bool(spare))


def copies_of(view: View, document: Document) -> list[DuplicateCopy]:
    if not view.has_duplicates or not (its_keys := copy_keys(document)):
        return []
    shared = view.might_hold([tag("key", key) for key in its_keys], ["tag"], 2)
    others = view.tagged(*shared, limit=_MOST_COPIES).values() if shared else []
    record_keys = {key for key in its_keys if key % 2 == 0}
    return [
        DuplicateCopy(other.id, other.source, shown_url(view, other))
        for other in others
        if other.id != document.id
        and (other.source != document.source or record_keys.intersection(copy_keys(other)))
        and len({bare_id(other.message_id), bare_id(document.message_id)} - {""}) < 2
    ]


def _has_one_source(query: Node) -> bool:
    if isinstance(query, AllOf):
        return any(map(_has_one_source, query.required))
    tags = query.tags if isinstance(query, TagQuery) else ()
    return len(tags) == 1 and tags[0].startswith("source:")


def _telling_tags(view: View, nodes: tuple[Node, ...]) -> Iterator[str]:
    """The tags of the copies that these queries might tell apart."""
    for node in nodes:
        if isinstance(node, AllOf):
            yield from _telling_tags(view, node.required + node.excluded)
        elif isinstance(node, query_tree.AnyOf):
            yield from _telling_tags(view, node.options)
        elif isinstance(node, RowsQuery | query_tree.TagPrefixQuery):
            yield keys.DUPLICATE
        else:
            yield from view.remembered(_held_differences, node)


def _held_differences(view: View, node: Node) -> list[str]:
    match node:
        case query_tree.TermQuery(places):
            tags = [*map(keys.unshared_tag, {term for _, term, _ in places})]
        case query_tree.PhraseQuery(_, fields):
            tags = [keys.unequal_tag(name) for name, _ in fields]
        case query_tree.RangeQuery(number):
            tags = [keys.unequal_tag(number) if number in keys.COMPARED_NUMBERS else keys.DUPLICATE]
        case _:
            assert isinstance(node, TagQuery)
            tags = [*map(keys.unshared_tag, node.tags)]
    return view.might_hold(tags, ["tag"])
