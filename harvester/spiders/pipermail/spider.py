"""Pipermail, the archiver of Mailman 2."""

import hashlib
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin, urlsplit

import msgspec
from msgspec.structs import replace

from harvester.batches import offload_if_large
from harvester.links import is_whole, links_in, not_a, text_of
from harvester.mail.headers import declines_archiving
from harvester.mail.message import MAX_PART
from harvester.parsing.attachments import AttachedFile, attach
from harvester.parsing.charsets import charsets_of
from harvester.spider import End, Failure, Found, Listed, Mismatch, Rejected, Report, Spider, Volume
from harvester.spiders.pipermail import index, listing, post, textfile
from harvester.unpacking import unpacked
from harvester.visit import (
    MAX_PAGE,
    Denied,
    Disallowed,
    FetchFailed,
    Gone,
    HostDown,
    Oversized,
    Page,
    Probe,
    Request,
    Visit,
)
from sheaf import dates
from sheaf.document import Document
from sheaf.fields import TRUNCATED

_INSIDE = re.compile(
    rf"(.*?/)(?:attachments/\d{{8}}/.*|index\.html|(?:{index.VOLUME_NAME})"
    r"(?:\.txt(?:\.gz)?|/(?:\d+|index|thread|date|subject|author)\.html|/?))"
)
_LISTINFO = re.compile(r"(.*?)(?:/cgi-bin)?(?:/mailman)?/listinfo(?:\.cgi)?/([^/]+)/?")
_OTHER_VIEWS = re.compile(r"/(?:date|subject|author)\.html")
_POST_LINK = re.compile(r"""href=["']?(\d{6}\.html)""", re.I)
_MAX_ATTACHMENTS = 3
_ROW_SIZE = 200
"""Pairing a row takes as long as parsing so many bytes."""
_VALID_TIMES = range(-(10**10), 10**11)


class _ListingState(msgspec.Struct):
    digests: dict[str, str] = {}
    """By row: a hash of it and one of its headers. Erasures do not reach a listing's state."""
    is_behind: bool = False
    """The file, often rebuilt only nightly, is to be read again though the listing is unchanged."""
    has_failed: bool = False
    """The latest request for the file failed. An old volume would not be listed again for it."""
    paired: str = ""
    """A hash of the rows that the file was last paired with."""
    validators: dict[str, str] = {}
    """The file's at that time."""


