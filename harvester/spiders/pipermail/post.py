"""The parser of a Pipermail post's page."""

import binascii
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import unquote

from harvester.mail.message import MAX_PART
from harvester.parsing.attachments import AttachedFile, is_signature
from harvester.parsing.charsets import charsets_of, decode_words, to_text
from harvester.parsing.dated_paths import MONTHS
from harvester.parsing.dates import time_in
from harvester.parsing.html import text_of_html, unescape
from harvester.spiders.pipermail.markup import one_line, plain
from sheaf.mailtext import PART_MARKER

_BEGIN, _END = "<!--beginarticle-->", "<!--endarticle-->"
_MAX_HEAD = 16_000
_MAX_DATE = 100
_MAX_STUB = 4000
_H1 = re.compile("<H1>", re.I)
_SUBJECT = re.compile(r"<H1>(.*?)</H1>(?:\s*<B>(.*?)</B>)?", re.I | re.S)
_ADDRESS = re.compile(
    r'<A HREF="mailto:([^"?]*+)[^"]*+"(?:\s+TITLE=".{0,2000}?")?\s*>([^<]*)</A>', re.I | re.S
)
_DATE = re.compile(r"<I>([^<]*)</I>", re.I)
_IN_REPLY_TO = re.compile(r'"mailto:(?=[^"]*+")[^"]*?[?&;]In-Reply-To=([^"]*)"')
# The word for "@" is translated.
_SPELLED_ADDRESS = re.compile(r"(\S+) \S{1,12} ([\w-]+(?:\.[\w-]+)+|localhost)")
_STUB = re.compile(
    r"[^\n]{1,200}(?:\.\.\.|…) ?\n(?P<fields>(?:[^\n:]{1,30}: ?[^\n]*\n){0,6}?)"
    r"URL ?: ?<?\S{0,500}?/(?P<path>attachments/[^\s<>]+)>?",
    re.I,
)
_NOTICE = re.compile(rf"^(?![ \t]*[>|]){_STUB.pattern}", re.I | re.M)
_FIELD = re.compile(r"^[^\n:]*: ?(.*?) ?$", re.M)
_NO_NAME = re.compile(r"not available|\[.*\]|[^.]* [^.]*")
_QUOTED_PRINTABLE = re.compile(
    r"=20$|=3D|^.{60,75}[^=\n]=$|[a-z]=[89A-F][0-9A-F](?![0-9A-F])", re.M
)
_PRINTED = re.compile(r"(?<!\S)(\S+) +(\d\d?) (\d\d:\d\d:\d\d) (?:(\S+) )?(\d{4})$")
_BARE_EQUALS = re.compile(r"=(?![0-9A-F]{2}|$)", re.M)


@dataclass(slots=True)
class PipermailPost:
    subject: str
    author: str
    address: str
    printed_date: str
    message_id: str
    in_reply_to: str
    text: str
    is_truncated: bool = False


def post_in(body: bytes, content_type: str = "") -> PipermailPost | None:
    """The post on a page, or None if the page is no post or is cut off."""
    charsets = charsets_of(body.partition(_BEGIN.encode())[0], content_type)
    head, begun, rest = to_text(body, context=charsets).partition(_BEGIN)
    article, ended, _ = rest.rpartition(_END)
    start = _H1.search(head) if begun and ended else None
    head = head[start.start() :][:_MAX_HEAD] if start else ""
    if not (heading := _SUBJECT.match(head)):
        return None
    address = _ADDRESS.search(head, heading.end())
    date = _DATE.search(head, address.end() if address else heading.end())
    reply = _IN_REPLY_TO.search(head)
    # In angle brackets it is the post's own id, and bare it is its parent's.
    named = unescape(unquote(reply[1])).strip() if reply else ""
    text = plain(article[:MAX_PART]).replace("\r\n", "\n").strip("\n").rstrip()
    return PipermailPost(
        subject=one_line(heading[1]),
        author=one_line(heading[2] or ""),
        address=_address(address[2], unquote(address[1]), "Subject=" in head) if address else "",
        printed_date=one_line(date[1])[:_MAX_DATE] if date else "",
        message_id=named[1:].partition(">")[0] if named.startswith("<") else "",
        in_reply_to="" if named.startswith("<") else named,
        text=without_quoted_printable(text, charsets),
        is_truncated=len(article) > MAX_PART,
    )


def _address(shown: str, linked: str, links_to_list: bool) -> str:
    shown = one_line(shown)
    # A list that hides its authors' addresses shows its own.
    if shown == linked and (links_to_list or shown.partition("@")[2].startswith("lists.")):
        return ""
    return spelled_address(shown)


