"""A volume's thread.html: its posts, with their UTC times and their places in threads."""

import re
from collections import Counter
from dataclasses import dataclass

from harvester.spiders.pipermail.markup import one_line

_ENTRY = re.compile(
    r"(?:<!--\d+ ([^\n<]*(?:<(?!!--)[^\n<]*)*) -->\s*)?"
    r'<LI>\s*<A HREF="(?:[^"<>]*/)?((\d{1,12})\.html)">([^<]*(?:<(?!/A>|LI>)[^<]*)*)</A>'
    r"(?:\s*<A NAME=[^<>]*>[^<]*</A>)?(?:\s*<I>([^<]*)</I>)?",
    re.I,
)
# A comment holds a chain of links from the thread's first post down to this one. Each is
# "time-", "time.number-" or "time/Message-ID-", and a Message-ID may itself hold dashes.
_LONGEST_LINK = 1100
_TIME = r"(?:\d{11}|-\d{10})"
_LINK = re.compile(
    rf"(({_TIME})(?:/(.*?)-(?={_TIME}(?:/|(?:\.\d+)?-(?:{_TIME}|$))|$)|(?:\.\d+)?-))"
)


@dataclass(slots=True)
class ThreadRow:
    file: str
    number: int
    subject: str
    author: str
    time: int | None
    message_id: str
    parent: "ThreadRow | None"
    root: "ThreadRow | None"
    key: str = ""


def rows_in(page: str, volume: str) -> list[ThreadRow]:
    """The rows of a thread.html, newest first."""
    rows: dict[int, ThreadRow] = {}
    by_chain: dict[str, ThreadRow] = {}
    for chain, file, number, subject, author in _ENTRY.findall(page):
        last, time, message_id = (_LINK.findall(chain[-_LONGEST_LINK:]) or [("", "", "")])[-1]
        parent = by_chain.get(chain.removesuffix(last)) if last else None
        row = ThreadRow(
            file,
            int(number),
            one_line(subject),
            one_line(author),
            int(time) if time else None,
            message_id.strip("<> "),
            parent,
            parent and (parent.root or parent),
        )
        if last:
            by_chain[chain] = rows.setdefault(row.number, row)
        else:
            rows.setdefault(row.number, row)
    ordered = sorted(rows.values(), key=lambda row: (row.time or 0, row.number))
    # A rebuild changes every number but keeps their order, and with it each rank.
    ranks: Counter[int | None] = Counter()
    for row in ordered:
        row.key = f"{volume}/{row.time}/{ranks[row.time]}"
        ranks[row.time] += 1
    return ordered[::-1]


def looks_like_listing(page: str) -> bool:
    return bool(re.search(r"date\.html#start|<a name=\"start\"", page, re.I))
