"""The parser of front matter. It errs towards hiding: no restriction may be missed."""

import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any

import yaml

from harvester.spider import Rejected
from harvester.spiders.files.fields import DocumentFields, Pairs, mapping_of, restrictions_in

MAX_FRONT_MATTER = 2**16
MAX_ALIASES = 100
TOO_DEEP = "It nests too deeply."
_MAX_BLOCKS = 100
_COMMENTS = re.compile(
    r"(?:[\s\ufeff\u200b]*+(?:<!--.*?-->|<[?!](?!--)[^<>]*+>|\{#.*?#\}|\{\{.*?\}\}|/\*.*?\*/"
    r"|\{%-? *comment.*?endcomment *-?%\}|(?://|%|\.\. |\[[^\]\n]*+\]: *+(?:#|<>))[^\n]*+))*+"
    r"(?:[ \t\ufeff\u200b]*+\n)*+[\ufeff\u200b]*+",
    re.S,
)
_OPENING = re.compile(
    r"^(?P<indent>[ \t]*+)(?P<fence>-{3,}+|\+{3,}+|;;;)[ \t]*+"
    r"(?P<language>ya?ml|toml|json|js|javascript|coffee)?[ \t]*+(?:#.*+)?\n",
    re.M | re.I,
)
_FIELD = re.compile(r"\s*+(?:#.*+\s*+)*+(?:\{|\[[\w.]++\]\n|[\"']?[\w $@./-]++[\"']?\s*+[:=])")
_BLANK = re.compile(r"\s*+(?:#.*+\s*+)*+")
_RESTRICTION = re.compile(
    r"(?:^|[{,])[ \t\"'-]*+(?:audiences?|published|draft)[\"' \t]*+[:=]", re.M | re.I
)
_CODE = re.compile(r"^ {0,3}(```|~~~)(?s:.*?)(?:^ {0,3}\1|\Z)|<pre\b(?s:.*?)(?:</pre>|\Z)", re.M)
# A first paragraph or a comment, and the field lists that reStructuredText has below a title.
_HEADER = re.compile(r"\s*+(?:(?:.++\n)?.++\n[=#*~^-]{3,}+\n\s*+(?=:))?(?:.++\n?)*+")
# The TOML library takes quadratic time and memory for a key of many parts.
_DEEP_KEY = re.compile(
    r"""(?:^|[{,\[])(?:[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.){32}""", re.M
)


class UnreadableFrontMatter(Rejected):
    """Front matter that cannot be parsed, so it is unknown whether the document is public."""


