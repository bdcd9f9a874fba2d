"""Documents in the order of browsing: by month, by thread, and by a channel's day."""

import math
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from indexer_service.analysis import keys
from indexer_service.analysis.chats import is_chat, log_place
from indexer_service.engines.query_tree import Node, RangeQuery, TagQuery, all_of
from indexer_service.search.facets import periods_of
from indexer_service.search.threads import ThreadBuilder, ThreadPlace
from indexer_service.search.view import View
from sheaf.document import Document
from sheaf.errors import NotFound
from sheaf.fields import period_of

UNDATED = "undated"
MONTH_PAGE = 1000
"""Documents on one page of a month."""
_AT_ONCE = 200
_LONGEST_DAY = 1000
_NEIGHBOUR_SEARCHES = (10, 100, 1000)


class ListedDocument(Struct):
    """What a list shows of a document."""

    id: str
    title: str
    author: str
    date: str | None
    period: str
    hidden: bool
    depth: int = 0


class ListedGroup(Struct):
    """The part of a thread or of a channel's day that a month holds, or any other document."""

    shape: str
    """`thread`, `day` or `single`."""
    title: str
    documents: list[ListedDocument]
    total: int = 0
    """A thread's posts in all months."""


class MonthPlace(Struct):
    """The page of a source's month that lists a document."""

    source: str
    month: str
    page: int
    id: str


class ThreadNeighbours(Struct):
    month: MonthPlace
    earlier: ListedDocument | None
    later: ListedDocument | None


class LogExtract(Struct):
    """Consecutive conversations of one channel, and those on either side."""

    conversations: list[Document]
    earlier: ListedDocument | None
    later: ListedDocument | None


def in_source(name: str) -> Node:
    return TagQuery((keys.tag("source", name),))


def month_counts(view: View, query: Node) -> dict[str, int]:
    """Matches by month, oldest first. A year has those of no known month, and `undated` ends."""
    counts = {bucket.value: bucket.count for bucket in periods_of(view, query, "month")}
    undated = view.count(all_of(query, _in_month(UNDATED)))
    return counts | {UNDATED: undated} if undated else counts


def month_pages(count: int, size: int = MONTH_PAGE) -> range:
    return range(1, math.ceil(count / size) + 1)


def month_documents(
    view: View, query: Node, month: str, page: int, size: int
) -> Iterator[dict[int, Document]]:
    """One page of the matches in one of `month_counts`, oldest first, in batches."""
    rows = view.find(all_of(query, _in_month(month)), size, (page - 1) * size, by="oldest").rows
    for start in range(0, len(rows), _AT_ONCE):
        yield view.documents(rows[start : start + _AT_ONCE])


def month_listing(view: View, source: str, month: str, page: int) -> list[ListedGroup]:
    """A page of a source's month. Threads and days come in the order of their first document."""
    threads = ThreadBuilder(view)
    groups: dict[object, ListedGroup] = {}
    positions: dict[str, int] = {}
    for batch in month_documents(view, in_source(source), month, page, MONTH_PAGE):
        places = threads.places({row: one for row, one in batch.items() if one.is_post})
        for row, document in batch.items():
            listed = _listed(view, document)
            key: object = row
            group = ListedGroup("single", listed.title, [])
            if place := places.get(row):
                key, group.shape, group.total = place.root.id, "thread", len(place.thread)
                listed.depth, positions[listed.id] = place.message.depth, place.position
            elif is_chat(document):
                shown = log_place(replace(document, title=listed.title))
                key, group.shape = (log_place(document).day_tag,), "day"
                group.title = f"{shown.channel} {shown.day}"
            groups.setdefault(key, group).documents.append(listed)
    for group in groups.values():
        if group.shape == "thread":
            group.documents.sort(key=lambda one: positions[one.id])
            group.title = group.documents[0].title
            top = min(one.depth for one in group.documents)
            for one in group.documents:
                one.depth -= top
    return [*groups.values()]


def month_place(view: View, document: Document) -> MonthPlace:
    month = period_of(document)[:7] or UNDATED
    listed = all_of(in_source(document.source), _in_month(month))
    is_long = view.remembered(_fills_a_page, listed, view.refused)
    before = view.count(all_of(listed, _before(document))) if is_long else 0
    return MonthPlace(document.source, month, before // MONTH_PAGE + 1, document.id)


def _fills_a_page(view: View, listed: Node, refused: object) -> bool:
    """`refused` is only part of the key under which the answer is remembered."""
    return view.count(listed) > MONTH_PAGE


def thread_neighbours(view: View, id: str, threads: ThreadBuilder) -> ThreadNeighbours:
    """Where a post's thread starts in the post's source, and the threads that start around it."""
    found = _by_id(view, id)
    [(row, asked)] = found.items()
    source = in_source(asked.source)

    def start_of(place: ThreadPlace) -> int:
        copies = (copy for message in place.thread for copy in message.copies)
        return min((one.order, one.row) for one in copies if one.source == asked.source)[1]

    def nearest(side: Node, by: str) -> ListedDocument | None:
        for limit in _NEIGHBOUR_SEARCHES:
            posts = view.documents(view.find(all_of(source, side), limit, by=by).rows)
            for row, place in threads.places(posts).items():
                if start_of(place) == row:
                    return _listed(view, posts[row])
            if len(posts) < limit:
                break
        return None

    [first] = view.documents([start_of(threads.places(found)[row])]).values()
    return ThreadNeighbours(
        month_place(view, first),
        nearest(_before(first), "newest"),
        nearest(_after(first), "oldest"),
    )


def log_extract(view: View, id: str, size: int) -> LogExtract:
    """Of the day of a conversation, the run of `size` conversations that holds it."""
    [(row, asked)] = _by_id(view, id).items()
    if not is_chat(asked):
        raise NotFound("That document is no conversation, so it has no day's log.")
    place = log_place(asked)
    found = view.tagged(place.day_tag, limit=_LONGEST_DAY) | {row: asked}
    # Without dates, only the time in the title tells the order.
    day = sorted(found.values(), key=lambda one: one.date or one.title)
    start = day.index(asked) // size * size
    shown, channel = day[start : start + size], TagQuery((place.channel_tag,))

    def nearest(same_day: list[Document], side: Node, by: str) -> ListedDocument | None:
        if not same_day and asked.date:
            same_day = [*view.documents(view.find(all_of(channel, side), 1, by=by).rows).values()]
        return _listed(view, same_day[0]) if same_day else None

    return LogExtract(
        [*map(view.shown, shown)],
        nearest(day[:start][-1:], _before(shown[0]), "newest"),
        nearest(day[start + size :], _after(shown[-1]), "oldest"),
    )


def _by_id(view: View, id: str) -> dict[int, Document]:
    if not (found := view.by_id(id)):
        raise NotFound("There is no such document, or it is not public.")
    return found


def _listed(view: View, document: Document) -> ListedDocument:
    shown = view.shown(replace(document, text="", keywords=[], references=[], extra={}))
    return ListedDocument(
        shown.id, shown.title, shown.author, shown.date, period_of(document), shown.hidden
    )


def _in_month(month: str) -> Node:
    if month == UNDATED:
        return RangeQuery("newest", 0, keys.FIRST_DATED - 1)
    number = int(month.replace("-", "").ljust(6, "0"))
    return RangeQuery("month", number, number)


def _before(document: Document) -> Node:
    return RangeQuery("oldest", keys.orders(document)[1] + 1, keys.LAST_ORDER)


def _after(document: Document) -> Node:
    return RangeQuery("oldest", 0, max(keys.orders(document)[1] - 1, 0))
