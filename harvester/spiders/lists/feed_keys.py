"""The keys of a feed's entries, of which several may have one title, link or even guid."""

import hashlib
from collections.abc import Callable, Mapping

from harvester.spiders.lists.feed_formats import FeedEntry


class FeedKeys:
    """Gives one entry the id as its key, and each other with that id a hash of its content.

    The id stays with the entry that is indexed under it, though newer ones come before it.
    """

    def __init__(self, known: Mapping[str, int | None], id_of: Callable[[str], str]) -> None:
        """`known` has the times of the documents that are indexed, by id."""
        self._known, self._id_of = known, id_of
        self._holders: dict[str, FeedEntry] = {}

    def of_page(self, entries: list[FeedEntry]) -> dict[str, FeedEntry]:
        groups: dict[str, list[FeedEntry]] = {}
        for entry in dict.fromkeys(entries):
            groups.setdefault(entry.id, []).append(entry)
        holders = {id: self._holder(id, group) for id, group in groups.items()}
        return {
            entry.id if entry == holders[entry.id] else _own_key(entry): entry
            for entry in dict.fromkeys(entries)
        }

    def _holder(self, id: str, group: list[FeedEntry]) -> FeedEntry | None:
        free = [entry for entry in group if self._id_of(_own_key(entry)) not in self._known]
        is_unique = len(group) == 1 and group[0].is_identified
        if id in self._holders:  # On an earlier page.
            return group[0] if is_unique and free else self._holders[id]
        if not is_unique and (time := self._known.get(self._id_of(id))) is not None:
            free = [one for one in free if one.date and int(one.date.start.timestamp()) == time]
        if free:
            self._holders[id] = free[0]
        return self._holders.get(id)


def _own_key(entry: FeedEntry) -> str:
    content = [entry.id, entry.link, entry.title, entry.text, entry.date.iso if entry.date else ""]
    return hashlib.sha256("\n".join(content).encode()).hexdigest()
