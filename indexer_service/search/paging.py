"""One page of matches, and the cursor of the next."""

import re
from array import array
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from msgspec import Struct

from indexer_service.analysis.keys import LAST_ORDER
from indexer_service.engines.base import RankedRows
from indexer_service.engines.query_tree import Node, RangeQuery, RowsQuery, all_of
from indexer_service.search.model import MAX_LIMIT, SearchRequest
from indexer_service.search.threads import ThreadBuilder
from indexer_service.search.view import View
from sheaf.errors import BadInput

Finder = Callable[[int, int], RankedRows]
"""Gives so many matches from an offset, in order."""

_CURSOR = re.compile(r"([a-z]+)-([0-9]{1,19})-([0-9]{1,10})")
_STREAMED_AT_ONCE = 20_000
_MOST_PASSES = 25
_LOOKAHEAD = 1000
_DEEPEST_GROUPED = 100_000
"""A visitor's limit on grouped paging, which holds every earlier match in memory."""


class PageCursor(Struct, frozen=True):
    """A place in the results: `passed` matches after the first whose order is at most `bound`."""

    bound: int = LAST_ORDER
    passed: int = 0


class MatchPage(Struct):
    total: int
    scores: dict[int, float]
    """By row, in order."""
    next: PageCursor | None
    in_thread: dict[int, int] = {}


def page_of(
    view: View, query: Node, search: SearchRequest, by: str | None, find: Finder | None = None
) -> tuple[MatchPage, str | None]:
    name = (by or "score") + "threads" * search.group
    cursor = _read(search.cursor, name) if search.cursor else PageCursor()
    find = find or partial(view.find, _bounded(query, by, cursor), by=by)
    if search.group:
        page = _grouped(view, query, find, search, by, cursor.passed)
    else:
        found, following = _from(find, search.limit, by, cursor, search.offset)
        scores = [0.0] * len(found.rows) if by else found.values
        total = view.count(query) if by and cursor.bound < LAST_ORDER else found.total
        page = MatchPage(total, dict(zip(found.rows, scores, strict=True)), following)
    return page, f"{name}-{page.next.bound}-{page.next.passed}" if page.next else None


def every_row(view: View, query: Node) -> Iterator["array[int]"]:
    """The rows of all matches, oldest first, in few batches: each runs the whole query."""
    cursor: PageCursor | None = PageCursor()
    size = _STREAMED_AT_ONCE
    while cursor:
        find = partial(view.find, _bounded(query, "oldest", cursor), by="oldest")
        found, cursor = _from(find, size, "oldest", cursor, 0)
        size, rows = max(size, found.total // _MOST_PASSES), array("q", found.rows)
        del found  # A slow reader would keep it alive.
        yield rows


def _read(text: str, name: str) -> PageCursor:
    match = _CURSOR.fullmatch(text)
    if not match or match[1] != name or int(match[2]) > LAST_ORDER:
        raise BadInput("The cursor is not one that this search gave: start from the first page.")
    return PageCursor(int(match[2]), int(match[3]))


def _bounded(query: Node, by: str | None, cursor: PageCursor) -> Node:
    """By date a cursor is a time, so that writes shift no page."""
    if by and cursor.bound < LAST_ORDER:
        return all_of(query, RangeQuery(by, 0, cursor.bound))
    return query


def _from(
    find: Finder, limit: int, by: str | None, cursor: PageCursor, skip: int
) -> tuple[RankedRows, PageCursor | None]:
    """The matches after a cursor, and the cursor after those."""
    start = cursor.passed + skip
    found = find(limit, start)
    end = start + len(found.rows)
    following = PageCursor(cursor.bound, end) if found.rows and end < found.total else None
    if by and following and found.values[0] != (last := found.values[-1]):
        following = PageCursor(last, found.values.count(last))
    return found, following


def _grouped(
    view: View, query: Node, find: Finder, search: SearchRequest, by: str | None, passed: int
) -> MatchPage:
    """A page with the first match of each thread, leaving out threads of earlier pages."""
    if search.offset > MAX_LIMIT:
        raise BadInput(f"Grouped by thread, the offset is at most {MAX_LIMIT}: use the cursor.")
    if passed > _DEEPEST_GROUPED and not view.viewer.is_known:
        raise BadInput(f"Without a token, grouping ends after {_DEEPEST_GROUPED:,} matches.")
    threads, wanted = ThreadBuilder(view), search.offset + search.limit
    found = find(passed + wanted * 10, 0)
    earlier = set(found.rows[:passed])
    known: dict[int, set[int]] = {}
    settled: set[int] = set()
    firsts: list[tuple[int, float]] = []
    following = None
    while search.limit and passed < found.total and not following:
        if passed == len(found.rows):
            found = find(passed * 4, 0)
        if (row := found.rows[passed]) not in known:
            ahead = (one for one in found.rows[passed : passed + _LOOKAHEAD] if one not in known)
            known |= threads.of_each(list(islice(ahead, min(wanted - len(firsts) + 2, 50))))
        if row not in settled:
            settled |= known[row]
            if earlier.isdisjoint(known[row]) and len(firsts) == wanted:
                following = PageCursor(passed=passed)
            elif earlier.isdisjoint(known[row]):
                firsts.append((row, 0 if by else found.values[passed]))
        passed += 1
    scores = dict(firsts[search.offset :])
    posts = RowsQuery(tuple(post for row in scores for post in known[row]))
    matching = {row for (row,) in view.numbers(all_of(posts, query), "row")}
    return MatchPage(
        found.total, scores, following, {row: len(known[row] & matching) for row in scores}
    )
