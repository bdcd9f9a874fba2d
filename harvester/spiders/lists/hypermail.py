"""Hypermail, whose pages carry each message's headers in comments."""

import re

from harvester.links import folder_of
from harvester.mail import headers
from harvester.parsing.attachments import AttachedFile, attach, is_signature
from harvester.parsing.charsets import decode_words
from harvester.parsing.dates import first_date, utc_offset_in
from harvester.parsing.html import text_of_html, unescape
from harvester.spiders.lists.indexes import IndexedArchiveSpider
from sheaf.document import Document

_COMMENT = re.compile(r'<!-- (\w+)="([^\n]{0,1000}?)" -->')
_FURNITURE = re.compile(
    r'\A.{0,400}?<address class="headers">.*?</address>|<span id="received">[^\n]{0,200}?</span>',
    re.S,
)
_FILE = re.compile(
    r"(?:<li>\s?([\w.+-]{1,99}/[\w.+-]{1,99}) [^<>]{0,99}<a href|<img src)="
    r'"[^"<>]{0,500}?(att-\w{1,20}/[^"<>/]{1,500})"[^<>]{0,600}>([^<>]{0,500}(?=</a>))?',
    re.I,
)


class HypermailSpider(IndexedArchiveSpider):
    kind = "hypermail"
    version = 2
    rank = 31
    message_name = re.compile(r"(?:\d{4,}|[0-9a-f]{16})\.s?html?")
    signature = re.compile(rb'(?:content="|>)hypermail \d|<!-- body="start" -->', re.I)
    front_pages = ("date.html", "thread.html")

    def document_in(self, text: str, url: str) -> Document | None:
        head, _, rest = text.partition('<!-- body="start" -->')
        body, ended, _ = rest.rpartition('<!-- body="end" -->')
        if not ended:
            return None
        said = {name: unescape(value) for name, value in reversed(_COMMENT.findall(head))}
        name = said.get("name", "").replace("<", "(").replace(">", ")")
        author, address = headers.sender_in(f"{name} <{said.get('email', '')}>")
        message_id, parent = _id(said.get("id", "")), _id(said.get("inreplyto", ""))
        files, body = _files_in(body, url), text_of_html(_FURNITURE.sub("", body))
        post = Document(
            url=url,
            title=decode_words(said.get("subject", "")),
            text=body,
            author=author,
            address=address,
            date=first_date(
                _iso(said.get("isosent", "")),
                said.get("sent", ""),
                _iso(said.get("isoreceived", "")),
                said.get("received", ""),
            ),
            utc_offset=utc_offset_in(said.get("sent", "")),
            message_id=message_id,
            references=headers.references_of([parent] if parent else [], [], message_id),
            hidden=headers.declines_archiving(body),
        )
        return attach(post, files)


def _files_in(body: str, url: str) -> list[AttachedFile]:
    """The files in the message's own folder, such as att-0114/ for 0114.html."""
    own = f"att-{url.rpartition('/')[2].partition('.')[0]}/"
    files = {}
    for kind, path, label in _FILE.findall(body):
        if (path := unescape(path)).startswith(own):
            # A file without a name is stored as 01-part, and its link says "stored".
            name = unescape(label) if "." in label else re.sub(r"^\d\d-", "", path[len(own) :])
            is_body = is_signature(kind) or (kind == "text/html" and name.startswith("part"))
            files[path] = AttachedFile(name, kind, url=folder_of(url) + path, is_body=is_body)
    return [*files.values()]


def _id(text: str) -> str:
    """A Message-ID, or "" for the subject that Hypermail writes when In-Reply-To is missing."""
    text = text.strip("<> ")
    text = text if "@" in text else "@".join(text.rsplit("_at_", 1))
    return "" if " " in text else text


def _iso(digits: str) -> str:
    return re.sub(r"^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)$", r"\1-\2-\3T\4:\5:\6", digits)
