"""Where a conversation lies in its channel's log, and who said each of its words."""

import re
import zlib
from typing import NamedTuple

from indexer_service.analysis.keys import number_for, tag
from indexer_service.analysis.languages import ENGLISH
from indexer_service.analysis.stemming import stemmed
from indexer_service.analysis.tokens import analysed_with_parts, apart, label, written_words
from sheaf.document import Document
from sheaf.fields import ANCHORS, SPEAKERS

SPOKEN = "spoken"
"""The tag of a conversation whose lines name their speakers."""
_TITLE = re.compile(r"(.*?) (?:(\d{4}-(?:0[1-9]|1[0-2])-[0-3]\d) )?\d\d:\d\d")
_NUMBERED_FOLDERS = re.compile(r"/[\d-]+(?=/)")
_SPEECH = re.compile(r"(?:<([^<>]+)>|\* (\S+)) ?(.*)")


class LogPlace(NamedTuple):
    channel: str
    day: str
    """By the log's own clock. Empty if it is unknown."""
    channel_tag: str
    day_tag: str


def is_chat(document: Document) -> bool:
    return SPEAKERS.is_in(document) or ANCHORS.is_in(document)


def log_place(document: Document) -> LogPlace:
    """A conversation's channel and day. Its folder tells one network's channel from another's."""
    titled, file = _TITLE.fullmatch(document.title), document.url.partition("#")[0]
    channel = titled[1] if titled else document.title.partition(" ")[0].rstrip(",:")
    day = (titled and titled[2]) or (document.date or "")[:10]
    folder = _NUMBERED_FOLDERS.sub("", file).rpartition("/")[0]
    key = number_for(f"{document.source}\n{folder}\n{channel}")
    return LogPlace(channel, day, tag("channel", key), tag("day", f"{key} {day or file}"))


def speech_in(line: str) -> tuple[str, str]:
    """A line's nick, which may be empty, and its words."""
    return (found[1] or found[2], found[3]) if (found := _SPEECH.match(line)) else ("", line)


def speaker_prefix(nick: str) -> str:
    """What goes before each term that a nick said, in the columns `said` and `said_stems`."""
    return f"{zlib.crc32(label(nick).encode()):08x}"


def said_texts(text: str, language: str) -> dict[str, str]:
    """The columns `said` and `said_stems` of a masked conversation."""
    lines, stems = [], set[str]()
    for nick, words in map(speech_in, text.split("\n")):
        if nick:
            prefix, (terms, parts) = speaker_prefix(nick), analysed_with_parts(words)
            lines.append(" ".join(prefix + term for term in terms.split()))
            found = stemmed(" ".join([terms, *parts]).split())
            if language != ENGLISH:
                found += f" {stemmed(written_words(words), language)}"
            stems.update(prefix + stem for stem in found.split())
    return {"said": apart(lines), "said_stems": " ".join(sorted(stems))}
