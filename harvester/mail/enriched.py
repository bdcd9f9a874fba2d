"""text/enriched (RFC 1896) and its forerunner text/richtext (RFC 1341) as plain text."""

import html
import re

from harvester.parsing.html import replaced, text_of_html

_TOKEN = re.compile(r"<<|<(/?)([a-z0-9-]{1,60})>|\n+|[<&]| (?= )", re.I)
_ELEMENTS = {
    **dict.fromkeys(("param", "comment"), "script"),
    **dict.fromkeys(("center", "flushleft", "flushright", "flushboth", "paraindent"), "div"),
    "excerpt": "blockquote",
    "nofill": "pre",
    "paragraph": "p",
}
_SIGNS = {"lt": "&lt;", "nl": "<br>", "np": "<br>"}


def text_of_enriched(markup: str) -> str:
    is_filled = True

    def as_html(token: re.Match[str]) -> str:
        nonlocal is_filled
        if token[0][0] == "\n":
            return ("<br>" * (len(token[0]) - 1) or " ") if is_filled else token[0]
        if not token[2]:
            return html.escape(token[0][0]).replace(" ", "\xa0")
        if (name := token[2].lower()) == "nofill":
            is_filled = bool(token[1])
        return f"<{token[1]}{_ELEMENTS[name]}>" if name in _ELEMENTS else _SIGNS.get(name, "")

    return text_of_html(replaced(_TOKEN, as_html, markup))