class PipermailSpider(Spider):
    kind = "pipermail"
    version = 2
    rank = 10
    _charsets: Sequence[str] = ()
    """The charsets of the latest listing, used for the text file, which declares none."""
    _text_file: tuple[str, Sequence[textfile.TextFileMail]] = "", ()
    """The URL and mails of the latest text file, which previews need right after its listing."""

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        url = probe.url.partition("?")[0]
        if listinfo := _LISTINFO.fullmatch(url):
            roots = await _archives_of(probe, listinfo)
        else:
            inside = _INSIDE.fullmatch(url)
            roots = [inside[1]] if inside else []
            if not re.search(r"\.(?:html|txt|gz)$", url):
                roots.append(url if url.endswith("/") or roots else probe.url)
        for root in roots:
            if page := await probe.page(root):
                text = text_of(page)
                root = page.url.partition("?")[0].removesuffix("index.html").rstrip("/") + "/"
                empty = re.search("/(pipermail|private)/[^/]+/$", root) and _is_index(page, text)
                # Hypermail has a thread.html for each period too, but no text files.
                if empty or (index.volumes_in(text, root) and "hypermail" not in text.lower()):
                    return root
        return None

    async def volumes(self, visit: Visit) -> list[Volume]:
        page = await visit.get(self.url, if_changed=True)
        text = text_of(page)
        volumes = await offload_if_large(len(text), index.volumes_in, text, self.url)
        if not volumes and _OTHER_VIEWS.search(text):
            raise Rejected(
                f"{page.url} links to no thread.html: harvest the list's text files as an mbox."
            )
        if not volumes and not _is_index(page, text):
            raise not_a("a whole Pipermail front page", page)
        if not is_whole(page):
            raise Rejected(f"{page.url} is cut off.")
        return volumes

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        known = msgspec.json.decode(state or "{}", type=_ListingState)
        if known.is_behind and not visit.is_kick:
            visit.validators = {}
        page = await visit.get(volume.url, if_changed=True)
        text = text_of(page)
        self._charsets = charsets_of(page.body)
        rows = await offload_if_large(len(text), listing.rows_in, text, volume.key)
        if not rows and (page.asks_for_password or not listing.looks_like_listing(text)):
            raise not_a("a whole Pipermail listing", page)
        if not is_whole(page):
            yield Failure(volume.url, f"{volume.url} is cut off.", "bad_format")
        elif unread := set(_POST_LINK.findall(text)) - {row.file for row in rows}:
            reason = f"{volume.url} lists {len(unread)} posts in a form that is not Pipermail's"
            yield Failure(volume.url, f"{reason}: have Mailman rebuild the archive.", "bad_format")
        folder = volume.url.removesuffix("thread.html")
        items = []
        for row in rows:
            thread, parent = (row.root or row).key, row.parent.key if row.parent else ""
            context = {
                "subject": row.subject,
                "author": row.author,
                "thread": thread,
                "parent": parent,
                "message_id": row.message_id,
                "in_reply_to": row.parent.message_id if row.parent else "",
                "start": volume.start,
            }
            items.append(Listed(row.key, folder + row.file, "", row.time, context))
        headers, is_behind = await self._headers(volume, items, visit, known)
        digests = {}
        for item in items:
            said = [*map(str, item.context.values())]
            own = _digest([item.url, said])
            if item.key in headers:
                item.context["headers"] = headers[item.key]
                digests[item.key] = own + _digest(headers[item.key])
            elif is_behind and known.digests.get(item.key, "").startswith(own):
                # An unchanged row keeps the context that it has, with its headers.
                digests[item.key] = known.digests[item.key]
            said += [digests[item.key].removeprefix(own)] if item.key in digests else []
            yield replace(item, row="\n".join(said))
        known.digests, known.is_behind = digests, is_behind
        yield End(state=msgspec.json.encode(known).decode(), repeat=known.has_failed)

    async def _headers(
        self, volume: Volume, items: list[Listed], visit: Visit, known: _ListingState
    ) -> tuple[dict[str, textfile.RowHeaders], bool]:
        """Each row's Message-ID and references, and whether the text file may yet give more.

        A page gives a post's own id or its parent's, but never both. Notes the pairing in `known`.
        """
        self._text_file = "", ()
        rows = hashlib.sha256(msgspec.json.encode([items, self._charsets])).hexdigest()[:24]
        validators = known.validators if known.is_behind and known.paired == rows else {}
        known.paired, known.validators = "", {}
        known.has_failed &= visit.is_kick
        if not (items and volume.bulk_url):
            return {}, False
        if visit.is_kick:
            return {}, True
        try:
            page = await visit.send(Request(volume.bulk_url, headers=validators))
            if page.status == 304:  # The same file and rows would give the same headers.
                known.paired, known.validators = rows, validators
                return {}, True
            mails = await self._mails_in(page, volume)
        except HostDown:
            raise
        except (Gone, Denied, Disallowed):
            return {}, False
        except (FetchFailed, Rejected) as error:
            known.has_failed = not isinstance(error, Oversized | Rejected)
            return {}, True
        known.paired, known.validators = rows, page.validators()
        return await offload_if_large(len(items) * _ROW_SIZE, textfile.headers_in, mails, items)

    async def _mails_in(self, page: Page, volume: Volume) -> Sequence[textfile.TextFileMail]:
        async with unpacked(page) as file:
            data = file.read(MAX_PAGE)
        data = data if len(data) < MAX_PAGE else b""
        mails = await offload_if_large(len(data), textfile.mails_in, data, self._charsets)
        self._text_file = volume.bulk_url, mails
        return mails

    async def read(self, item: Listed, visit: Visit) -> Document:
        page = await visit.get(item.url, if_changed=True)
        found = post.post_in(page.body, page.headers.get("content-type", ""))
        if not found:
            raise not_a("a whole Pipermail post", page)
        time = item.time
        if time is None or time not in _VALID_TIMES:
            time = post.printed_time(found.printed_date, item.context["start"])
        files = post.files_in(found.text, self.url)
        scrubbed = await self._scrubbed(found, files, visit)
        document = self._document(item, found, time, "\n\n".join([*scrubbed, found.text]))
        attach(document, files)
        if not _agrees(found, item):
            raise Mismatch(document)
        return document

    async def previews(self, volume: Volume, items: list[Listed], visit: Visit) -> list[Found]:
        url, mails = self._text_file
        if url != volume.bulk_url:
            mails = await self._mails_in(await visit.get(volume.bulk_url), volume)
        size = sum(len(mail.body) for mail in mails) + len(items) * _ROW_SIZE
        posts = await offload_if_large(size, textfile.previews_in, mails, items)
        return [
            Found(item.key, self._document(item, posts[item.key], item.time))
            for item in items
            if item.key in posts
        ]

    def _document(
        self, item: Listed, found: post.PipermailPost, time: int | None, text: str = ""
    ) -> Document:
        row = item.context
        replied_to = found.in_reply_to or row["in_reply_to"]
        own = found.message_id or row["message_id"]
        headers: list[Any] = [*row.get("headers", ("", [])), ""]
        message_id, references, utc_offset = headers[:3]
        if own and textfile.letters_of(own) != textfile.letters_of(message_id):
            message_id, references, utc_offset = own, [], ""
        return Document(
            url=item.url,
            title=found.subject,
            text=text or found.text,
            author=found.author or row["author"],
            address=found.address,
            date=None if time is None else dates.iso_at(time),
            utc_offset=utc_offset,
            message_id=message_id,
            references=references or [*{replied_to} - {"", message_id}],
            thread=self.id_of(row["thread"]),
            parent=row["parent"] and self.id_of(row["parent"]),
            hidden=declines_archiving(text or found.text),
            extra={TRUNCATED.name: True} if found.is_truncated else {},
        )

    async def _scrubbed(
        self, found: post.PipermailPost, files: list[AttachedFile], visit: Visit
    ) -> list[str]:
        """The body of a post that has none but in its files, which then need no other request."""
        texts, paths = [], post.stub_targets(found.text)
        found.is_truncated |= len(paths) > _MAX_ATTACHMENTS
        for path in paths[:_MAX_ATTACHMENTS]:
            with suppress(Gone, Denied, Disallowed):
                page = await visit.get(self.url + path)
                found.is_truncated |= len(page.body) > MAX_PART
                kind = page.headers.get("content-type", "")
                texts.append(post.attachment_text(path, page.body, kind))
                for file in (one for one in files if one.url == self.url + path):
                    file.data, file.is_body = page.body, bool(texts[-1])
        return [text for text in texts if text]


async def _archives_of(probe: Probe, listinfo: re.Match[str]) -> list[str]:
    """Where a list's information page says its archive is, and where Mailman puts it."""
    page = await probe.page()
    links = [link.url for link in links_in(page)] if page else []
    paths = [urlsplit(url).path for url in links if re.search("/(?:pipermail|private)/.", url)][:3]
    return [
        *(urljoin(probe.url, "/") + path.lstrip("/") for path in paths),
        f"{listinfo[1]}/pipermail/{listinfo[2]}/",
    ]


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]


def _is_index(page: Page, text: str) -> bool:
    return index.looks_like_index(text) and not page.asks_for_password


def _agrees(found: post.PipermailPost, item: Listed) -> bool:
    row = item.context
    if found.message_id and row["message_id"]:
        return found.message_id == str(row["message_id"])
    # Replies share a subject, so the time counts too.
    if item.time is not None and not post.may_be_time(found.printed_date, item.time, row["start"]):
        return False
    subjects = found.subject, row["subject"]
    return subjects[0] == subjects[1] or len(set(map(textfile.letters_of, subjects))) == 1
