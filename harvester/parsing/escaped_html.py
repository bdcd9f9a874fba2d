"""Plain-text fields into which HTML was pasted, as in many records and feeds."""

import html
import re
from html.entities import html5

from harvester.parsing.html import replaced, text_of_html, unescape

_FORMATTING = (
    "a|abbr|b|big|blockquote|bold|center|cite|code|d[dlt]|div|em|font|h[1-6]|i|inf|italic|li|[ou]l"
    "|pre|q|s|scp?|small|span|strike|strong|su[bp]|table|tbody|thead|t[dhrt]|u|p|html|body"
)
_ATTRIBUTES = r"""(?:\s++[\w:-]++\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|[^\s<>]++))*+\s*+"""
# A lone <b> or <T> is no proof of HTML: it may be an average, or a type.
_PROOF = re.compile(
    rf"</(?:{_FORMATTING}|\w+:[\w-]+)>|<(?:br|hr|img|p(?=[\s/])){_ATTRIBUTES}/?>|(?:\A|\.\s?)<p>",
    re.I,
)
_SPECIAL = re.compile(
    rf"<(?P<slash>/?)(?:\w+:)?(?P<tag>[a-z][\w-]*+){_ATTRIBUTES}/?>|<!--[^<>]*+>|&#?\w+;|[<&\n]",
    re.I,
)
_VOID = {"br", "hr", "img", "p", "li"}
_REFERENCE = re.compile(r"&(?:#\d+|#[xX][\da-fA-F]+|(\w+));")


def plain_text(field: str) -> str:
    """The field without its tags and entities. Text such as `a < b` and `R&D;` stays."""
    if "<" not in field and "&" not in field:
        return field
    if not _PROOF.search(field):
        field = replaced(_REFERENCE, _character, field)
        if not _PROOF.search(field):
            return field
    tags = _VOID | set(re.findall(r"</(?:\w+:)?([\w-]+)>", field.lower()))
    newline = " " if re.search(r"<(?:\w+:)?(?:p|br|div|li)[\s/>]", field, re.I) else "<br>"

    def markup(match: re.Match[str]) -> str:
        if (tag := (match["tag"] or "").lower()) in tags:
            return f"<{match['slash']}{'p' if tag == 'title' else tag}>"  # A heading, in JATS.
        if match[0].startswith("<!--"):
            return ""
        return newline if match[0] == "\n" else html.escape(_REFERENCE.sub(_character, match[0]))

    return text_of_html(replaced(_SPECIAL, markup, field))


def _character(reference: re.Match[str]) -> str:
    is_known = not reference[1] or f"{reference[1]};" in html5
    return unescape(reference[0]).replace("\xad", "") if is_known else reference[0]