class _TextLoader(yaml.BaseLoader):
    """A YAML loader that keeps scalars as text, so the id 007 and the tag "no" stay as typed."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        pairs: Pairs = self.construct_pairs(node, deep)
        return mapping_of([(name, None if one in ("null", "~") else one) for name, one in pairs])


def split(text: str) -> tuple[DocumentFields, str]:
    """A text's front matter as fields, and the rest of the text."""
    try:
        return _split(text)
    except RecursionError:
        raise UnreadableFrontMatter(TOO_DEEP) from None
    except (yaml.YAMLError, ValueError, TypeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise UnreadableFrontMatter(f"Its front matter is faulty: {cause}.") from None


def _split(text: str) -> tuple[DocumentFields, str]:
    start = _end_of(_COMMENTS, text)
    comments, rest = text[:start], text[start:]
    given, end = _first_block(rest)
    fields, rest = DocumentFields(given or {}), rest[end:]
    fields.restrict(restrictions_in(comments))
    kept, position = [comments], 0
    for count, (opening, closing) in enumerate(_restricting_blocks(rest)):
        if count == _MAX_BLOCKS:
            raise UnreadableFrontMatter(f"It has over {_MAX_BLOCKS} blocks of front matter.")
        inner = _parsed(opening, closing)
        if given is None and not count and rest[: opening.start()].strip().count("\n") < 2:
            fields.fall_back_on(inner)  # Only a title stands above it.
        else:
            fields.restrict(inner.items())
        kept.append(rest[position : opening.start()])
        position = closing.end()
    if given is None and not position:
        fields.restrict(restrictions_in(rest[: _end_of(_HEADER, rest)]))
    return fields, "".join([*kept, rest[position:]]).lstrip()


def _first_block(text: str) -> tuple[dict[Any, Any] | None, int]:
    """The front matter that opens a text, and its end. A rule above prose does not count."""
    if re.match(r'\{\s*+"', text):
        decoder = json.JSONDecoder(strict=False, object_pairs_hook=mapping_of)
        if _RESTRICTION.search(text, 0, MAX_FRONT_MATTER):
            return decoder.raw_decode(text[:MAX_FRONT_MATTER])
    if not (opening := _OPENING.match(text)):
        return None, 0
    closing = _closing_of(opening)
    matter = text[opening.end() : closing.start() if closing else MAX_FRONT_MATTER]
    if closing and not matter.strip():
        return {}, closing.end()
    if not (opening["language"] or _FIELD.match(matter) or _RESTRICTION.search(matter)):
        return None, 0
    if not closing:
        raise UnreadableFrontMatter(
            f"Its front matter has no closing {opening['fence'][:3]} in its first 64 KiB."
        )
    return _parsed(opening, closing), closing.end()


def _restricting_blocks(text: str) -> Iterator[tuple[re.Match[str], re.Match[str]]]:
    """The fences of later blocks that name a restriction, outside examples of code."""
    if not _RESTRICTION.search(text):
        return
    examples, position = _CODE.finditer(text), 0
    example = next(examples, None)
    while opening := _OPENING.search(text, position):
        position = opening.end()
        while example and example.end() <= opening.start():
            example = next(examples, None)
        is_code = len(opening["indent"]) > 3 or (example and example.start() < opening.start())
        if is_code or not _FIELD.match(text, position, position + 4096):
            continue
        if not (closing := _closing_of(opening)):
            position += MAX_FRONT_MATTER
        elif _RESTRICTION.search(text, position, closing.start()):
            yield opening, closing
            position = closing.end()
        else:
            position = closing.start()


def _closing_of(opening: re.Match[str]) -> re.Match[str] | None:
    """The fence that closes a block. One that is indented further belongs to a value."""
    most = min(len(opening["indent"]), 16) + 1
    closing = re.compile(rf"^[ \t]{{0,{most}}}(?:---++|\+\+\++|;;;|\.\.\.)(?: +#.*+)?$", re.M)
    return closing.search(opening.string, opening.end(), opening.end() + MAX_FRONT_MATTER)


def _parsed(opening: re.Match[str], closing: re.Match[str]) -> dict[Any, Any]:
    matter = opening.string[opening.end() : closing.start()]
    language = (opening["language"] or "").lower()
    if language in ("js", "javascript", "coffee"):
        raise UnreadableFrontMatter("Its front matter is a program: write it as YAML or TOML.")
    if len(re.findall(r"(?<!\w)\*[\w-]", matter)) > MAX_ALIASES:
        raise UnreadableFrontMatter(f"Its front matter has over {MAX_ALIASES} aliases.")
    if language == "toml" or opening["fence"].startswith("+"):
        if _DEEP_KEY.search(matter):
            raise UnreadableFrontMatter(TOO_DEEP)
        return tomllib.loads(matter)
    if language == "json" or opening["fence"] == ";;;":
        matter = matter if matter.lstrip().startswith("{") else f"{{{matter}}}"
        given = json.loads(matter, object_pairs_hook=mapping_of)
    else:
        given = {} if _BLANK.fullmatch(matter) else yaml.load(matter, _TextLoader)
    # In braces, YAML takes draft:true for a name.
    if not isinstance(given, dict) or any(_RESTRICTION.match(str(name)) for name in given):
        raise ValueError("each field needs a name, a colon and a space")
    return given


def _end_of(pattern: re.Pattern[str], text: str) -> int:
    return match.end() if (match := pattern.match(text)) else 0
