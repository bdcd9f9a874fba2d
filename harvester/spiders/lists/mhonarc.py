"""MHonArc, whose pages carry each message's headers in comments."""

import re

from harvester.mail import headers
from harvester.parsing.charsets import decode_words
from harvester.parsing.dates import first_date
from harvester.parsing.html import text_of_html, unescape
from harvester.spiders.lists.indexes import IndexedArchiveSpider
from sheaf.document import Document
from sheaf.fields import ATTACHMENTS

_COMMENT = re.compile(r"<!--X-([\w-]+): ([^\n<]*?) ?-->")
_BODY_START = re.compile(r"<!--X-Body-of-Message-->|<!--X-Head-Body-Sep-End-->")
_OLD_BODY_START = re.compile(r"<!--X-Head-of-Message-End-->|<!--X-MsgBody-->")
_BODY_END = re.compile(r"<!--X-Body-of-Message-End-->|<!--X-MsgBody-End-->")
_SHOWN = re.compile(r"^(From|Date|In-reply-to|X-No-Archive|X-Archive) ?: ?(.*)", re.I | re.M)
# Its "ROT13" turns the 27 characters from @ to [ as well as the small letters.
_R13 = str.maketrans(
    "NOPQRSTUVWXYZ[@ABCDEFGHIJKLMnopqrstuvwxyzabcdefghijklm",
    "@ABCDEFGHIJKLMNOPQRSTUVWXYZ[abcdefghijklmnopqrstuvwxyz",
)


class MHonArcSpider(IndexedArchiveSpider):
    kind = "mhonarc"
    version = 2
    rank = 30
    message_name = re.compile(r"msg\d+\.(?:s?html?|php)")
    signature = re.compile(rb"<!-- MHonArc v|<!--X-Head-End-->")
    front_pages = ("maillist.html", "threads.html")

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
        message_id = said.get("Message-Id", "").strip("<> ")
        references = [value.strip("<> ") for name, value in comments if name == "Reference"]
        attachments = [value.rpartition("/")[2] for name, value in comments if name == "Derived"]
        body = text_of_html(text[start.end() : end.start()])
        return Document(
            url=url,
            title=decode_words(said.get("Subject", "")),
            text=body,
            author=author or headers.sender_in(hidden)[0],
            address="" if re.search(r"@x+$", address) else address,
            date=first_date(shown.get("date", ""), said.get("Date", "")),
            message_id=message_id,
            references=headers.references_of(references, [], message_id),
            hidden=headers.declines_archiving(body, shown),
            extra={ATTACHMENTS.name: attachments} if attachments else {},
        )
