"""Threads across volumes and sources, followed through the posts that the viewer may see."""

from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator
from itertools import islice, pairwise

from indexer_service.search import keys, kinship
from indexer_service.search.duplicates import Groups, once_each
from indexer_service.search.keys import bare_id, tag
from indexer_service.search.model import Post, Thread
from indexer_service.search.tree import Between, Rows, Tagged, all_of, any_of
from indexer_service.search.view import View
from sheaf import dates
from sheaf.document import Document

MAX_POSTS = 2000


class Threads:
    def __init__(self, view: View) -> None:
        self._view = view
        self._topics: set[int] = set()
        self._follows: dict[int, int] = {}
        self._neighbours: defaultdict[int, list[int]] = defaultdict(list)

    def around(self, start: dict[int, Document]) -> dict[int, Document]:
        """The posts of the thread by row, copies included; one more than MAX_POSTS if it is cut."""
        posts, fresh = dict(start), start
        asked: set[str] = set()
        while fresh and len(posts) <= MAX_POSTS:
            names = {name for post in fresh.values() for name in _names(post)} - asked
            asked |= names
            self._read_topics(fresh.values())
            room = MAX_POSTS + 1 - len(posts)
            by_subject = tuple(islice(self._chained_to(fresh, posts), room))
            related = any_of([Tagged(tuple(names)), Rows(by_subject)])
            rows = self._view.find(related, MAX_POSTS + 1, by="oldest").rows
            fresh = self._view.documents([row for row in rows if row not in posts][:room])
            posts |= fresh
        return posts

    def of_each(self, rows: list[int]) -> dict[int, set[int]]:
        """The rows of each row's thread. Threads are followed side by side, in shared queries."""
        posts = self.around(self._view.documents(rows))
        if len(posts) > MAX_POSTS and len(rows) > 1:
            return self.of_each(rows[:1])
        threads = Groups()
        holders: dict[str, int] = {}
        for row, post in posts.items():
            for other in [holders.setdefault(name, row) for name in _names(post)]:
                threads.join(row, other)
            threads.join(row, self._follows.get(row, row))
        members: defaultdict[int, set[int]] = defaultdict(set)
        for row in posts:
            members[threads.first(row)].add(row)
        return {row: members[threads.first(row)] for row in posts}

    def thread(self, start: dict[int, Document]) -> Thread:
        posts = self.around(start)
        query = once_each(self._view, Rows(tuple(posts)))
        rows = self._view.find(query, MAX_POSTS, by="oldest").rows
        parents = self._parents(posts, rows)
        ordered = [
            Post(self._view.shown(posts[row]), depth, posts[parent].id if parent else "")
            for row, depth, parent in _reading_order(rows, parents)
        ]
        return Thread(ordered, cut=len(posts) > MAX_POSTS)

    def parent_of(self, post: Document) -> Document | None:
        """The post that it answers, where its own references may not tell."""
        if post.parent:
            return next(iter(self._view.by_id(post.parent).values()), None)
        if not (topic := kinship.topic_of(post)) or not (reach := kinship.reach_of(post)):
            return None
        assert post.date
        since = keys.order_at(dates.timestamp(post.date) - reach)
        earlier = Between("newest", since, keys.orders(post)[0] - 1)
        rows = self._view.find(all_of(Tagged((tag("topic", topic),)), earlier), 1, by="newest").rows
        return next(iter(self._view.documents(rows).values()), None)

    def _chained_to(self, rows: Iterable[int], known: Container[int]) -> Iterator[int]:
        """Nearest first. A chain is followed to its end here, or each link would cost a query."""
        waiting, seen = deque(rows), set[int]()
        while waiting:
            for other in self._neighbours.get(waiting.popleft(), ()):
                if other not in known and other not in seen:
                    seen.add(other)
                    waiting.append(other)
                    yield other

    def _read_topics(self, posts: Iterable[Document]) -> None:
        if not (topics := {*filter(None, map(kinship.topic_of, posts))} - self._topics):
            return
        self._topics |= topics
        on_them = Tagged(tuple(tag("topic", topic) for topic in topics))
        timeline = sorted(self._view.numbers(on_them, "topic", "newest", "row", "reach"))
        for (topic, before, earlier, _), (same, after, later, reach) in pairwise(timeline):
            if (
                reach
                and topic == same
                and keys.seconds_of(after) - keys.seconds_of(before) <= reach
            ):
                self._follows[later] = earlier
                self._neighbours[later].append(earlier)
                self._neighbours[earlier].append(later)

    def _parents(self, posts: dict[int, Document], rows: list[int]) -> dict[int, int]:
        """Among the rows that are shown. One that is left out as a copy stands for its twin."""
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


def _names(post: Document) -> list[str]:
    """A Message-ID leads both to the posts that cite it and to those that bear it."""
    ids = filter(bare_id, [post.message_id, *post.references[:1], *post.references[-3:]])
    both = [tag(name, keys.message_key(id)) for id in ids for name in ("key", "reference")]
    return kinship.names_of(post) + both


def _reading_order(rows: list[int], parents: dict[int, int]) -> list[tuple[int, int, int]]:
    """Each row with its depth and parent. Posts that answer each other start at the oldest."""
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
