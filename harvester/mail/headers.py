"""Parsers of mail headers, for raw messages and for the pages of archives."""

import re
from collections.abc import Mapping
from functools import lru_cache

from harvester.mail import emlx
from harvester.parsing.charsets import decode_words

MAX_REFERENCES = 50
MAX_RECIPIENTS = 100
MAX_LINE = 2000
_ENOUGH = 2**20
FIELD = rb"[!-9;-~]{1,76}[ \t]?:"
_KNOWN = re.compile(
    rb"^(from|to|date|subject|message-id|received|return-path|mime-version|delivered-to"
    rb"|content-type|dkim-signature|archived-at|(?:x|list)-[\w-]+) ?:",
    re.I | re.M,
)
LISTSERV_RULE = b"=" * 73
"""The line before each message in a LISTSERV log."""
# Exports and delivery agents may put their envelope line above the one that a mail has.
_OPENING = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:%b|%b[ \t\r]*\n)?" % (emlx.LENGTH, LISTSERV_RULE)
    + rb"(?:>*From (?!:)[^\n]*\n(?:>+From [^\n]*\n|From [^\n]*\d:\d\d[^\n]*\n){0,9})?\s*"
)
_BLANK_LINE = re.compile(rb"\n\r?\n")
_NO_ARCHIVE = re.compile(r"\s*(?:x-no-archive ?:[ \t]*yes|x-archive ?:[ \t]*no)\b", re.I)
_SPELLED = re.compile(r"([^\s@]+?)(?: at |_at_| ?\(a\) ?|@)([^\s@]+)")
_TRANSLATED = re.compile(r"\S+ [a-z]{2,3} [\w-]+(?:\.[\w-]+)+")
"""An address as Pipermail writes it, with another language's word for "at"."""
_OPAQUE = re.compile(r"""=\?[^?\s]*\?[bq]\?[^?]*\?=|"(?:[^"\\]|\\.)*+"|\((?!a\))[^()]*+\)""", re.I)
_FIRST_OF_SEVERAL = re.compile(r"[^@]*+@[\w-]++\.[^,;]*+(?=[,;].*@)")
_RECIPIENT = re.compile(rf"(?:{_OPAQUE.pattern}|<[^<>]*+>|[^,;])++", re.I)
_GROUP = re.compile(r"""\A[^"<(@:]*+:""")
_ADDRESSES = (
    re.compile(r"<+ ?(?:mailto:|@[^:<>]*+:)?([^<>]*?(?:@| at |_at_|\(a\))[^<>]*+)>*", re.I),
    re.compile(
        r"""(?:^|(?<=[\s\[(:"']))(?:mailto:|smtp:)?"""
        r"""([^\s@<>\[\]():;,"]++@[\w-]++(?:\.[\w-]++)++)(?![^\s\])";,'])""",
        re.I,
    ),
)


def head_span(raw: bytes) -> tuple[int, int]:
    """The offsets of a mail's first header, past any envelope line, and of its blank line."""
    opening = _OPENING.match(raw)
    start = opening.end() if opening else 0
    blank = _BLANK_LINE.search(raw, start)
    return start, blank.start() if blank else len(raw)


def split_head(raw: bytes) -> tuple[bytes, bytes]:
    """A mail's headers, and the rest of it from the blank line on."""
    start, end = head_span(raw)
    return raw[start:end], raw[end:]


def count_known(raw: bytes) -> int:
    """How many of the usual mail headers the bytes begin with."""
    head = split_head(raw[:_ENOUGH])[0]
    return len({name.lower() for name in _KNOWN.findall(head)}) if re.match(FIELD, head) else 0


