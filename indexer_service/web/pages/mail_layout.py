"""Tells a mail's wrapped prose from its code, and finds its patches."""

import re
from collections.abc import Iterator, Sequence

_PARAGRAPH = re.compile(r"^.*\S.*(?:\n.*\S.*)*", re.M)
_CODE = re.compile(
    r"""^(?:
        from\ [\w.]+\ import\b | import\ [\w.]+(?:,\ ?[\w.]+)*(?:\ as\ \w+)?;?[ \t]*$
        | (?:def|class|function|sub)\ \w+\ ?[(:{] | (?:try|else|finally):[ \t]*$
        | [\w.\[\]'"]+\ ?[-+|:]?=\ ?\S | [\w.]+\(.*\);?[ \t]*$
        | \#|//|/\*|[$%]\ |>>>|</?\w+[\ >] | Traceback\ \( | File\ " | (?:SELECT|INSERT|CREATE)\b
        | \[?\d{4}[-/]\d\d[-/]\d\d[\ T]\d\d: | \[?\d\d:\d\d:\d\d | [\w./-]+:\d+:
    ) | [{}\\][ \t]*$ | \);[ \t]*$""",
    re.M | re.X,
)
_WRAPPED = re.compile(r"^\S.{54,80}(?<![:;])\n(?=[\w('\"])(?!\w{1,2}[.)] |[\w-]+: )", re.M)
_WORD = re.compile(r"(?<!\S)[(\"'*_]?[^\W\d_]+(?:['’-][^\W\d_]+)*[)\"'*_.,;:!?]{0,3}(?!\S)")
_HUNK = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_FILE_HEADER = re.compile(r"diff -|[Ii]ndex:? |={20}|--- |\+\+\+ |(?:new|deleted) file mode ")
_KINDS = {"+": "added", "-": "removed", " ": "context", "": "context"}


def soft_breaks(text: str) -> Iterator[int]:
    """The offsets of line breaks that a mail program put into prose.

    Indented lines keep their breaks, and so does all of a paragraph that has other code: joined
    code is wrong, while prose that is not joined is only ragged.
    """
    for paragraph in _PARAGRAPH.finditer(text):
        if not _CODE.search(paragraph[0]):
            for line in _WRAPPED.finditer(paragraph[0]):
                if len(_WORD.findall(line[0])) >= max(5, len(line[0].split()) * 0.6):
                    yield paragraph.start() + line.end() - 1


def patch_kinds(lines: Sequence[str]) -> list[str]:
    """Each line's part in a unified diff: header, hunk, added, removed, context or nothing."""
    kinds, old, new = [""] * len(lines), 0, 0
    for at, line in enumerate(lines):
        if hunk := _HUNK.match(line):
            kinds[at], old, new = "hunk", int(hunk[1] or 1), int(hunk[2] or 1)
            above = at - 1
            while above >= 0 and kinds[above] != "hunk" and _FILE_HEADER.match(lines[above]):
                kinds[above], above = "header", above - 1
        elif (old > 0 or new > 0) and line[:1] in _KINDS:
            kinds[at] = _KINDS[line[:1]]
            old, new = old - (line[:1] != "+"), new - (line[:1] != "-")
        elif (old > 0 or new > 0) and "".join(lines[at + 1 : at + 2])[:1] in ("+", "-", " "):
            kinds[at] = kinds[at - 1]  # A mail program wrapped the line above.
        else:
            old = new = 0
    return kinds
