"""The tools. Each is a struct of its arguments, whose docstring is what an assistant reads."""

from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta, Struct

from indexer_service.analysis.chats import is_chat
from indexer_service.search.model import (
    MAX_QUERY,
    MAX_ROWS,
    CountRequest,
    DocumentThread,
    Match,
    SearchHit,
    SearchRequest,
    Sort,
)
from indexer_service.web.mcp.answers import (
    ROOM,
    Answer,
    as_json,
    cut,
    entry_for,
    fitting,
    link,
    present,
    short,
    size,
)
from indexer_service.web.mcp.archives import ReadableArchive
from indexer_service.web.mcp.quotes import RepeatedQuotes
from sheaf import wire
from sheaf.document import MAX_ID_LENGTH, Document
from sheaf.errors import BadInput
from sheaf.fields import all_fields

MAX_POST = 4000
"""Characters of one post in a thread."""
_POSTS = 30
"""The most posts in one answer, and how many before them are checked for repeated quotes."""
_COMPARED = 30_000
"""Characters of a post that are checked for repeated quotes."""
_ROWS = 300
"""More rows of a count than fit in one answer."""

_Id = Annotated[
    str, Meta(min_length=1, max_length=MAX_ID_LENGTH, description="An `id` from another answer.")
]
_Query = Annotated[str, Meta(max_length=MAX_QUERY, description="Empty, it matches everything.")]
_Offset = Annotated[int, Meta(ge=0, le=2**30, description="`next_offset` of the answer before.")]


class ArchiveTool(Struct, forbid_unknown_fields=True):
    async def answer(self, archive: ReadableArchive) -> Answer:
        raise NotImplementedError


class SearchTool(ArchiveTool):
    """Search the archive's mail, chats and catalogue records, best first, with excerpts.

    `query` is keywords, a question or a pasted error. It may have "a phrase", a OR b, -word,
    prefix*, subject:word, own:word (not in a quote), from:name, source:name, kind:irc,
    after:2004-03, before:2005, date:2004..2006 and mid:MESSAGE-ID.
    """

    query: _Query
    limit: Annotated[int, Meta(ge=1, le=25, description="The most hits to give.")] = 10
    cursor: Annotated[
        str, Meta(max_length=200, description="`next_cursor` of the answer before.")
    ] = ""
    sort: Sort = "relevance"
    match: Annotated[Match, Meta(description="Whether a hit needs all the words, or any.")] = "auto"
    group: Annotated[bool, Meta(description="Give only the first hit of each thread.")] = False

    async def answer(self, archive: ReadableArchive) -> Answer:
        search = SearchRequest(
            q=self.query, cursor=self.cursor, sort=self.sort, match=self.match, group=self.group
        )
        search.limit = self.limit
        while True:
            results = await archive.search(search)
            hits = fitting(_hit(hit, archive.url) for hit in results.hits)
            if len(hits) == len(results.hits):
                break
            search.limit = len(hits)  # Only the searcher can make the cursor after fewer hits.
        return {"total": results.total, "hits": hits} | present(
            next_cursor=results.next,
            match=results.match,
            suggestion=short(results.suggestion or "", 400),
            hints=_hints(results.hints),
        )


class ThreadTool(ArchiveTool):
    """Read the thread of a post from its start, each post followed by its replies.

    […] stands for a quote or footer that repeats an earlier post. Of a post that is `cut`,
    read_document gives the whole text.
    """

    id: _Id
    offset: _Offset = 0

    async def answer(self, archive: ReadableArchive) -> Answer:
        earlier = min(self.offset, _POSTS)
        thread = await archive.thread(self.id, self.offset - earlier, earlier + _POSTS)
        posts = await archive.run(lambda: fitting(_posts(thread, earlier, archive.url)))
        return _page("posts", posts, self.offset, thread.total)


class DocumentTool(ArchiveTool):
    """Read one post, chat or record in full, with its quotes. A long text comes in pages."""

    id: _Id
    offset: _Offset = 0

    async def answer(self, archive: ReadableArchive) -> Answer:
        document = await archive.document(self.id)
        links = {"thread": document.thread, "parent": document.parent}
        entry = entry_for(document, archive.url, "", **{k: link(v) for k, v in links.items()})
        quoted = entry.setdefault("quoted", {})
        if not self.offset:
            quoted |= await archive.run(lambda: _details(document))
        quoted["text"] = text = cut(document.text[self.offset :], max(ROOM - size(entry), 500))
        end = self.offset + len(text)
        return entry | present(next_offset=end if end < len(document.text) else None)


