"""MHonArc, whose pages carry each message's headers in comments."""

import asyncio
import re
from collections import defaultdict
from pathlib import Path
from urllib.parse import quote, unquote

from harvester.links import Link, entries_in, folder_of, is_listing, linked_url
from harvester.mail import headers
from harvester.parsing.attachments import AttachedFile, attach
from harvester.parsing.charsets import decode_words
from harvester.parsing.dates import first_date, utc_offset_in
from harvester.parsing.html import text_of_html, unescape
from harvester.spiders.lists.indexes import PAGE_SUFFIX, IndexedArchiveSpider, plain
from harvester.spiders.lists.mail_folders import has_known_layout
from harvester.visit import Gone, Page, Probe, Visit
from sheaf.document import Document

_COMMENT = re.compile(r"<!--X-([\w-]+): ([^\n<]*?) ?-->")
_BODY_START = re.compile(r"<!--X-Body-of-Message-->|<!--X-Head-Body-Sep-End-->")
_OLD_BODY_START = re.compile(r"<!--X-Head-of-Message-End-->|<!--X-MsgBody-->")
_BODY_END = re.compile(r"<!--X-Body-of-Message-End-->|<!--X-MsgBody-End-->")
_SHOWN = re.compile(
    r"^(From|To|Cc|Date|Subject|Message-id|References|In-reply-to|X-No-Archive|X-Archive) ?: ?(.*)",
    re.I | re.M,
)
_HEADING = re.compile(
    r"<!--X-Subject-Header-Begin-->\s*+(.{0,4000}?)(?:</h\d>|<!--X-)", re.S | re.I
)
_ID = re.compile(r"<([^<>\s]+)>")
# A message's name is the archive's prefix, a number of five digits or more, and its extension.
_MESSAGE = re.compile(r"(.{0,200}?)(\d{5,12})(\.\w+)(?:\.gz)?")
_USUAL = re.compile(rf"msg\d+{PAGE_SUFFIX}")
_INCLUDED = re.compile(rb'<!--#include (?:virtual|file)="([\w.-]+\d{5}\.\w+)"')
_INLINE = re.compile(rb'<!--X-Subject-Header-Begin-->.{0,200}?<a name="(\d{5,12})"', re.S | re.I)
_FRAME = re.compile(rb"""<i?frame\s[^<>]{0,500}?src=["']?([\w.-]+\d{5}[\w.]+)""", re.I)
_NAVIGATION = re.compile(rb"<!--X-(Top|Bot)PNI-->.{0,20000}?<!--X-\1PNI-End-->", re.S)
_MAX_FRAMES = 4
_CROSSED = re.compile(r"@x+>?$")
_ATTACHMENT = re.compile(r'Attachment:\s*+<a href="([^"<>]{1,2000})"[^<>]{0,99}><tt>([^<>]*)', re.I)
_IMAGE = re.compile(r'<a href="([^"<>]{1,2000})" [^<>]{0,99}><img src="\1"', re.I)
_SIGNATURE = re.compile(r"^(?:signature\.asc|smime\.p7s|pgp\w+\.pgp)$")
# Its "ROT13" turns the 27 characters from @ to [ as well as the small letters.
_R13 = str.maketrans(
    "NOPQRSTUVWXYZ[@ABCDEFGHIJKLMnopqrstuvwxyzabcdefghijklm",
    "@ABCDEFGHIJKLMNOPQRSTUVWXYZ[abcdefghijklmnopqrstuvwxyz",
)


