"""One line of a log, as an IRC client, a bouncer, a bot or irclog2html writes it."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from harvester.parsing.charsets import to_text
from harvester.parsing.html import unescape
from harvester.spiders.irc.events import CERTAIN_EVENT, LIKELY_EVENT, UNMARKED_EVENT

_MONTH = r"[^\W\d_]{3,10}\.?"
_WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? "
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{8}|\d\d?[-/.]\d\d?(?:[-/.](?:\d{4}|\d\d)|\.)?"
    rf"|\d\d?\.?[- ]{_MONTH}(?:[- ](?:\d{{4}}|\d\d))?|{_MONTH} {{1,3}}\d\d?(?:,? \d{{4}})?"
    r"|\d\d?[月월] \d\d"
)
_STAMP = re.compile(
    rf"[\[(]?(?:{_WEEKDAY})?(?:({_DATE})(?:[T ,]{{1,2}}|\] ?\[| [-@] ))??"
    r"([0-9]{1,2})(?::|(?<=T\d\d))([0-9]{2})(?::?([0-9]{2})(?:[.,]\d+)?)?"
    r"(?: ?([AP]M|[ap]m)\b)?(Z| ?[-+][0-9]{2}:?[0-9]{2}\b)?(?: (\d{4})(?=\]| +[<*]))?[\])]?"
)
_UNIX_TIME = re.compile(r"\[?(1[0-9]{9}|[6-9][0-9]{8})(?:\.\d+)?\]?(?=\s+[-<*])")
_COLOURS = re.compile(
    r"\x03(?:\d\d?(?:,\d\d?)?)?|\x04(?:[0-?/][0-?/]|[a-i])?|\x1b\[[\d;]*m|[\0-\x08\x0b-\x1f\ufeff]"
)
_MODES = "@+%~& "
_SAID = re.compile(
    r"\s*(?:<([^<>\t!]{1,64})(?:![^<>\s]{0,160})?>:?"
    r"|([^\s|*<>]\S{0,40}) ?[|│]|(?<=\t)([^\s*<>=-][^\t]{0,40})\t)"
    r"(?:(?<=\t)|\s|$)(.*)"
)
_ACTION = re.compile(r"\s*(?:\*( ?\|)?|(Action:))\s+([^\s*]+) ?(.*)")
_NICK = r"<[ @+%~&]?[^\W\d][-\w|^`\[\]{}\\]{0,30}>"
_UNTIMED = re.compile(rf"{_NICK}\s|\*\s")
_ODDLY_TIMED = re.compile(rf"[^<>]{{0,40}}\d[:.h]\d\d[^<>]{{0,16}}{_NICK}\s+\S")
_WORD_FIRST = re.compile(r"\s*[@+]?\w")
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
    speech: tuple[str, str] | None = None
    """The nick and text, if only the rest of the log can show whether somebody said this."""

    @property
    def is_unknown(self) -> bool:
        """Whether it may be speech in a format that is not read. Events begin with a mark."""
        if self.nick:
            return False
        if not self.stamp:
            return bool(_ODDLY_TIMED.match(self.text))
        return bool(_WORD_FIRST.match(self.text)) and not UNMARKED_EVENT.match(self.text)


def decoded(raw: bytes, encoding: str) -> str:
    """One line as text. Each is decoded by itself, as each speaker's client has its own charset."""
    # Servers cut a long line even in the middle of a character, and the rest is still UTF-8.
    text = raw.decode() if raw.isascii() else to_text(raw, context=[encoding or "utf-8"])
    return _COLOURS.sub("", text.rstrip("\r\n")).replace("\xa0", " ").strip(" ")


def line_in_text(text: str) -> IrcLine:
    return _line(*_stamped(text))


def line_in_markup(markup: str) -> IrcLine:
    anchor = found[1] if (found := _ANCHOR.search(markup)) else ""
    stamp = _stamped(anchor[1:])[0]
    kind = found[1] if (found := _CLASS.search(markup)) else ""
    if stamp and kind in ("join", "part"):
        return IrcLine(stamp, "", "-->")
    if row := _ROW.search(markup):
        nick = _plain(row[1]).strip(_MODES)
        return IrcLine(stamp, nick, f"<{nick}> {_plain(row[2])}".rstrip(), anchor)
    printed, rest = _stamped(_plain(_TIME_LINK.sub("", markup)))
    if kind in ("join", "part", "nickchange", "servermsg"):
        return IrcLine(stamp or printed, "", rest)
    return _line(stamp or printed, rest, anchor, is_row=bool(kind))


def _plain(markup: str) -> str:
    return unescape(_TAG.sub("", markup)).replace("\xa0", " ").strip()


def _stamped(text: str) -> tuple[LineTimestamp | None, str]:
    if not (match := _STAMP.match(text)):
        if not (match := _UNIX_TIME.match(text)):
            return None, text
        day = datetime.fromtimestamp(int(match[1]), UTC).date()
        return LineTimestamp(day.isoformat(), int(match[1]) % 86400, 0), text[match.end() :]
    date, hour, minute, second, half, offset, year = match.groups()
    hours = int(hour) % 12 + (12 if half[0] in "Pp" else 0) if half else int(hour)
    zone = None
    if offset := (offset or "").strip():
        zone = 0 if offset == "Z" else int(offset[:3]) * 3600 + int(offset[0] + offset[-2:]) * 60
    seconds = hours * 3600 + int(minute) * 60 + int(second or 0)
    date = f"{date} {year}" if date and year else date
    return LineTimestamp(date or "", seconds, zone), text[match.end() :]


def _line(
    stamp: LineTimestamp | None, rest: str, anchor: str = "", is_row: bool = False
) -> IrcLine:
    if not (stamp or is_row or _UNTIMED.match(rest)):
        return IrcLine(None, "", rest)
    if action := _ACTION.match(rest):
        bar, eggdrop, nick, text = action.groups()
        nick = nick.lstrip(_MODES) or nick
        speech = nick, f"* {nick} {text}".rstrip()
        if not eggdrop and CERTAIN_EVENT.fullmatch(f"{nick} {text}".strip()):
            return IrcLine(stamp, "", rest)
        if not eggdrop and LIKELY_EVENT.fullmatch(text):
            return IrcLine(stamp, "", rest, anchor, speech if stamp and not bar else None)
    elif (said := _SAID.match(rest)) and (nick := (said[1] or said[2] or said[3]).strip(_MODES)):
        speech = nick, f"<{nick}> {said[4].strip()}".rstrip()
    else:
        return IrcLine(stamp, "", rest)
    return (
        IrcLine(stamp, *speech, anchor) if stamp or is_row else IrcLine(None, "", rest, "", speech)
    )
