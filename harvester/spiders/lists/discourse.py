"""A Discourse forum, or one of its categories, through its list of latest posts."""

import re
from collections.abc import AsyncIterator
from urllib.parse import quote, urlencode, urljoin, urlsplit

from msgspec import Struct, field

from harvester import listing_limit
from harvester.links import json_in, linked_url, text_of
from harvester.parsing.attachments import AttachedFile, attach
from harvester.parsing.dates import first_date
from harvester.parsing.html import text_of_html, unescape
from harvester.spider import End, Failure, Found, Rejected, Report, Spider, Volume
from harvester.task import Task
from harvester.visit import Disallowed, Gone, HostDown, Page, Probe, Visit
from sheaf.document import Document

_GENERATOR = re.compile(rb'<meta name="generator" content="Discourse')
_BASE = re.compile(
    r'<meta name="discourse-base-uri" content="([^"]*)"'
    r'|<link rel="search"[^<>]{0,200} href="([^"]*)/opensearch\.xml"'
)
_CATEGORY = re.compile(r"(/c(?:/[^/]+)+?/\d+)(?:/(?:l|none|all)\b.*)?/?$")
_ROUTE = re.compile(
    r"/(?:t|c|u|g|p|my|tags?|latest|top|hot|new|unread|categories|about|faq|guidelines|rules|tos"
    r"|privacy|badges|groups|search|login|signup)(?:/|$)"
)
_QUOTE = re.compile(r'<aside class="(?:quote|onebox).{0,50000}?</aside>', re.S)
# A large picture is a smaller copy inside a link to the whole one.
_UPLOAD = re.compile(
    r'(?P<link><a (?=[^<>]{0,2000}?class="(?:attachment|lightbox))[^<>]{0,4000}+>)'
    r"(?P<label>[^<>]{0,500}+)(?:<img [^<>]{0,4000}+>)?"
    r"|(?P<picture><img (?=[^<>]{0,2000}?data-base62-sha1)[^<>]{0,4000}+>)"
)
_ATTRIBUTE = re.compile(r' (href|src|class)="([^"]*)"')
_PAGE = 50
_VOLUME = 500
"""The number of post ids in a volume."""
_MAX_ID = 10**8
_REGULAR = 1
_ANSWER = "an answer from Discourse's API"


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


class _ForumCategories(Struct):
    categories: list[_ForumCategory]


class _ForumSite(Struct):
    """If categories are loaded lazily, it has only those of the user's sidebar."""

    categories: list[_ForumCategory] = []
    lazy_load_categories: bool = False


class _ForumTopic(Struct):
    id: int
    last_posted_at: str | None = None


class _ForumTopics(Struct):
    topics: list[_ForumTopic]


class _ForumFrontPage(Struct):
    topic_list: _ForumTopics


class _PostStream(Struct):
    stream: list[int] = []
    last_id: int = field(default=0, name="lastId")
    """A very long topic has this in place of `stream`."""


class _TopicPage(Struct):
    post_stream: _PostStream


