"""Parsers of mail headers, for raw messages and for the pages of archives."""

import re
from collections.abc import Mapping

from harvester.parsing.charsets import decode_words

MAX_REFERENCES = 50
MAX_LINE = 2000
_ENOUGH = 2**20
FIELD = rb"[!-9;-~]{1,76}[ \t]?:"
_KNOWN = re.compile(
    rb"^(from|to|date|subject|message-id|received|return-path|mime-version|delivered-to"
    rb"|content-type|dkim-signature|x-[\w-]+) ?:",
    re.I | re.M,
)
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:>?From [^\n]*\n\s*)?")
_BLANK_LINE = re.compile(rb"\n\r?\n")
_NO_ARCHIVE = re.compile(r"\s*(?:x-no-archive ?:[ \t]*yes|x-archive ?:[ \t]*no)\b", re.I)
_SPELLED = re.compile(r"([^\s@]+?)(?: at |_at_| ?\(a\) ?|@)([^\s@]+)")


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
    if match := re.match(r"([^<]*|\".*\" ?)<([^<>]*)>", header):
        name, address = match.groups()
    elif match := re.fullmatch(r"([^()]*)\((.*)\)", header):
        address, name = match.groups()
    else:
        name, address = ("", header) if _SPELLED.fullmatch(header) else (header, "")
    name, address = decode_words(name).strip("\"' ").replace('\\"', '"'), address.strip()
    if (spelled := _SPELLED.fullmatch(address)) and "@" not in address:
        address = f"{spelled[1]}@{spelled[2]}"
    if not name or _SPELLED.fullmatch(name):
        spelled = _SPELLED.fullmatch(name or address)
        name = spelled[1] if spelled else address
    return name, address if "@" in address else ""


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
