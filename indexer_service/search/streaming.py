"""Every match of a query, a page of documents at a time, while writes go on."""

from array import array
from collections.abc import Callable, Iterator

from indexer_service.analysis.keys import LAST_ORDER
from indexer_service.engines.base import SnapshotOutdated
from indexer_service.engines.query_tree import EVERYTHING, Node, RangeQuery, all_of
from indexer_service.search.disclosure import shown_url
from indexer_service.search.paging import every_row
from indexer_service.search.view import View
from sheaf.document import Document
from sheaf.errors import Unavailable

Pages = Iterator[tuple[View, dict[int, Document]]]
_PAGE = 200


def pages_of(view: View, query: Node, again: Callable[[], tuple[View, Node]]) -> Pages:
    """Every match in pages. A document that is replaced before its turn comes at the end."""
    given = array("q")
    skipped: set[int] = set()
    while True:
        is_whole = True
        for rows in every_row(view, query):
            for start in range(0, len(rows), _PAGE):
                wanted = rows[start : start + _PAGE].tolist()
                found = _still_there(view, wanted)
                is_whole &= len(found) == len(wanted)
                page = {row: one for row, one in found.items() if hash(one.id) not in skipped}
                given.extend([hash(one.id) for one in page.values()])
                yield view, page
        if is_whole:
            return
        newest_row = max(view.find(EVERYTHING, 1, by="row").rows, default=0)
        view, query = again()
        query = all_of(query, RangeQuery("row", newest_row + 1, LAST_ORDER))
        skipped = set(given)


def batches_of(view: View, query: Node) -> Iterator[dict[int, Document]]:
    """Every match in one view, oldest first. Raises if a match is replaced meanwhile."""
    for rows in every_row(view, query):
        for start in range(0, len(rows), _PAGE):
            yield view.documents(rows[start : start + _PAGE].tolist())


def distinct_urls(pages: Pages) -> Iterator[list[str]]:
    given: set[int] = set()
    for view, page in pages:
        urls = (shown_url(view, one) for one in page.values())
        fresh = {key: url for url in urls if (key := hash(url)) not in given}
        given.update(fresh)
        if fresh:
            yield [*fresh.values()]


def _still_there(view: View, rows: list[int]) -> dict[int, Document]:
    try:
        view.refresh()
    except SnapshotOutdated:
        raise Unavailable("The index was replaced during the export: try again.") from None
    return view.remaining(rows)
