"""Threads across volumes and sources, followed through the posts that the viewer may see."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, pairwise
from typing import TypeVar

from indexer_service.analysis import keys, threading
from indexer_service.analysis.keys import bare_id, tag
from indexer_service.engines.query_tree import RangeQuery, RowsQuery, TagQuery, all_of
from indexer_service.search.duplicates import once_each
from indexer_service.search.model import DocumentThread, ThreadPost
from indexer_service.search.view import View
from sheaf import dates
from sheaf.document import Document

T = TypeVar("T")
MAX_POSTS = 2000
"""In one answer that holds the posts' texts. Filters and grouping have no limit."""
_NAMES_AT_ONCE = 10_000
_POSTS_AT_ONCE = 500
_ROUNDS_UNAIDED = 8
_WIDEST_GUESS = 2000

Vertex = int | str
"""A post's row, or a tag that posts share."""


class ThreadBuilder:
    """Builds threads from a graph of posts and tags, read lazily from the index."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._links: defaultdict[Vertex, list[Vertex]] = defaultdict(list)
        self._read: set[int] = set()
        self._topics: set[int] = set()
        self._follows: dict[int, int] = {}

    def around(self, start: dict[int, Document], limit: int | None = None) -> list[int]:
        """The rows of the posts' threads, copies included: at most the nearest `limit`."""
        alike = self._add(start)
        rows, seen = [*start], set[Vertex](start)
        edge: list[Vertex] = [*start]
        for rounds in count():
            reached = self._reach(edge, seen)
            rows += (gained := [one for one in reached if isinstance(one, int)])
            names = [one for one in reached if isinstance(one, str)]
            unread = [row for row in gained if row not in self._read]
            if not (edge := [*names, *unread]) or (limit and len(rows) >= limit):
                break
            alike += self._load([*unread, *self._named(names, limit)])
            if rounds >= _ROUNDS_UNAIDED:
                self._read_ahead(gained, alike)
        return rows[:limit]

    def of_each(self, rows: list[int]) -> dict[int, set[int]]:
        """The rows of each row's thread. Threads are followed side by side, in shared queries."""
        threads: dict[int, set[int]] = {}
        for row in self.around(self._view.documents(rows)):
            if row not in threads:
                members = {row, *(one for one in self._reach([row], {row}) if isinstance(one, int))}
                threads.update(dict.fromkeys(members, members))
        return threads

    def thread(self, start: dict[int, Document]) -> DocumentThread:
        posts = self._view.documents(self.around(start, MAX_POSTS + 1))
        query = once_each(self._view, RowsQuery(tuple(posts)))
        rows = self._view.find(query, MAX_POSTS, by="oldest").rows
        parents = self._parents(posts, rows)
        ordered = [
            ThreadPost(self._view.shown(posts[row]), depth, posts[parent].id if parent else "")
            for row, depth, parent in _reading_order(rows, parents)
        ]
        return DocumentThread(ordered, cut=len(posts) > MAX_POSTS)

    def parent_of(self, post: Document) -> Document | None:
        """The post that a post answers, by its parent's id or else by its subject."""
        if post.parent:
            return next(iter(self._view.by_id(post.parent).values()), None)
        if not (topic := threading.topic_of(post)) or not (reach := threading.reach_of(post)):
            return None
        assert post.date
        since = keys.order_at(dates.timestamp(post.date) - reach)
        earlier = RangeQuery("newest", since, keys.orders(post)[0] - 1)
        rows = self._view.find(
            all_of(TagQuery((tag("topic", topic),)), earlier), 1, by="newest"
        ).rows
        return next(iter(self._view.documents(rows).values()), None)

    def _reach(self, start: list[Vertex], seen: set[Vertex]) -> list[Vertex]:
        """The vertices that the known links lead to, nearest first. They are added to `seen`."""
        queue = [*start]
        for vertex in queue:
            for other in self._links.get(vertex, ()):
                if other not in seen:
                    seen.add(other)
                    queue.append(other)
        return queue[len(start) :]

    def _named(self, names: list[str], limit: int | None) -> Iterator[int]:
        for some in _batches(names, _NAMES_AT_ONCE):
            if limit:
                yield from self._view.find(TagQuery(some), limit, by="oldest").rows
            else:
                yield from (row for (row,) in self._view.numbers(TagQuery(some), "row"))

    def _read_ahead(self, gained: list[int], alike: list[int]) -> None:
        """Read posts that may come next in a chain, where each link would cost a query.

        They share its subject, or were stored near its ends. The more of them the chain gains,
        the more are read. A wrong guess is linked to nothing, and so changes no answer.
        """
        guesses = {*alike[-_POSTS_AT_ONCE:]}
        del alike[-_POSTS_AT_ONCE:]
        width = min(4 * len(gained), _WIDEST_GUESS)
        for end in gained[-2:]:
            guesses.update(range(max(end - width, 0), end + width + 1))
        if guesses := guesses - self._read:
            self._load(row for (row,) in self._view.numbers(RowsQuery(tuple(guesses)), "row"))

    def _load(self, rows: Iterable[int]) -> list[int]:
        unread = [row for row in dict.fromkeys(rows) if row not in self._read]
        batches = map(self._view.documents, _batches(unread, _POSTS_AT_ONCE))
        return [row for posts in batches for row in self._add(posts)]

    def _add(self, posts: dict[int, Document]) -> list[int]:
        """Link the posts to their names and by subject. Give the rows on each new subject."""
        for row, post in posts.items():
            if row not in self._read:
                self._read.add(row)
                for name in _names(post):
                    self._link(row, name)
        if not (topics := {*filter(None, map(threading.topic_of, posts.values()))} - self._topics):
            return []
        self._topics |= topics
        on_them = TagQuery(tuple(tag("topic", topic) for topic in topics))
        timeline = sorted(self._view.numbers(on_them, "topic", "newest", "row", "reach"))
        for (topic, before, earlier, _), (same, after, later, reach) in pairwise(timeline):
            if (
                reach
                and topic == same
                and keys.seconds_of(after) - keys.seconds_of(before) <= reach
            ):
                self._follows[later] = earlier
                self._link(later, earlier)
        return [row for _, _, row, _ in timeline]

    def _link(self, one: Vertex, other: Vertex) -> None:
        self._links[one].append(other)
        self._links[other].append(one)

    def _parents(self, posts: dict[int, Document], rows: list[int]) -> dict[int, int]:
        """Each row's parent among the shown rows. A copy that is left out maps to the shown one."""
        shown = set(rows)
        by_message = {bare_id(posts[row].message_id): row for row in reversed(rows)}
        by_message.pop("", None)
        stand_in = {
            row: row if row in shown else by_message.get(bare_id(post.message_id), 0)
            for row, post in posts.items()
        }
        by_id = {post.id: stand_in[row] for row, post in posts.items()}
        parents = {}
        for row in rows:
            post = posts[row]
            candidates = [
                by_id.get(post.parent),
                *(by_message.get(bare_id(one)) for one in reversed(post.references)),
                stand_in.get(self._follows.get(row, 0)),
                by_id.get(post.thread),
            ]
            parents[row] = next((one for one in candidates if one and one != row), 0)
        return parents


def _batches(items: Sequence[T], size: int) -> Iterator[tuple[T, ...]]:
    return (tuple(items[start : start + size]) for start in range(0, len(items), size))


def _names(post: Document) -> list[str]:
    """A post's thread tags. Those of a Message-ID lead to posts that cite it and that have it."""
    ids = filter(bare_id, {post.message_id, *post.references[:1], *post.references[-3:]})
    both = [tag(name, key) for key in map(keys.message_key, ids) for name in ("key", "reference")]
    return sorted({*threading.names_of(post), *both})


def _reading_order(rows: list[int], parents: dict[int, int]) -> list[tuple[int, int, int]]:
    """Each row with its depth and parent. A cycle of replies starts at its oldest post."""
    replies = defaultdict(list)
    for row in rows:
        replies[parents[row]].append(row)
    ordered: dict[int, tuple[int, int, int]] = {}
    for root in [*replies[0], *rows]:
        stack = [(root, 0, 0)]
        while stack:
            row, depth, _ = place = stack.pop()
            if row not in ordered:
                ordered[row] = place
                stack += [(reply, depth + 1, row) for reply in reversed(replies[row])]
    return list(ordered.values())