class MHonArcSpider(IndexedArchiveSpider):
    kind = "mhonarc"
    version = 2
    rank = 30
    message_name = re.compile(rf"(?:msg\d+|.*[^\d.]0\d{{4}}){PAGE_SUFFIX}")
    signature = re.compile(rb"<!-- MHonArc v|<!--X-Head-End-->")
    front_pages = ("maillist.html", "threads.html")

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        url, task = await super().recognise(probe), probe.task
        # Sympa keeps the mail itself beside its pages, which are templates.
        if url and task.is_local and not task.kind:
            return None if await asyncio.to_thread(has_known_layout, Path(task.address)) else url
        return url

    @classmethod
    def messages_in(cls, page: Page, entries: dict[str, Link]) -> list[Link]:
        """The pages named msg00000.html and so on, or else the largest series of such names."""
        if usual := [link for name, link in entries.items() if _USUAL.fullmatch(name)]:
            return usual
        if not (is_listing(page) or cls.signature.search(page.body)):
            return []
        indexes = [page.url, *(one for one in entries if one.startswith(("maillist.", "threads.")))]
        suffixes = {"." + one.removesuffix(".gz").rpartition(".")[2] for one in indexes}
        series = defaultdict(list)
        for name, link in entries.items():
            parts = _MESSAGE.fullmatch(name)
            if parts and (parts[3] in suffixes or re.fullmatch(PAGE_SUFFIX, parts[3])):
                series[parts[1], parts[3]].append(link)
        if series:
            return max(series.values(), key=len)
        # An index in the style of a blog has the server include each message's page.
        names = [name.decode() for name in _INCLUDED.findall(page.body)]
        names += [f"msg{number.decode()}.html" for number in _INLINE.findall(page.body)]
        return [Link(folder_of(page.url) + name, "") for name in names]

    async def is_cut_short(self, messages: list[Link], visit: Visit) -> bool:
        """Whether the oldest listed message leads to an older one, as with -idxsize alone."""
        oldest = min(messages, key=_number_of, default=None)
        if not (oldest and _number_of(oldest)):
            return False
        try:
            page = await plain(await visit.get(oldest.url))
        except Gone:
            return False
        page.body = b"".join(part[0] for part in _NAVIGATION.finditer(page.body))
        return any(
            _MESSAGE.fullmatch(name) and _number_of(link) < _number_of(oldest)
            for name, link in entries_in(page).items()
        )

    async def message_page(self, url: str, visit: Visit) -> Page:
        """The page at a URL, or the message in one of its frames."""
        outer = page = await super().message_page(url, visit)
        if self.signature.search(outer.body):
            return outer
        for name in _FRAME.findall(outer.body)[:_MAX_FRAMES][::-1]:
            visit.validators = {}  # The frameset stays as it is when its message changes.
            name = name.decode().removesuffix(".gz") + (".gz" if url.endswith(".gz") else "")
            page = await plain(await visit.get(folder_of(url) + name))
            if self.signature.search(page.body):
                break
        return page

    def document_in(self, text: str, url: str) -> Document | None:
        start = _BODY_START.search(text) or _OLD_BODY_START.search(text)
        if not (start and (end := _BODY_END.search(text, start.end()))):
            return None
        head = text[: start.start()]
        comments = [(name, unescape(value)) for name, value in _COMMENT.findall(head)]
        said = dict(reversed(comments))
        printed = text_of_html(head.rpartition("<!--X-Head-of-Message-->")[2])
        shown = {name.lower(): value for name, value in _SHOWN.findall(printed)}
        hidden = said.get("From") or said.get("From-R13", "").translate(_R13)
        # The page shows the address as the archive wants it seen, which may be not at all.
        author, address = headers.sender_in(shown.get("from", ""))
        message_id = said.get("Message-Id", shown.get("message-id", "")).strip("<> ")
        references = [value.strip("<> ") for name, value in comments if name == "Reference"]
        if not comments:  # As with -noprintxcomments.
            references = _ID.findall(shown.get("references", "") + shown.get("in-reply-to", ""))
        heading = text_of_html(match[1]) if (match := _HEADING.search(head)) else ""
        body = text_of_html(markup := text[start.end() : end.start()])
        to, cc = (
            [one for one in headers.recipients_in(shown.get(name, "")) if not _CROSSED.search(one)]
            for name in ("to", "cc")
        )
        post = Document(
            url=url,
            title=decode_words(said.get("Subject", shown.get("subject", heading))),
            text=body,
            author=author or headers.sender_in(hidden)[0],
            address="" if _CROSSED.search(address) else address,
            to=to,
            cc=cc,
            date=first_date(shown.get("date", ""), said.get("Date", "")),
            utc_offset=utc_offset_in(shown.get("date") or said.get("Date", "")),
            message_id=message_id,
            references=headers.references_of(references, [], message_id),
            hidden=headers.declines_archiving(body, shown),
        )
        derived = [value for name, value in comments if name == "Derived"] if comments else None
        return attach(post, _files_in(markup, derived, url))


def _files_in(markup: str, derived: list[str] | None, url: str) -> list[AttachedFile]:
    """The files that the comments name or, on a page without comments, that the body links to."""
    links = {unescape(target): unescape(name) for target, name in _ATTACHMENT.findall(markup)}
    # A link may have a prefix (-attachmenturl), and a comment may name a folder (`subdir`).
    targets = [*links, *map(unescape, _IMAGE.findall(markup))]
    paths = [
        next((one for one in targets if f"/{unquote(one)}".endswith(f"/{path}")), quote(path))
        for path in (one.rpartition("/")[2] if one[:1] == "/" else one for one in derived or ())
        if not _MESSAGE.fullmatch(path) or any(one.endswith(path) for one in targets)
    ]
    folders = tuple(f"{path}/" for path in derived or ())
    paths += [one for one in targets if derived is None or one.startswith(folders)]
    return [
        AttachedFile(
            links.get(path, ""),
            url=linked_url(url, path),
            is_body=bool(_SIGNATURE.search(links.get(path, ""))),
        )
        for path in dict.fromkeys(paths)
        if "." in path.rpartition("/")[2]
    ]


def _number_of(link: Link) -> int:
    return int(parts[2]) if (parts := _MESSAGE.fullmatch(link.name)) else 0
