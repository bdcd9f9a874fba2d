"""Writes posts as the pages of a Pipermail archive."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from html import escape
from itertools import groupby
from urllib.parse import quote


@dataclass
class DemoPost:
    number: int
    time: datetime
    subject: str
    author: str
    address: str
    text: str
    message_id: str
    in_reply_to: str = ""

    @property
    def volume(self) -> str:
        return f"{self.time:%Y-%B}"

    @property
    def path(self) -> str:
        return f"{self.volume}/{self.number:06}.html"


def render(name: str, posts: Sequence[DemoPost]) -> dict[str, str]:
    """The pages, by their paths."""
    pages, rows = {}, []
    in_order = sorted(posts, key=lambda post: (post.time, post.number))
    for volume, grouped in groupby(in_order, lambda post: post.volume):
        members = list(grouped)
        pages[f"{volume}/thread.html"] = _listing(volume, members)
        pages[f"{volume}.txt"] = text = "".join(map(_as_mail, members))
        pages |= {post.path: _post(name, post) for post in members}
        rows.append(
            f'<tr><td>{volume}:</td><td><A href="{volume}/thread.html">[ Thread ]</a></td>'
            f'<td><A href="{volume}.txt">[ Text {len(text) // 1000} KB ]</a></td></tr>\n'
        )
    table = f"<h1>The {name} Archives</h1>\n<table border=3>\n{''.join(reversed(rows))}</table>"
    return pages | {"index.html": _page(f"The {name} Archives", table)}


def _page(title: str, body: str) -> str:
    charset = '<META http-equiv="Content-Type" content="text/html; charset=utf-8">'
    head = f"<HEAD><TITLE>{escape(title)}</TITLE>{charset}</HEAD>"
    return f"<HTML>\n{head}\n<BODY>\n{body}\n</BODY></HTML>\n"


def _listing(volume: str, posts: Sequence[DemoPost]) -> str:
    replies: dict[str, list[DemoPost]] = {}
    earlier: set[str] = set()
    for post in posts:
        replies.setdefault(post.in_reply_to if post.in_reply_to in earlier else "", []).append(post)
        earlier.add(post.message_id)

    def entries(parent: str, chain: str, depth: int) -> Iterator[str]:
        for post in replies.pop(parent, []):
            links = f"{chain}{int(post.time.timestamp()):011}.{post.number}-"
            yield (
                f'<!--{min(depth, 3)} {links} -->\n<LI><A HREF="{post.number:06}.html">'
                f'{escape(post.subject)}\n</A><A NAME="{post.number}">&nbsp;</A>\n'
                f"<I>{escape(post.author)}\n</I>\n"
            )
            if post.message_id in replies:
                yield from ("<UL>\n", *entries(post.message_id, links, depth + 1), "</UL>\n")

    heading = f'<a name="start"></A><h1>{volume} Archives by thread</h1>'
    return _page(f"{volume} by thread", f"{heading}\n<ul>\n{''.join(entries('', '', 0))}</ul>")


def _post(name: str, post: DemoPost) -> str:
    reply = f"Subject={quote(post.subject)}&In-Reply-To={quote(f'<{post.message_id}>')}"
    return _page(
        post.subject,
        f"<H1>{escape(post.subject)}</H1>\n<B>{escape(post.author)}</B>\n"
        f'<A HREF="mailto:{name}%40example.org?{reply}" TITLE="{escape(post.subject)}">'
        f"{escape(post.address.replace('@', ' at '))}\n</A><BR>\n"
        f"<I>{post.time:%a %b %d %H:%M:%S UTC %Y}</I>\n<HR>\n"
        f"<!--beginarticle-->\n<PRE>{escape(post.text)}\n</PRE>\n<!--endarticle-->\n"
        '<HR><a href="thread.html">[ thread ]</a>',
    )


def _as_mail(post: DemoPost) -> str:
    sender = post.address.replace("@", " at ")
    parent = f"In-Reply-To: <{post.in_reply_to}>\n" if post.in_reply_to else ""
    return (
        f"From {sender}  {post.time.ctime()}\nFrom: {sender} ({post.author})\n"
        f"Date: {post.time:%a, %d %b %Y %H:%M:%S +0000}\nSubject: {post.subject}\n"
        f"{parent}Message-ID: <{post.message_id}>\n\n{post.text}\n\n"
    )
