"""Mail addresses in text, and their masked form: `north@…` for `north@example.org`."""

import re
from typing import Any

from msgspec.structs import replace

from sheaf.document import Document

MASK = "@…"
_DOMAIN = r"(?:[^\W_][\w-]{0,62}+\.){1,8}"
_SIGNED = re.compile(rf"@(?<=[\w+=\"'-]@)({_DOMAIN}[^\W\d_]{{2,24}})(?![^\W_])")
_ESCAPED = re.compile(rf"%40(?<=\w%40)({_DOMAIN}[^\W\d_]{{2,24}})(?![^\W_])")
# Archivers write "at", in the list's language. Only a likely ending tells that from "look at
# twisted.web", so two-letter endings that are mostly file types are left out.
_SPELLED = re.compile(
    rf" (?:at|AT|na|em|en|op|à|på|на|@|[(\[<]at[>\])]) (?!www\.)({_DOMAIN}(?i:"
    r"com|org|net|edu|gov|mil|int|info|biz|name|dev|app|xyz|email|online|tech|aero|coop|example"
    r"|(?!py|sh|so|js|md|rb|gz|db)[a-z]{2}))(?![\w/(-]|\.\w)"
)
_PROSE = re.compile(
    "look(?:s|ed|ing)?|point(?:s|ed|ing)?|available|found|hosted|lives?|located|archived|online"
    "|running|is|are|it|them|up|t?here|that|this|and|or|to|page|site|repository|documentation",
    re.I,
)
_LOCAL = re.compile(r"[\w.+=\"'-]+")
_WHOLE = re.compile(r"(\S+?)(?:@| \S{1,6} )[\w-]+(?:\.[\w-]+)+")


def without_addresses(text: str) -> tuple[str, list[str]]:
    """The text masked, and the addresses that it held."""
    found: list[str] = []

    def hide(match: re.Match[str]) -> str:
        if not (local := _local_part(match)):
            return match[0]
        found.append(f"{local}@{match[1]}")
        return MASK

    for sign, pattern in (("@", _SIGNED), ("%40", _ESCAPED), (".", _SPELLED)):
        if sign in text:
            text = pattern.sub(hide, text)
    return text, found


def masked(text: str) -> str:
    return without_addresses(text)[0] if "." in text else text


def with_at_signs(text: str) -> str:
    """Each spelled address as one word."""
    return _SPELLED.sub(lambda at: f"@{at[1]}" if _local_part(at) else at[0], text)


def masked_name(name: str, address: str) -> str:
    """An author without a name goes by the address, which any language may have spelled."""
    whole = _WHOLE.fullmatch(name) if len(name) < 320 else None
    if whole and address.startswith(f"{whole[1]}@"):
        return whole[1] + MASK
    return masked(name)


def masked_address(address: str) -> str:
    local, at, _ = address.partition("@")
    return masked(local) + MASK if at else masked_name(address, f"{address.partition(' ')[0]}@")


def masked_document(document: Document) -> Document:
    """Message-IDs and URLs stay: links and threads depend on them."""
    return replace(
        document,
        title=masked(document.title),
        text=masked(document.text),
        author=masked_name(document.author, document.address),
        address=masked_address(document.address),
        keywords=_masked_within(document.keywords),
        categories=_masked_within(document.categories),
        extra=_masked_within(document.extra),
    )


def _masked_within(value: Any) -> Any:
    if isinstance(value, dict):
        return {masked(key): _masked_within(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_masked_within(inner) for inner in value]
    return masked(value) if isinstance(value, str) else value


def _local_part(match: re.Match[str]) -> str:
    backwards = _LOCAL.match(match.string[max(0, match.start() - 64) : match.start()][::-1])
    local = backwards[0][::-1] if backwards else ""
    return "" if match.re is _SPELLED and _PROSE.fullmatch(local) else local