class DiscourseSpider(Spider):
    kind = "discourse"
    version = 2
    rank = 24
    _is_lazy: bool | None = None
    """Whether site.json omits categories. None until it has been read."""
    _gap = range(0)
    """A range of ids that the last page showed to hold no posts."""
    _idle = 0
    _doubted = ""
    """The key of the newest volume, if later public posts may lie beyond it."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        category = _CATEGORY.search(urlsplit(self.url).path)
        self._category = int(category[1].rpartition("/")[2]) if category else None
        self._root = self.url.removesuffix(category[0] if category else "/") + "/"
        self._parents: dict[int, int | None] = {}

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        if probe.task.is_local:
            return None
        page = await probe.page()
        url = page.url if page else probe.url
        # Discourse's own robots.txt forbids some of its pages, such as those of groups.
        if isinstance(probe.answers[probe.url], Disallowed) and _ROUTE.search(urlsplit(url).path):
            page = await probe.page(_guessed_root(url))
        if not (page and _GENERATOR.search(page.body)):
            return None
        root = _root_of(page)
        category = _CATEGORY.match("/" + url.partition("?")[0].removeprefix(root))
        return f"{root}{category[1][1:]}/" if category else root

    def scope(self) -> list[str]:
        return [_guessed_root(self._root)]

    async def volumes(self, visit: Visit) -> list[Volume]:
        self._gap, self._doubted = range(0), ""
        try:
            latest = await self._posts(visit, "")
        except (Gone, Disallowed, Rejected):
            # A stored task's address can be a page, such as /hot/, that was taken for a subfolder.
            if self._root == _guessed_root(self._root):
                raise
            self._root = _guessed_root(self._root)
            latest = await self._posts(visit, "")
        top = max((post.id for post in latest), default=0)
        if not latest:
            top, latest = await self._last_public(visit)
            # No answer tells private ids from unused ones, and the front page omits some topics.
            self._doubted = str(top // _VOLUME)
        if not 0 < top < _MAX_ID:
            raise Rejected(f"{self._root}posts.json shows no public posts.")
        rows: dict[int, str] = {}
        for post in latest[:_VOLUME]:
            number = post.id // _VOLUME
            edited = post.updated_at[:40].replace("@", "")
            rows[number] = rows.get(number, "") + f"{post.id}@{edited} "
        numbers = reversed(range(top // _VOLUME + 1))
        return [Volume(str(number), self.url, rows.get(number, "")) for number in numbers]

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        if volume.key == self._doubted:
            reason = f"The newest posts of {self._root} are private, and may hide public ones"
            yield Failure(self._root, f"{reason}: the next public post will show them.")
        elif state and state == volume.row:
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
            if self._category is not None:
                await self._learn_parents({post.category_id for post in posts}, visit)
            for post in sorted(posts, key=lambda post: -post.id):
                if post.id in unseen and self._is_wanted(post):
                    yield Found(f"{post.topic_id}/{post.post_number}", self._document(post))
                unseen.discard(post.id)
            # Older versions answer with a window of 50 ids, and newer ones with 50 posts.
            before = min([before - _PAGE, *(post.id for post in posts)])
        yield End(whole=before < max(low, 1), state=volume.row)

    async def _last_public(self, visit: Visit) -> tuple[int, list[_ForumPost]]:
        """The highest public post id and its page, for older versions whose last 50 are private.

        It starts from the topic with the latest post, and looks a volume's length past that.
        """
        page = await visit.get(f"{self._root}latest.json")
        if not (topics := json_in(page, _ForumFrontPage, _ANSWER).topic_list.topics):
            return 0, []
        topic = max(topics, key=lambda one: one.last_posted_at or "")
        page = await visit.get(f"{self._root}t/{topic.id}.json")
        ids = json_in(page, _TopicPage, _ANSWER).post_stream
        top, latest = max([ids.last_id, *ids.stream]), []
        before = top + 1
        while before <= top + _VOLUME:
            posts = await self._posts(visit, f"?before={before}")
            if (highest := max((post.id for post in posts), default=-1)) >= top:
                top, latest = highest, posts
            before += _PAGE
        return top, latest

    def _is_wanted(self, post: _ForumPost) -> bool:
        if post.hidden or post.user_deleted or post.post_type != _REGULAR:
            return False
        return self._category is None or self._category in self._lineage(post.category_id)

    def _lineage(self, category: int | None) -> list[int]:
        """A category and those above it, as far as they are known."""
        lineage: list[int] = []
        while category is not None and category not in lineage:
            lineage.append(category)
            category = self._parents.get(category)
        return lineage

    async def _learn_parents(self, categories: set[int | None], visit: Visit) -> None:
        if self._is_lazy is None:
            site = json_in(await visit.get(f"{self._root}site.json"), _ForumSite, _ANSWER)
            self._parents |= {one.id: one.parent_category_id for one in site.categories}
            self._is_lazy = site.lazy_load_categories or not site.categories
        while self._is_lazy and (
            unknown := {id for one in categories for id in self._lineage(one)} - {*self._parents}
        ):
            url = f"{self._root}categories/find.json?{urlencode({'ids[]': sorted(unknown)}, True)}"
            try:
                found = json_in(await visit.get(url), _ForumCategories, _ANSWER).categories
            except Gone:  # It must not pass for the loss of a volume.
                raise Rejected(f"{url} finds no category: harvest the whole forum.") from None
            self._parents |= dict.fromkeys(unknown)
            self._parents |= {one.id: one.parent_category_id for one in found}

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
        document = Document(
            url=f"{self._root}t/{quote(post.topic_slug or 'topic', safe='%')}/{topic}/{number}",
            title=post.topic_title or "",
            text=text_of_html(post.cooked),
            author=post.name or post.username or "",
            date=first_date(post.created_at),
            thread=self.id_of(f"{topic}/1"),
            parent=self.id_of(f"{topic}/{post.reply_to_post_number or 1}") if number > 1 else "",
        )
        return attach(document, _uploads_in(post.cooked, self._root))


def _uploads_in(cooked: str, root: str) -> list[AttachedFile]:
    """The files and pictures that were uploaded with a post, other than in what it quotes."""
    files: dict[str, AttachedFile] = {}
    for upload in _UPLOAD.finditer(_QUOTE.sub("", cooked)):
        tag = upload["link"] or upload["picture"]
        said = {name: unescape(value) for name, value in _ATTRIBUTE.findall(tag)}
        if target := said.get("href") or said.get("src"):
            # A picture's label is a description, and only a file's is its name.
            is_file = "attachment" in said.get("class", "")
            name = unescape(upload["label"]) if is_file else ""
            files[target] = AttachedFile(name, url=linked_url(root, target))
    return [*files.values()]


def _root_of(page: Page) -> str:
    """The forum's own address. Its pages name the subfolder, if it is in one."""
    if not (base := _BASE.search(text_of(page))):
        return _guessed_root(page.url)
    path = re.sub(r"^(?:https?:)?//[^/]*", "", base[1] or base[2] or "").strip("/")
    return urljoin(page.url, "/") + (f"{path}/" if path else "")


def _guessed_root(url: str) -> str:
    """All of a URL before the first part that names one of Discourse's own pages."""
    return urljoin(url, "/") + f"{_ROUTE.split(urlsplit(url).path, 1)[0].rstrip('/')}/"[1:]


def _ids_in(row: str) -> list[int]:
    return [int(id) for id in re.findall(r"(\d+)@", row)]