def sender_in(header: str) -> tuple[str, str]:
    """The name and address in a From header. A missing name is the address's local part."""
    header = " ".join(header[:MAX_LINE].split())
    # What is quoted, encoded or a comment belongs to the name, unless no address lies outside.
    masked = _OPAQUE.sub(lambda part: "\0" * len(part[0]), header)
    plain = decode_words(header)
    name, address = (
        _around_address(header, masked)
        or (_around_address(plain, plain) if "<" not in masked else None)
        or _without_mail_address(plain)
    )
    name, address = decode_words(name).strip("\"' ").replace('\\"', '"'), decode_words(address)
    if (spelled := _SPELLED.fullmatch(address)) and "@" not in address:
        address = f"{spelled[1]}@{spelled[2]}"
    if not name or _SPELLED.fullmatch(name):
        spelled = _SPELLED.fullmatch(name.strip("<>") or address)
        name = spelled[1] if spelled else address
    return name, address if "@" in address else ""


def recipients_in(header: str) -> list[str]:
    """The mailboxes of a To or Cc header, each as `Name <address>` or as a bare address."""
    return [*_recipients(header[: MAX_LINE * 4])]


@lru_cache(256)
def _recipients(header: str) -> tuple[str, ...]:
    senders = (sender_in(_GROUP.sub("", one)) for one in _RECIPIENT.findall(header))
    mailboxes = (
        address if name == address.partition("@")[0] else f"{name} <{address}>"
        for name, address in senders
        if address
    )
    return tuple(dict.fromkeys(mailboxes))[:MAX_RECIPIENTS]


def _around_address(header: str, masked: str) -> tuple[str, str] | None:
    """The first address, and the name that stands before it or else after it."""
    end = first.end() if (first := _FIRST_OF_SEVERAL.match(masked)) else len(header)
    match = _ADDRESSES[0].search(masked, 0, end) or _ADDRESSES[1].search(masked, 0, end)
    if not match:
        return None
    before = header[: match.start()].rstrip(" [(:")
    name = before if before.strip("\"' ") else header[match.end() : end].strip(" ];,")
    if match.re is _ADDRESSES[1] and _TRANSLATED.fullmatch(name):
        name = ""
    is_comment = name.startswith("(") and name.endswith(")")
    name = name[1:-1] if is_comment else "" if name == ")" or name.startswith("mailto:") else name
    return name, header[match.start(1) : match.end(1)].strip("' ")


def _without_mail_address(header: str) -> tuple[str, str]:
    """The name and address of a sender whose address is local, missing or spelled out."""
    if match := re.match(r"([^<]*|\".*\" ?)<([^<>]*)>", header):
        return match[1], match[2]
    if match := re.fullmatch(r"([^()]*)\((.*)\)", header):
        return match[2], match[1]
    return ("", header) if _SPELLED.fullmatch(header) else (header, "")


def declines_archiving(text: str, fields: Mapping[str, str] = {}) -> bool:
    """Whether a sender asks not to be archived, in a header or, as on Usenet, the first line.

    `fields` has the headers, by names in lower case. Like Mailman, it takes an X-No-Archive of
    any value for a request, though not a plain "no".
    """
    no_archive, archive = fields.get("x-no-archive", "no"), fields.get("x-archive", "")
    is_in_header = no_archive.strip().lower() != "no" or archive.strip().lower() == "no"
    return is_in_header or bool(_NO_ARCHIVE.match(text))


def ids_in(header: str) -> list[str]:
    ids = re.findall(r"<([^<>]{1,998})>", header)
    if not ids and len(header.split()) == 1:
        ids = [header[:998].strip("<> \t\r\n")]
    return [id for id in ("".join(id.split()) for id in ids) if id]


def references_of(references: list[str], in_reply_to: list[str], own: str) -> list[str]:
    """The ids of a mail's ancestors, oldest first.

    References outranks In-Reply-To, where old mailers also put an address.
    """
    parents = sorted(set(in_reply_to) & set(references)) or in_reply_to[-1:]
    chain = [id for id in dict.fromkeys([*references, *parents]) if id != own]
    return chain if len(chain) <= MAX_REFERENCES else [chain[0], *chain[1 - MAX_REFERENCES :]]
