"""Resolves posts into threads. Every interface takes its thread, parent and depth from here.

What headers or an archive state comes first. Only a post that is left without a parent gets one
by what it quotes, or else joins a thread by its subject.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache

from msgspec import Struct

from indexer_service.analysis import quoting
from indexer_service.analysis.threading import PostLinks, letters_of

_MOST_CANDIDATES = 40
_SHORTEST_CUT_ID = 20


class ThreadMessage(Struct):
    """One message in its place, with its copy in each source."""

    copies: list[PostLinks]
    depth: int
    parent: int | None
    """The parent's position in the thread."""
    guessed: bool
    """Its parent, or without one its being in this thread, is a guess."""

    def copy_in(self, source: str) -> PostLinks:
        """The message as a reader of that source meets it."""
        for copy in self.copies:
            if copy.source == source:
                return copy
        return self.copies[0]


def threads_of(
    posts: Iterable[PostLinks], text_of: Callable[[int], str]
) -> list[list[ThreadMessage]]:
    """The posts' threads, each in reading order. `text_of` gives the text of a row."""
    if len(posts := [*posts]) == 1:
        return [[ThreadMessage(posts, 0, None, False)]]
    resolver = _ThreadResolver(_messages(posts))
    resolver.link_as_stated()
    resolver.guess(text_of)
    return resolver.threads()


class DisjointSets(dict[int, int]):
    """A union-find of numbers: maps each but the lowest of its set to a lower one."""

    def join(self, one: int, other: int) -> bool:
        """Merge two numbers' sets. False if they were one already."""
        first, second = self.first(one), self.first(other)
        if first != second:
            self[max(first, second)] = min(first, second)
        return first != second

    def first(self, number: int) -> int:
        while number in self:
            self[number] = self.get(self[number], self[number])
            number = self[number]
        return number


class _ThreadResolver:
    """Links messages, which it knows by their numbers, the oldest first."""

    def __init__(self, messages: list[list[PostLinks]]) -> None:
        self._messages = messages
        self._posts = [(number, post) for number, copies in enumerate(messages) for post in copies]
        self._by_id = {post.id: number for number, post in self._posts}
        self._by_key = {post.key: number for number, post in reversed(self._posts) if post.key}
        self._spellings: list[tuple[str, int]] | None = None
        self._parents: dict[int, int] = {}
        self._guessed: set[int] = set()
        self._trees, self._threads = DisjointSets(), DisjointSets()

    def link_as_stated(self) -> None:
        # Newest first, so that a cycle of replies starts at its oldest post.
        for number in reversed(range(len(self._messages))):
            for parent in self._stated(number):
                if parent is not None and self._trees.join(number, parent):
                    self._parents[number] = parent
                    break
        self._threads.update(self._trees)
        if self._is_one_tree:
            return
        # Replies to one absent message are one thread too.
        first: dict[str, int] = {}
        for number, post in self._posts:
            for name in post.names:
                if (other := first.setdefault(name, number)) != number:
                    self._threads.join(number, other)

    @property
    def _is_one_tree(self) -> bool:
        return len(self._parents) == len(self._messages) - 1

    def guess(self, text_of: Callable[[int], str]) -> None:
        if self._is_one_tree:
            return
        own_letters = lru_cache(2 * _MOST_CANDIDATES)(lambda row: quoting.own_letters(text_of(row)))
        timelines: defaultdict[int | None, list[tuple[int, PostLinks]]] = defaultdict(list)
        for number, post in sorted(self._posts, key=lambda pair: pair[1].order):
            earlier = timelines[post.topic]
            if post.reach and earlier and number not in self._parents:
                candidates = [
                    (other, one)
                    for other, one in earlier[-_MOST_CANDIDATES:]
                    if post.seconds - one.seconds <= post.reach
                    and self._trees.first(other) != self._trees.first(number)
                ]
                owns = (own_letters(one.row) for _, one in candidates)
                if candidates:
                    self._guess(
                        number, post, candidates, quoting.most_quoted(text_of(post.row), owns)
                    )
            earlier.append((number, post))

    def threads(self) -> list[list[ThreadMessage]]:
        replies: defaultdict[int | None, list[int]] = defaultdict(list)
        for number in range(len(self._messages)):
            replies[self._parents.get(number)].append(number)
        threads: defaultdict[int, list[ThreadMessage]] = defaultdict(list)
        for root in replies[None]:
            thread = threads[self._threads.first(root)]
            stack: list[tuple[int, int, int | None]] = [(root, 0, None)]
            while stack:
                number, depth, parent = stack.pop()
                stack += [(reply, depth + 1, len(thread)) for reply in reversed(replies[number])]
                guessed = number in self._guessed
                thread.append(ThreadMessage(self._messages[number], depth, parent, guessed))
        return [*threads.values()]

    def _guess(
        self,
        number: int,
        post: PostLinks,
        candidates: list[tuple[int, PostLinks]],
        quoted: tuple[int, bool] | None,
    ) -> None:
        """Give a post the parent that it clearly quotes, or with less evidence only a thread."""
        best, is_clear = quoted or (-1, False)
        other, earlier = candidates[best]
        link: Callable[[int, int], bool] = self._adopt if is_clear else self._threads.join
        is_quoting = quoted and (is_clear or post.author != earlier.author)
        if (is_quoting or post.continues(earlier)) and link(number, other):
            self._guessed.add(number)

    def _stated(self, number: int) -> Iterator[int | None]:
        """A message's possible parents, the surest first. Pipermail's own may go by subject."""
        copies = self._messages[number]
        for post in copies:
            if post.references:
                yield self._by_key.get(post.references[-1])
                yield self._mended(post.last_reference)
        for post in copies:
            if len(post.references) > 1:
                yield from map(self._by_key.get, reversed(post.references[:-1]))
        for post in copies:
            yield self._by_id.get(post.parent)
        for post in copies:
            yield self._by_id.get(post.thread)

    def _mended(self, reference: str) -> int | None:
        """The one message with a damaged reference's id: it lost or gained signs, or its end."""
        if self._spellings is None:
            ids = {(letters_of(post.message_id), number) for number, post in self._posts}
            self._spellings = sorted(ids)
        letters = letters_of(reference)
        start = bisect_left(self._spellings, (letters, 0))
        fitting = [
            number
            for id, number in self._spellings[start : start + 2]
            if id == letters or (len(letters) >= _SHORTEST_CUT_ID and id.startswith(letters))
        ]
        return fitting[0] if letters and len(fitting) == 1 else None

    def _adopt(self, number: int, parent: int) -> bool:
        """Give a message its parent, unless that is the message itself or one of its replies."""
        if not self._trees.join(number, parent):
            return False
        self._parents[number] = parent
        self._threads.join(number, parent)
        return True


def _messages(posts: Iterable[PostLinks]) -> list[list[PostLinks]]:
    """The copies of each message, oldest first. Distinct posts of one source can share an id."""
    messages: defaultdict[Hashable, list[PostLinks]] = defaultdict(list)
    originals: dict[int, int] = {}
    ranks: Counter[Hashable] = Counter()
    for post in sorted(posts, key=lambda post: (not post.key, post.seconds, post.id)):
        if post.key and post.likeness:
            originals.setdefault(post.likeness, post.key)
        mark = post.key or originals.get(post.likeness, post.likeness) or post.id
        ranks[mark, post.source] += 1
        messages[mark, ranks[mark, post.source]].append(post)
    return sorted(messages.values(), key=lambda copies: copies[0].order)
