"""Mail addresses in text, and their masked form: `north@…` for `north@example.org`."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from sheaf.document import Document

MASK = "@…"
_LABEL = r"[^\W_][\w-]{0,62}"
_DOMAIN = rf"((?:{_LABEL}+\.){{1,8}}[^\W\d_]{{2,24}})(?![^\W_])"
_SIGNED = [
    ("@", re.compile(rf"@(?<=[\w+=\"'-]@){_DOMAIN}")),
    ("%", re.compile(rf"%40(?<=\w%40){_DOMAIN}")),
    ("#", re.compile(rf"&#(?:0?64|x40);{_DOMAIN}")),
]

# Archivers write "at", in the list's language. Only a likely ending tells that from "look at
# twisted.web", so two-letter endings that are mostly file types are left out.
_ENDING = (
    r"(?i:com|org|net|edu|gov|mil|int|info|biz|name|dev|app|xyz|email|online|tech|aero|coop|example"
    r"|(?!py|sh|so|js|md|rb|gz|db)[a-z]{2})"
)
_WRAP = r"[ \r]{0,2}\n[>| \t]{0,20}+"
_GAP = rf"(?:{_WRAP}|[ \xa0]{{1,2}})"
_BROKEN = rf"\*\*|{_WRAP}(?=com|org|net|edu)"
_DOT_WORD = rf"{_GAP}(?:dot|DOT){_GAP}| ?[(\[<{{](?:dot|DOT)[)\]>}}] ?|[_-](?:dot|DOT)[_-]"
_DOT = re.compile(rf"\.(?:{_BROKEN})?|{_DOT_WORD}")
_LAST = rf"{_ENDING}(?![\w/-]|\.\w|\((?!mailto)|{_DOT_WORD})"
# Endings are far fewer than spaces, so a scan finds those, and then looks back for an "at".
_ENDS = re.compile(rf"\.(?:(?=[a-zA-Z]{{2,7}}+(?![\w/-]))|{_BROKEN}){_LAST}")
_ENDS_AFTER_WORD = [
    re.compile(rf"{dot}(?<![a-zA-Z]...)[)\]>}}_-]?{_GAP}?{_LAST}") for dot in ("dot", "DOT")
]
_LOOK_BACK = 100
_SPELLED = re.compile(
    rf"(?=[\s(\[<{{|@_-])(?:{_GAP}(?P<word>at|AT|na|em|en|op|à|på|на){_GAP}"
    rf"|{_GAP}?(?:[(\[<{{|] ?(?:at|AT|@) ?[)\]>}}|]|\(a\)|_(?:at|AT)_|-(?:at|AT)-|@){_GAP}?)"
    rf"(?!www\.)(?P<domain>(?:{_LABEL}(?:{_DOT.pattern})){{1,8}}{_ENDING})\Z"
)
_USUAL = re.compile(rf" (?P<word>at) (?!www\.)(?P<domain>(?:{_LABEL}+\.){{1,8}}[a-zA-Z]+)")
_PROSE = re.compile(
    "look(?:s|ed|ing)?|point(?:s|ed|ing)?|available|found|hosted|lives?|located|archived|online"
    "|running|over|provided|is|are|it|them|up|t?here|that|this|and|or|to|page|site|repository|documentation",
    re.I,
)
_LINE_BREAKS = re.compile(r"\n[>| \t]*")
_LOCAL = re.compile(r"[\w.+=\"'-]+")
_WHOLE = re.compile(r"(\S+?)(?:@| \S{1,6} )[\w-]+(?:\.[\w-]+)+")
_NAME_DOMAIN = re.compile(_DOMAIN)

# A URL up to an @ that belongs to a login, or to a part of its path.
_LOGIN = re.compile(r"[^\s/?#@<>]+")
_PATH = re.compile(r"[^\s?#<>\"(),;]+")
_PERSONAL_PATH = re.compile(
    r"(?:options|unsub\w*|confirm|users?|people|members?|profiles?)/|\d{5}[^/]*$|/mailto:", re.I
)
_FILE_NAME = re.compile(rf"\.(?!{_ENDING}$)\w+$")


def without_addresses(text: str) -> tuple[str, list[str]]:
    """The text masked, with its lines kept, and the addresses that it held."""
    found: list[str] = []

    def hide(match: re.Match[str]) -> str:
        if not (local := _local_part(match)):
            return match[0]
        found.append(f"{local}@{match[1]}")
        return match[0] if _is_part_of_link(match, local) else MASK

    for sign, pattern in _SIGNED:
        if sign in text:
            text = pattern.sub(hide, text)
    pieces, done = [], 0
    for match, local, domain in _spelled_in(text):
        found.append(f"{local}@{domain}")
        pieces += [text[done : match.start()], MASK, *_LINE_BREAKS.findall(match[0])]
        done = match.end()
    return "".join([*pieces, text[done:]]) if pieces else text, found


def masked(text: str) -> str:
    return without_addresses(text)[0] if "." in text or "dot" in text or "DOT" in text else text


def with_at_signs(text: str) -> str:
    """The text with each `north at example.org` rewritten as `north@example.org`."""
    for match, _, domain in reversed([*_spelled_in(text)]):
        text = f"{text[: match.start()]}@{domain}{text[match.end() :]}"
    return text


def masked_name(name: str, address: str) -> str:
    """An author's name, masked also where it spells the author's address or its domain."""
    whole = _WHOLE.fullmatch(name) if len(name) < 320 else None
    if whole and address.startswith(f"{whole[1]}@"):
        return whole[1] + MASK
    name = masked(name)
    if "." in name and address:
        return _NAME_DOMAIN.sub(lambda one: "…" if _is_domain_of(address, one[0]) else one[0], name)
    return name


def masked_address(address: str) -> str:
    local, at, _ = address.partition("@")
    return masked(local) + MASK if at else masked_name(address, f"{address.partition(' ')[0]}@")


def gives_away(message_id: str, address: str) -> bool:
    """Whether a Message-ID may hold its author's address, or the masked part of it."""
    local, at, domain = address.lower().partition("@")
    site = ".".join(domain.split(".")[-2:])
    return not at or site in message_id.lower() or f"{local}@" in message_id.lower()


