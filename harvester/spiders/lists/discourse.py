"""A Discourse forum, or one of its categories, through its list of latest posts."""

import re
from collections.abc import AsyncIterator
from urllib.parse import quote, urljoin

from msgspec import Struct

from harvester import listing_limit
from harvester.links import json_in
from harvester.parsing.dates import first_date
from harvester.parsing.html import text_of_html
from harvester.spider import End, Found, Rejected, Report, Spider, Volume
from harvester.visit import HostDown, Probe, Visit
from sheaf.document import Document

_GENERATOR = re.compile(rb'<meta name="generator" content="Discourse')
_INSIDE = re.compile(
    r"(https?://[^/]+(?:/[^/]+)*?)"
    r"(?:(/c(?:/[^/]+)+?/(\d+))(?:/(?:l|none|all)\b.*)?"
    r"|/(?:t|c|u|tags?|latest|top|categories)(?:/.*)?)?/?"
)
_PAGE = 50
_VOLUME = 500
"""The number of post ids in a volume."""
_MAX_ID = 10**8
_REGULAR = 1


class _ForumPost(Struct):
    id: int
    topic_id: int
    post_number: int
    created_at: str
    cooked: str = ""
    updated_at: str = ""
    topic_title: str | None = None
    topic_slug: str | None = None
    category_id: int | None = None
    name: str | None = None
    username: str | None = None
    reply_to_post_number: int | None = None
    post_type: int = _REGULAR
    hidden: bool = False
    user_deleted: bool = False


class _ForumPosts(Struct):
    latest_posts: list[_ForumPost]


class _ForumCategory(Struct):
    id: int
    parent_category_id: int | None = None


class _ForumSite(Struct):
    categories: list[_ForumCategory]


class DiscourseSpider(Spider):
    kind = "discourse"
    rank = 24
    _categories: set[int] | None = None
    _gap = range(0)
    """A range of ids that the last page showed to hold no posts."""
    _idle = 0

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        page = None if probe.task.is_local else await probe.page()
        if not (page and _GENERATOR.search(page.body)):
            return None
        inside = _INSIDE.fullmatch(page.url.partition("?")[0])
        return inside and f"{inside[1]}{inside[2] or ''}/"

    def scope(self) -> list[str]:
        return [self._root]

    async def volumes(self, visit: Visit) -> list[Volume]:
        latest, self._gap = await self._posts(visit, ""), range(0)
        if not 0 < (top := max((post.id for post in latest), default=0)) < _MAX_ID:
            raise Rejected(f"{self._root}posts.json shows no public posts.")
        rows: dict[int, str] = {}
        for post in latest[:_VOLUME]:
            number = post.id // _VOLUME
            edited = post.updated_at[:40].replace("@", "")
            rows[number] = rows.get(number, "") + f"{post.id}@{edited} "
        numbers = reversed(range(top // _VOLUME + 1))
        return [Volume(str(number), self.url, rows.get(number, "")) for number in numbers]

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        if state and state == volume.row:
            yield End(whole=False, state=state)
            return
        low = int(volume.key) * _VOLUME
        before = max(_ids_in(volume.row), default=low + _VOLUME - 1) + 1
        # In a volume that was read before, read back only to the posts that the last run saw.
        floor = max(_ids_in(state), default=low) if volume.row else low
        unseen = set(range(low, before))
        if low in self._gap and before - 1 in self._gap:
            before = low - 1
        while before >= max(floor, 1):
            posts = await self._posts_before(before, visit)
            for post in sorted(posts, key=lambda post: -post.id):
                if post.id in unseen and await self._is_wanted(post, visit):
                    yield Found(f"{post.topic_id}/{post.post_number}", self._document(post))
                unseen.discard(post.id)
            # Older versions answer with a window of 50 ids, and newer ones with 50 posts.
            before = min([before - _PAGE, *(post.id for post in posts)])
        yield End(whole=before < max(low, 1), state=volume.row)

    async def _is_wanted(self, post: _ForumPost, visit: Visit) -> bool:
        if post.hidden or post.user_deleted or post.post_type != _REGULAR:
            return False
        if self._root == self.url:
            return True
        if self._categories is None:
            site = json_in(await visit.get(f"{self._root}site.json"), _ForumSite, "Discourse's API")
            wanted = {int(self.url.rstrip("/").rpartition("/")[2])}
            for _ in range(2):
                wanted |= {one.id for one in site.categories if one.parent_category_id in wanted}
            self._categories = wanted
        return post.category_id in self._categories

    async def _posts_before(self, before: int, visit: Visit) -> list[_ForumPost]:
        """Fetch one page. Count empty pages across volumes, as a huge id makes endless volumes."""
        posts = await self._posts(visit, f"?before={before}")
        earlier = [post.id for post in posts if post.id < before]
        self._gap = range(max(earlier, default=before) + 1, before)
        self._idle = 0 if earlier else self._idle + 1
        if self._idle >= listing_limit.MAX_IDLE_REQUESTS:
            raise HostDown(
                f"{self._root}posts.json was given up, as {self._idle:,} pages in a row were empty."
            )
        return posts

    async def _posts(self, visit: Visit, query: str) -> list[_ForumPost]:
        page = await visit.get(f"{self._root}posts.json{query}")
        return json_in(page, _ForumPosts, "a list of posts from Discourse").latest_posts

    def _document(self, post: _ForumPost) -> Document:
        topic, number = post.topic_id, post.post_number
        return Document(
            url=f"{self._root}t/{quote(post.topic_slug or 'topic', safe='%')}/{topic}/{number}",
            title=post.topic_title or "",
            text=text_of_html(post.cooked),
            author=post.name or post.username or "",
            date=first_date(post.created_at),
            thread=self.id_of(f"{topic}/1"),
            parent=self.id_of(f"{topic}/{post.reply_to_post_number or 1}") if number > 1 else "",
        )

    @property
    def _root(self) -> str:
        inside = _INSIDE.fullmatch(self.url)
        return f"{inside[1]}/" if inside else urljoin(self.url, "/")


def _ids_in(row: str) -> list[int]:
    return [int(id) for id in re.findall(r"(\d+)@", row)]
