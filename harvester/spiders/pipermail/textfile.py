"""Previews and headers of posts from a volume's text file, which is lossy and has no URLs."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from harvester.mail.headers import ids_in, references_of
from harvester.mail.message import MAX_PART
from harvester.parsing.charsets import decode_words, to_text
from harvester.parsing.dates import time_in, utc_offset_in
from harvester.spider import Listed
from harvester.spiders.pipermail.post import (
    PipermailPost,
    spelled_address,
    without_quoted_printable,
)

# "From " lines in bodies are not escaped, and a separator need not start a line. So a mail is
# known by the few headers that Pipermail keeps, with nothing else among them.
_START = re.compile(
    rb"From \S[^\n]{0,300}? "
    rb"((?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|\d\d?),? [^\n]{0,60}\d:\d\d[^\n]{0,40})\n"
    rb"((?:(?:From|Date|Subject|In-Reply-To|References|Message-I[Dd]):"
    rb"[^\n]*\n(?:[ \t][^\n]*\n)*+){3,6})\n"
)
_HEADER = re.compile(r"^([\w-]+):(.*(?:\n[ \t].*)*)", re.M)
_SPELLED_ADDRESS = re.compile(r"<[^<>\s@]+ \w{1,12} [^<>\s@]+>")
_NOT_COMPARED = bytes(code for code in range(128) if not chr(code).isalnum())
# The file's times are in an unknown zone, and zones differ by whole quarters of an hour.
_QUARTER, _WIDEST_ZONE = 900, 14 * 3600
_CROWD = 100
_PLACEHOLDER = "bogus@does.not.exist.com"
"""Written for a mail without a sender."""
T = TypeVar("T")
RowHeaders = tuple[str, list[str], str]
"""A mail's Message-ID, references and zone."""


@dataclass(slots=True)
class TextFileMail:
    letters: str
    """Of its subject."""
    message_id: str
    headers: dict[str, str]
    times: list[int]
    """The times in the "From " line and the Date header. Either may be that of a rebuild."""
    body: bytes
    charsets: Sequence[str]

    def utc_offset(self, row: Listed) -> str:
        """The sender's zone, unless the Date header is that of a rebuild."""
        return (
            utc_offset_in(self.headers.get("date", "").strip())
            if row.time in self.times[-1:]
            else ""
        )

    def post(self, row: Listed) -> PipermailPost:
        """The mail as a post. The subject comes from the index row, as the file lacks accents."""
        text = to_text(self.body, context=self.charsets)[:MAX_PART].strip("\n").rstrip()
        return PipermailPost(
            subject=row.context["subject"],
            author="",
            address=_address_in(decode_words(self.headers.get("from", ""))),
            printed_date="",
            message_id=self.message_id,
            in_reply_to="",
            text=without_quoted_printable(text, self.charsets),
        )


def _address_in(sender: str) -> str:
    """The address that the post's page shows, so that an author's erasure covers both."""
    if sender.endswith(")"):
        written = sender.partition(" (")[0]
    elif sender.endswith(">"):
        written = sender[:-1].rpartition("<")[2]
    else:  # Version 0.05 writes the name and then the address, with no mark between them.
        words = sender.split()
        written = " ".join(words[-1:] if "@" in "".join(words[-1:]) else words[-3:])
    return "" if written == _PLACEHOLDER else spelled_address(written)


def previews_in(mails: Sequence[TextFileMail], rows: Sequence[Listed]) -> dict[str, PipermailPost]:
    """The posts among a text file's mails that match an index row, by the row's key."""
    return {row.key: mail.post(row) for row, mail in pair(rows, mails)}


def headers_in(
    mails: Sequence[TextFileMail], rows: Sequence[Listed]
) -> tuple[dict[str, RowHeaders], bool]:
    """The headers of each paired row, and whether the file lacks newer rows."""
    headers = {
        row.key: (mail.message_id, _references(mail), mail.utc_offset(row))
        for row, mail in pair(rows, mails)
    }
    return headers, bool(rows) and rows[0].key not in headers


def _references(mail: TextFileMail) -> list[str]:
    """A mail's ancestors. Old mailers add an address to In-Reply-To, and Pipermail respells it."""
    references, in_reply_to = [
        ids_in(_SPELLED_ADDRESS.sub("", header)) if (header := mail.headers.get(name)) else []
        for name in ("references", "in-reply-to")
    ]
    return references_of(references, in_reply_to[:1], mail.message_id)


def mails_in(data: bytes, charsets: Sequence[str]) -> list[TextFileMail]:
    """The mails in a text file, without duplicates."""
    data = data.replace(b"\r\n", b"\n")
    mails: dict[Hashable, TextFileMail] = {}
    starts = list(_START.finditer(data))
    for start, following in zip(starts, [*starts[1:], None], strict=False):
        headers = {
            name.lower(): value
            for name, value in _HEADER.findall(to_text(start[2], context=charsets))
        }
        body = data[start.end() : following.start() if following else None]
        printed = (start[1].decode("latin-1"), headers.get("date", "").strip())
        message_id = headers.get("message-id", "").strip().strip("<>")
        times = [time for one in printed if (time := time_in(one)) is not None]
        letters = letters_of(decode_words(headers.get("subject", "")))
        # The second copy may be in another zone.
        is_same_as = letters, times[0] % _QUARTER if times else None, message_id or body.strip()
        mails[is_same_as] = TextFileMail(letters, message_id, headers, times, body, charsets)
    return list(mails.values())


def pair(
    rows: Sequence[Listed], mails: Sequence[TextFileMail]
) -> Iterator[tuple[Listed, TextFileMail]]:
    """Match index rows with mails, only where each fits the other and nothing else."""
    by_mark = _grouped(mails, _marks_of_mail)
    # Mails that share a subject and time with very many others are slow to pair, and never certain.
    crowds = [by_mark.pop(mark) for mark in list(by_mark) if mark and len(by_mark[mark]) > _CROWD]
    crowded = {id(mail) for crowd in crowds for mail in crowd}
    fitting = {
        row.key: {
            id(mail): mail for mail in by_mark.get(_mark_of_row(row), ()) if _is_near(row, mail)
        }
        for row in rows
    }
    claims = _grouped(rows, lambda row: fitting[row.key])
    for row in rows:
        if len(fits := fitting[row.key]) == 1:
            [(identity, mail)] = fits.items()
            if len(claims[identity]) == 1 and identity not in crowded:
                yield row, mail


def _mark_of_row(row: Listed) -> Hashable:
    subject, message_id = row.context["subject"], row.context["message_id"]
    return message_id or (letters_of(subject), (row.time or 0) % _QUARTER)


def _is_near(row: Listed, mail: TextFileMail) -> bool:
    return row.time is not None and any(abs(row.time - time) <= _WIDEST_ZONE for time in mail.times)


def _marks_of_mail(mail: TextFileMail) -> list[Hashable]:
    return [
        mail.message_id,
        *((mail.letters, clock) for clock in {time % _QUARTER for time in mail.times}),
    ]


def _grouped(
    things: Iterable[T], marks: Callable[[T], Iterable[Hashable]]
) -> dict[Hashable, list[T]]:
    groups: defaultdict[Hashable, list[T]] = defaultdict(list)
    for thing in things:
        for mark in marks(thing):
            groups[mark].append(thing)
    return groups


def letters_of(subject: str) -> str:
    """A subject's ASCII letters and digits: the text file folds lines and has "?" for accents."""
    return subject.encode("ascii", "ignore").translate(None, _NOT_COMPARED).decode()