def masked_document(document: Document) -> Document:
    """A copy with addresses masked. `disclosure` masks the URL and the Message-IDs."""
    shown = with_texts(document, masked)
    shown.author = "; ".join(masked_name(one, document.address) for one in document.authors)
    shown.address, shown.to, shown.cc = masked_address(document.address), [], []
    for file in shown.attachments:  # A hash would confirm a guess at a masked address.
        file.sha256 = file.url = ""
    return shown


def with_texts(document: Document, change: Callable[[str], str]) -> Document:
    """A copy with each of its free texts changed."""
    return replace(
        document,
        title=change(document.title),
        text=change(document.text),
        keywords=_changed_within(document.keywords, change),
        categories=_changed_within(document.categories, change),
        attachments=[
            replace(one, name=change(one.name), url=change(one.url)) for one in document.attachments
        ],
        extra=_changed_within(document.extra, change),
    )


def _changed_within(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {change(key): _changed_within(inner, change) for key, inner in value.items()}
    if isinstance(value, list):
        return [_changed_within(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value


def _spelled_in(text: str) -> Iterator[tuple[re.Match[str], str, str]]:
    """Each spelled address from its "at" on, with its local part and its plain domain."""
    done = 0
    ends = [*map(re.Match.end, _ENDS.finditer(text))]
    for pattern in _ENDS_AFTER_WORD:
        if pattern.search(text):
            ends = sorted([*ends, *map(re.Match.end, pattern.finditer(text))])
    for end in ends:
        first = max(done, end - _LOOK_BACK)
        usual = text.rfind(" at ", first, end)
        match = _USUAL.fullmatch(text, usual, end) if usual >= 0 else None
        if not (match and (local := _local_part(match))):
            match = _SPELLED.search(text, first, end)
            local = _local_part(match) if match else ""
        if match and local and not _is_other_than_address(match, local):
            done, domain = end, match["domain"]
            yield match, local, domain if match.re is _USUAL else _DOT.sub(".", domain)


def _is_other_than_address(match: re.Match[str], local: str) -> bool:
    if match["word"]:
        is_enclosed = match.string.endswith(("<", "mailto:"), 0, match.start() - len(local))
        return bool(_PROSE.fullmatch(local)) and not is_enclosed
    # As in "ask @north.example", or a decorator at the start of a line.
    before, at, after = match[0].partition("@")
    if at and before and after[0].isalnum():
        return "\n" not in before or not after.endswith((".com", ".org", ".net", ".edu"))
    return _is_part_of_link(match, local)


def _local_part(match: re.Match[str]) -> str:
    backwards = _LOCAL.match(match.string[max(0, match.start() - 64) : match.start()][::-1])
    return backwards[0][::-1] if backwards else ""


def _is_part_of_link(match: re.Match[str], local: str) -> bool:
    """Whether a match in a URL is a login, a folder or a file name, and so no mail address."""
    text, start = match.string, match.start()
    following = text[match.end() : match.end() + 1]
    if following == ":" and local in ("git", "hg", "svn"):
        return True
    if (scheme := text.rfind("://", max(0, start - 500), start)) < 0:
        return False
    if _LOGIN.fullmatch(text, scheme + 3, start):
        return match[0][0] == "@" and following != "@"
    if not _PATH.fullmatch(text, scheme + 3, start) or _PERSONAL_PATH.search(text, scheme, start):
        return False
    return following == "/" or bool(_FILE_NAME.search(match[0]))


def _is_domain_of(address: str, domain: str) -> bool:
    return domain.lower().removeprefix("www.") in address.lower().rpartition("@")[2]
