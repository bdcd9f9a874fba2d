"""One line of a log, as irssi, WeeChat, ZNC, Supybot or irclog2html writes it."""

import re
from typing import NamedTuple

from harvester.parsing.charsets import to_text
from harvester.parsing.html import unescape

_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{8}|\d\d?[-/.]\d\d?[-/.]\d{4}"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d{4}|[A-Za-z]{3,9} [ \d]?\d(?:,? \d{4})?"
)
_STAMP = re.compile(
    rf"[\[(]?(?:({_DATE})[T ,]{{1,2}})?(\d\d?)(?::|(?<=T\d\d))(\d\d)(?::?(\d\d)(?:[.,]\d+)?)?"
    r"(?: ?([AP]M)\b)?(Z|[-+]\d\d:?\d\d)?[\])]?",
    re.ASCII,
)
_COLOURS = re.compile(
    r"\x03(?:\d\d?(?:,\d\d?)?)?|\x04(?:[0-?/][0-?/]|[a-i])?|\x1b\[[\d;]*m|[\0-\x08\x0b-\x1f\ufeff]"
)
_MODES = "@+%~& "
_SAID = re.compile(
    r"\s*(?:<([^<>\t]{1,64})>:?|([^\s|*<>]\S{0,40}) ?[|│]|(?<=\t)([^\s*<>=-][^\t]{0,40})\t)"
    r"(?:(?<=\t)|\s|$)(.*)"
)
_ACTION = re.compile(r"\s*\*(?: ?\|)?\s+([^\s*]+) ?(.*)")
# Some clients mark comings and goings as they mark actions.
_EVENT = re.compile(
    r"(?:[(\[]\S+[)\]] )?(?:(?:has )?(?:joined|left|parted) [#&]|has quit|quit \(|Quit \("
    r"|is now known as |sets? mode|changed (?:the )?topic|was kicked |(?:mode|timestamp) is \S+$)"
)
_ANCHOR = re.compile(r'<(?:tr|p|a) (?:id|name)="([^"]+)"')
_ROW = re.compile(r"<th[^<>]*>(.{0,300}?)</th><td[^<>]*>(.*?)(?:</td>|$)")
_CLASS = re.compile(r'<(?:td|p)(?: id="[^"]*")? class="(\w+)"')
_TIME_LINK = re.compile(r'<a href="[^"]*" class="time">[^<]*</a>')
_TAG = re.compile(r"<[^<>]*>")


class LineTimestamp(NamedTuple):
    date: str
    seconds: int
    """Since midnight."""
    zone: int | None


class IrcLine(NamedTuple):
    stamp: LineTimestamp | None
    nick: str
    """Empty for a join, a part or anything else that nobody said."""
    text: str
    anchor: str = ""


def decoded(raw: bytes, encoding: str) -> str:
    """One line as text. Each is decoded by itself, as each speaker's client has its own charset."""
    # Servers cut a long line even in the middle of a character, and the rest is still UTF-8.
    text = raw.decode() if raw.isascii() else to_text(raw, context=[encoding or "utf-8"])
    return _COLOURS.sub("", text.rstrip("\r\n")).replace("\xa0", " ").strip(" ")


def line_in_text(text: str) -> IrcLine:
    stamp, rest = _stamped(text)
    return IrcLine(stamp, *_spoken(rest)) if stamp else IrcLine(None, "", text)


def line_in_markup(markup: str) -> IrcLine:
    anchor = found[1] if (found := _ANCHOR.search(markup)) else ""
    stamp = _stamped(anchor[1:])[0]
    kind = found[1] if (found := _CLASS.search(markup)) else ""
    if kind in ("join", "part", "nickchange", "servermsg"):
        return IrcLine(stamp, "", "" if stamp else _plain(markup))
    if row := _ROW.search(markup):
        nick = _plain(row[1]).strip(_MODES)
        return IrcLine(stamp, nick, f"<{nick}> {_plain(row[2])}".rstrip(), anchor)
    printed, rest = _stamped(_plain(_TIME_LINK.sub("", markup)))
    return IrcLine(stamp or printed, *_spoken(rest, kind == "action"), anchor)


def _plain(markup: str) -> str:
    return unescape(_TAG.sub("", markup)).replace("\xa0", " ").strip()


def _stamped(text: str) -> tuple[LineTimestamp | None, str]:
    if not (match := _STAMP.match(text)):
        return None, text
    date, hour, minute, second, half, offset = match.groups()
    hours = int(hour) % 12 + (12 if half == "PM" else 0) if half else int(hour)
    zone = None
    if offset:
        zone = 0 if offset == "Z" else int(offset[:3]) * 3600 + int(offset[0] + offset[-2:]) * 60
    seconds = hours * 3600 + int(minute) * 60 + int(second or 0)
    return LineTimestamp(date or "", seconds, zone), text[match.end() :]


def _spoken(rest: str, is_action: bool = False) -> tuple[str, str]:
    """The speaker, and the line as a document has it."""
    if action := _ACTION.match(rest):
        nick, text = action.groups()
        is_event = not is_action and (_EVENT.match(text) or nick.endswith(":"))
        return ("", rest) if is_event else (nick, f"* {nick} {text}".rstrip())
    if (said := _SAID.match(rest)) and (nick := (said[1] or said[2] or said[3]).strip(_MODES)):
        return nick, f"<{nick}> {said[4].strip()}".rstrip()
    return "", rest
