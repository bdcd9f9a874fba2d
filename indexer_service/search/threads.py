"""Threads across volumes and sources, followed through the posts that the viewer may see."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, pairwise

from msgspec import Struct
from msgspec.structs import replace

from indexer_service.analysis import keys, threading
from indexer_service.analysis.keys import tag
from indexer_service.analysis.thread_tree import ThreadMessage, threads_of
from indexer_service.analysis.threading import PostLinks
from indexer_service.engines.query_tree import RowsQuery, TagQuery
from indexer_service.search.model import DocumentThread, ThreadPost
from indexer_service.search.view import View
from sheaf.document import Document, HarvestedLinks
from sheaf.iterables import batched

MAX_POSTS = 2000
"""In one answer that holds the posts' texts. Filters and grouping have no limit."""
_NAMES_AT_ONCE = 10_000
_POSTS_AT_ONCE = 500
_ROUNDS_UNAIDED = 8
_WIDEST_GUESS = 2000
_MOST_AHEAD = 10_000


class ThreadPlace(Struct, frozen=True):
    """Where a post stands in its thread."""

    thread: list[ThreadMessage]
    position: int

    @property
    def message(self) -> ThreadMessage:
        return self.thread[self.position]

    @property
    def root(self) -> PostLinks:
        """The thread's first post, whose id names the thread in every source."""
        return self.thread[0].copies[0]

    @property
    def is_one_of_several_roots(self) -> bool:
        if self.position:
            return not self.message.depth
        return any(not message.depth for message in self.thread[1:])

    def parent_in(self, source: str) -> PostLinks | None:
        parent = self.message.parent
        return None if parent is None else self.thread[parent].copy_in(source)


class ThreadBuilder:
    """Gathers all that may share a thread with some posts from the index, and has it resolved."""

    def __init__(
        self, view: View, read: Callable[[Sequence[int]], dict[int, Document]] | None = None
    ) -> None:
        self._view = view
        self._documents = read or view.documents
        self._links: defaultdict[int, list[int]] = defaultdict(list)
        self._holders: dict[str, int] = {}
        """By each tag that posts may share, the row of the first post that had it."""
        self._unasked: dict[int, list[str]] = {}
        """By row, the tags that it holds and that the index has not been asked for."""
        self._posts: dict[int, PostLinks] = {}
        self._topics: set[int] = set()
        self._places: dict[int, ThreadPlace] = {}

    def places(self, posts: dict[int, Document]) -> dict[int, ThreadPlace]:
        """The place of each post, by row. Threads are followed side by side, in shared queries."""
        if unplaced := {row: post for row, post in posts.items() if row not in self._places}:
            self._gather(unplaced)
        for row in unplaced:
            if row not in self._places:
                linked = [row, *self._reach([row], {row})] if row in self._links else [row]
                known = (self._posts[one] for one in linked if one in self._posts)
                for thread in threads_of(known, self._text_of):
                    for position, message in enumerate(thread):
                        for copy in message.copies:
                            self._places[copy.row] = ThreadPlace(thread, position)
        return {row: self._places[row] for row in posts}

    def around(self, start: dict[int, Document]) -> list[int]:
        """The rows of the posts' threads, copies included."""
        return [*self._members(start)]

    def of_each(self, rows: list[int]) -> dict[int, set[int]]:
        """For each row of the rows' threads, the rows of its thread."""
        return self._members(self._view.documents(rows))

    def thread(
        self, start: dict[int, Document], offset: int | None = None, limit: int | None = None
    ) -> DocumentThread:
        """A page of one post's thread: from `offset`, or else the page that holds the post."""
        [place], [asked] = self.places(start).values(), start.values()
        limit, total = limit or MAX_POSTS, len(place.thread)
        offset = place.position // limit * limit if offset is None else offset
        messages = dict(enumerate(place.thread[offset : offset + limit], offset))
        rows = {at: message.copy_in(asked.source).row for at, message in messages.items()}
        documents = self._view.documents([*rows.values()])
        posts = []
        for at, message in messages.items():
            here, document = ThreadPlace(place.thread, at), documents[rows[at]]
            parent = here.parent_in(asked.source)
            posts.append(
                ThreadPost(
                    shown_in_place(self._view, document, here),
                    message.depth,
                    parent.id if parent else "",
                    message.guessed,
                    [copy.id for copy in message.copies if copy.id != document.id],
                )
            )
        following = offset + limit if offset + limit < total else None
        return DocumentThread(posts, len(posts) < total, place.root.id, total, offset, following)

    @property
    def resolved(self) -> dict[int, ThreadPlace]:
        """Every place that was worked out on the way, by row."""
        return self._places

    def _members(self, posts: dict[int, Document]) -> dict[int, set[int]]:
        members: dict[int, set[int]] = {}
        for row, place in self.places(posts).items():
            if row not in members:
                rows = {copy.row for message in place.thread for copy in message.copies}
                members |= dict.fromkeys(rows, rows)
        return members

    def _gather(self, start: dict[int, Document]) -> None:
        alike = self._add(start)
        seen, edge = set(start), [*start]
        for rounds in count():
            gained = self._reach(edge, seen)
            names = [name for row in (*edge, *gained) for name in self._unasked.pop(row, ())]
            unread = [row for row in gained if row not in self._posts]
            if not (names or unread):
                break
            alike += self._load([*unread, *self._named(names)])
            edge = [*unread, *{self._holders[name] for name in names}]
            if rounds >= _ROUNDS_UNAIDED:
                self._read_ahead(gained, alike)

    def _text_of(self, row: int) -> str:
        return "".join(post.text for post in self._documents([row]).values())

    def _reach(self, start: list[int], seen: set[int]) -> list[int]:
        """The rows that the known links lead to, nearest first. They are added to `seen`."""
        queue = [*start]
        for row in queue:
            for other in self._links.get(row, ()):
                if other not in seen:
                    seen.add(other)
                    queue.append(other)
        return queue[len(start) :]

    def _named(self, names: list[str]) -> Iterator[int]:
        for some in batched(names, _NAMES_AT_ONCE):
            yield from (row for (row,) in self._view.numbers(TagQuery(some), "row"))

    def _read_ahead(self, gained: list[int], alike: list[int]) -> None:
        """Read posts that may come next in a chain, where each link would cost a query.

        They share its subject, or were stored near its ends. The more of them the chain gains,
        the more are read. One that does not is linked to nothing, and so changes no answer.
        """
        rows = {*alike[-_POSTS_AT_ONCE:]}
        del alike[-_POSTS_AT_ONCE:]
        width = min(4 * len(gained), _WIDEST_GUESS)
        for end in gained[-2:]:
            rows.update(range(max(end - width, 0), end + width + 1))
        if rows := rows - self._posts.keys():
            self._load(row for (row,) in self._view.numbers(RowsQuery(tuple(rows)), "row"))

    def _load(self, rows: Iterable[int]) -> list[int]:
        unread = [row for row in dict.fromkeys(rows) if row not in self._posts]
        batches = map(self._documents, batched(unread, _POSTS_AT_ONCE))
        return [row for posts in batches for row in self._add(posts)]

    def _add(self, posts: dict[int, Document]) -> list[int]:
        """Link posts to all that they may share a thread with. Give each new subject's rows."""
        topics, holders, has_copies = set(), self._holders, self._view.has_duplicates
        for row, document in posts.items():
            if row not in self._posts:
                post = threading.links_of(row, document, has_copies=has_copies)
                self._posts[row] = post
                names = (*post.names, tag("key", post.likeness)) if post.likeness else post.names
                self._unasked[row] = unasked = []
                for name in names:
                    if (holder := holders.setdefault(name, row)) == row:
                        unasked.append(name)
                    else:
                        self._link(row, holder)
                if post.topic and post.topic not in self._topics:
                    topics.add(post.topic)
        if not topics:
            return []
        self._topics |= topics
        on_them = TagQuery(tuple(tag("topic", topic) for topic in topics))
        timeline = sorted(self._view.numbers(on_them, "topic", "newest", "row", "reach"))
        since: dict[int, int] = {}
        for (topic, after, later, reach), (same, before, earlier, _) in pairwise(timeline[::-1]):
            if reach:
                start = keys.seconds_of(after) - reach
                since[topic] = min(start, since.get(topic, start))
            if topic == same and topic in since and keys.seconds_of(before) >= since[topic]:
                self._link(later, earlier)
        return [row for _, _, row, _ in timeline]

    def _link(self, one: int, other: int) -> None:
        self._links[one].append(other)
        self._links[other].append(one)