class ChatTool(ArchiveTool):
    """Read a chat conversation with those just before and after it in its channel, oldest first.

    To read on, call it with the id of the first or last one. Of a conversation that is `cut`,
    read_document gives the whole text.
    """

    id: _Id
    around: Annotated[int, Meta(ge=0, le=2, description="Conversations on each side.")] = 1

    async def answer(self, archive: ReadableArchive) -> Answer:
        chat = await archive.document(self.id)
        if not is_chat(chat):
            raise BadInput("That document is not a chat: use read_thread or read_document.")
        first = last = await archive.conversation(self.id)
        chats = [chat]
        for _ in range(self.around):
            if first.earlier:
                first = await archive.conversation(first.earlier.id)
                chats[:0] = first.conversations
            if last.later:
                last = await archive.conversation(last.later.id)
                chats += last.conversations
        while size([entry_for(one, archive.url, "") for one in chats]) > ROOM // 2 and chats[1:]:
            chats.pop(0 if chats[-1] is chat else -1)
        room = ROOM - size([entry_for(one, archive.url, "…", cut=True) for one in chats])
        # The shortest first, so that what they leave of their share goes to the longer ones.
        texts: dict[str, str] = {}
        for one in sorted(chats, key=lambda one: len(one.text)):
            texts[one.id] = cut(one.text, room // (len(chats) - len(texts)))
            room -= size(texts[one.id]) - 2
        return {
            "conversations": [
                entry_for(one, archive.url, texts[one.id], cut=texts[one.id] != one.text)
                for one in chats
            ]
        }


class SourcesTool(ArchiveTool):
    """List the archive's lists, channels and catalogues, with their sizes and dates.

    Add a source's `filter` to a query to search only that source.
    """

    offset: _Offset = 0

    async def answer(self, archive: ReadableArchive) -> Answer:
        sources = await archive.sources()
        entries = (
            present(
                name=short(one.name),
                documents=one.documents,
                first=one.first,
                last=one.last,
                url=link(one.address),
                filter=link(one.filter),
            )
            for one in sources[self.offset :]
        )
        return _page("sources", fitting(entries), self.offset, len(sources))


class CountTool(ArchiveTool):
    """Count the documents that have all the words of a query, as `search` reads it.

    `by` divides the count: by `year`, `month` or `day`, oldest first; or by `source`, `author`,
    `category`, `type`, `subject`, `publisher`, `language`, `rights` or `set`, commonest first.
    Add a row's `filter` to the query to narrow it to that row.
    """

    query: _Query = ""
    by: Annotated[str, Meta(max_length=100, description="Empty for the total alone.")] = ""
    limit: Annotated[int, Meta(ge=1, le=_ROWS, description="The most rows to give.")] = 50
    offset: Annotated[
        int, Meta(ge=0, le=MAX_ROWS, description="`next_offset` of the answer before.")
    ] = 0

    async def answer(self, archive: ReadableArchive) -> Answer:
        asked = CountRequest(q=self.query, by=self.by, limit=self.limit, offset=self.offset)
        counts = await archive.count(asked)
        rows = fitting(
            {
                "count": one.count,
                "quoted": present(value=short(one.value), filter=link(one.filter)),
            }
            for one in counts.rows
        )
        following = self.offset + len(rows) if len(rows) < len(counts.rows) else counts.next
        page = {"total": counts.total} | ({"rows": rows} if self.by else {})
        return page | present(next_offset=following, hints=_hints(counts.hints))


TOOLS: dict[str, type[ArchiveTool]] = {
    "search": SearchTool,
    "read_thread": ThreadTool,
    "read_document": DocumentTool,
    "read_chat": ChatTool,
    "list_sources": SourcesTool,
    "count": CountTool,
}


async def call_tool(archive: ReadableArchive, name: str, arguments: dict[str, Any]) -> str:
    return as_json(await wire.convert(arguments, TOOLS[name]).answer(archive))


def _hit(hit: SearchHit, site: str) -> Answer:
    entry = entry_for(hit, site, short(hit.snippet or "", 600), in_thread=hit.in_thread or None)
    if hit.attachment:
        entry["quoted"]["attachment"] = short(hit.attachment)
    return entry


def _hints(hints: list[str]) -> list[str]:
    return [short(hint, 300) for hint in hints[:3]]


def _posts(thread: DocumentThread, skipped: int, site: str) -> Iterator[Answer]:
    quotes = RepeatedQuotes()
    for number, post in enumerate(thread.posts):
        start = post.document.text[:_COMPARED]
        if number >= skipped:
            fresh = quotes.left_out_of(start)
            text = cut(fresh, MAX_POST)
            is_cut = text != fresh or start != post.document.text
            yield entry_for(
                post.document, site, text, depth=post.depth, parent=link(post.parent), cut=is_cut
            )
        quotes.note(start)


def _details(document: Document) -> Answer:
    """The fields that a document's page lists, such as its keywords and its publisher."""
    listed = [field for field in all_fields().values() if field.heading]
    return present(
        **{
            field.key or field.name: short("; ".join(field.values(document)), 400)
            for field in listed
        }
    )


def _page(name: str, entries: list[Answer], offset: int, total: int) -> Answer:
    end = offset + len(entries)
    return {"total": total, name: entries} | present(next_offset=end if end < total else None)