def spelled_address(shown: str) -> str:
    if match := _SPELLED_ADDRESS.fullmatch(shown):
        return f"{match[1]}@{match[2]}"
    return shown if "@" in shown and " " not in shown else ""


def without_quoted_printable(text: str, charsets: Sequence[str]) -> str:
    """Decode the paragraphs that are clearly quoted-printable, which old versions leave as is."""
    if "=" not in text or not any(sign in text for sign in ("=20\n", "=3D", "=\n", "=C3", "=E")):
        return text
    declared = [*re.findall(r'charset="?([\w-]+)', text)[:1], *charsets]
    return "\n\n".join(
        to_text(binascii.a2b_qp(part), context=declared)
        if "=" in part
        and part.isascii()
        and not _BARE_EQUALS.search(part)
        and _QUOTED_PRINTABLE.search(part)
        else part
        for part in text.split("\n\n")
    )


def stub_targets(text: str) -> list[str]:
    """The paths of a post's text attachments, if its body holds only "was scrubbed" notices."""
    if len(text) > _MAX_STUB or "/attachments/" not in text:
        return []
    parts = [part.strip() for part in PART_MARKER.split(text)]
    stubs = [_STUB.fullmatch(part) for part in parts if part and not part.startswith("Skipped ")]
    if not all(stubs):
        return []
    binary = re.compile(r": (?:application|image|audio|video)/")
    return [stub["path"] for stub in stubs if stub and not binary.search(stub["fields"])]


def files_in(text: str, archive_url: str) -> list[AttachedFile]:
    """The files that a post's notices link to. Mailman translates all but a notice's shape."""
    files, folder = dict[str, AttachedFile](), ""
    for notice in _NOTICE.finditer(text) if "/attachments/" in text else ():
        # The link names the host that the list had then, so only its path is used.
        file, values = (
            AttachedFile(url=archive_url + notice["path"]),
            _FIELD.findall(notice["fields"]),
        )
        if not values:  # The notice of an HTML part has no fields.
            file.media_type, file.is_body = "text/html", file.url.endswith((".html", ".htm"))
        elif len(values) == 1 or re.fullmatch(r"[\w.+-]+/[\w.+-]+", values[1]):
            file.name = "" if _NO_NAME.fullmatch(values[0]) else decode_words(values[0])
            file.media_type = values[1] if values[1:] else "text/plain"
            file.is_body = is_signature(file.media_type)
        # All of a post's files lie in one folder. Earlier notices were pasted from other posts.
        if folder != (folder := notice["path"].rpartition("/")[0]):
            files.clear()
        files[file.url] = file
    return [*files.values()]


def attachment_text(path: str, body: bytes, content_type: str = "") -> str:
    text = to_text(body, context=charsets_of(body, content_type))[:MAX_PART]
    if not path.endswith((".html", ".htm")):
        return "" if "\0" in text else text.strip()
    if text.lstrip().startswith("<tt>"):  # Mailman's default is to escape the sender's markup.
        text = plain(text).replace("\xa0", " ")
    return text_of_html(text)


def printed_time(printed: str, volume_start: int | None) -> int | None:
    """The time of the date printed on a page, or else the start of its volume.

    The volume also gives the month where its name is not English: languages disagree on some.
    """
    match = None if volume_start is None else _PRINTED.search(printed[:_MAX_DATE])
    if match and volume_start is not None and match[1][:3].lower() not in MONTHS:
        month = MONTHS[datetime.fromtimestamp(volume_start, UTC).month - 1]
        printed = f"{match[2]} {month} {match[5]} {match[3]} {match[4] or ''}"
    return time_in(printed) or volume_start


def may_be_time(printed: str, time: int, volume_start: int | None) -> bool:
    """Whether a page's printed date can be the time in its index row, allowing for its zone."""
    clock = re.search(r"\d:(\d\d):(\d\d)", printed)
    if not clock:
        return True
    if (int(clock[1]) * 60 + int(clock[2]) - time) % 900:
        return False
    read = printed_time(printed, volume_start)
    if read is None or read == volume_start:
        return True
    if re.search(r" (?:UTC|GMT) \d{4}$", printed):
        return read == time
    # Some pages are an hour off around a change to or from summer time.
    is_zoned = re.search(r" (?:[ECMP][SD]T|[CE]ES?T) ", printed)
    return abs(read - time) <= (3600 if is_zoned else 14 * 3600)