class ExportPlaces:
    """The places of an export's posts, page after page, in memory that does not grow with it."""

    def __init__(self) -> None:
        self._signature: object = None
        self._ahead: dict[int, ThreadPlace] = {}
        self._longest = 0

    def of_page(self, view: View, page: dict[int, Document]) -> dict[int, ThreadPlace]:
        if view.signature != self._signature:
            self._signature, self._ahead = view.signature, {}
        unplaced = {row: one for row, one in page.items() if one.is_post and row not in self._ahead}
        # An export cannot start again, so it does without posts that were removed meanwhile.
        threads = ThreadBuilder(view, view.remaining)
        threads.places(unplaced)
        places = {row: self._ahead.pop(row) for row in page if row in self._ahead}
        if unplaced and len(self._ahead) > max(_MOST_AHEAD, 2 * self._longest):
            self._ahead, self._longest = {}, 0
        for row, place in threads.resolved.items():
            (places if row in page else self._ahead)[row] = place
        self._longest = max(self._longest, len(threads.resolved))
        return places


def shown_in_place(view: View, document: Document, place: ThreadPlace | None) -> Document:
    """A post as shown, with its resolved thread and parent.

    Only the owner also gets those that were harvested, since they may name a private post.
    """
    shown = view.shown(document)
    if not (place and document.is_post):
        return shown
    parent = place.parent_in(document.source)
    thread, parent_id = place.root.id, parent.id if parent else ""
    if (thread, parent_id) == (document.thread, document.parent):
        return shown
    harvested = HarvestedLinks(document.thread, document.parent) if view.viewer.is_owner else None
    return replace(shown, thread=thread, parent=parent_id, as_harvested=harvested)
