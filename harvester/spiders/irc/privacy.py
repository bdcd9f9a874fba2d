"""Telling a channel's log from a private one. Clients keep both in one folder and format."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from msgspec import Struct

from harvester.parsing.dated_paths import MONTHS, has_year, is_period
from harvester.spiders.irc.days import day_in_path
from harvester.spiders.irc.lines import IrcLine
from harvester.spiders.irc.rotation import day_in_ending, unrotated

_DAY = re.compile(r"[-_.]?(?<!\d)(?:19|20)\d\d[-_.]?\d\d[-_.]?\d\d(?!\d)[-_.]?")
_MONTH = re.compile(rf"(?:{'|'.join(MONTHS)})(?:r?uary|ch|il|e|y|ust|tember|ober|ember)?", re.I)
_TYPE = re.compile(r"(?:\.(?:log|txt|weechatlog|html?)){1,8}$", re.I)
_CHANNEL = re.compile(r"(?:^|[-._ ])(#.*)|(?:^|\.)([&!].+)")
_SERVICE = re.compile(
    r"(?:^|[._])(?:(?:nick|chan|memo|oper|host|bot|auth|sasl)serv|\*\w+|&bitlbee)$"
    r"|^\(?(?:status|server|away|auth|msgs|notices|highlights?|hilights?)\)?$"
)
_WEECHAT_BUFFER = re.compile(r"(?:^|/)(?:irc|core|xfer|relay|python|perl)[./].*\.weechatlog$")
_ZNC_FOLDER = "/moddata/log/"
_JOIN = re.compile(
    r"\s*(?:-!-|\*{1,3}|-->|<--|--|===|-:-)[\s|]+"
    r"(?:(?:Joins|Parts): |(?:\S+ (?:[(\[<]\S*[)\]>] )?(?:has )?(?:joined|left)|Now talking [io]n) "
    r"(?:channel )?([#&!+][^\s,]*)|(?<=\*\t)\S+ \(\S+@\S+\) has (?:joined|left))"
)
# Eggdrop's join, and mIRC's name for the window.
_UNMARKED_JOIN = re.compile(r"\s*(?:\S+ \(\S+@\S+\) (?:joined|left)|Session Ident:) ([#&]\S*?)\.?$")
_BARE_JOIN = re.compile(r"\s*\* (\S+) (?:joined|has left) the channel$")
# A window for one person, or for the server.
_QUERY = re.compile(
    r"\s*(?:-!-\s+(?:Irssi: )?(?:Starting|Closing) query|Session Ident: [^#&]"
    r"|\*\s(?:Looking up \S+\.\S+$|Connecting to \S+ \())"
)
# Services, a bouncer's modules, and the marks of notices and of messages to or from one person.
_PRIVATE_SPEAKER = re.compile(r"(?:nick|memo)serv$|[-*]|\[\S*\(\S*\)\]$")
_NICK_ENDING = re.compile(r"(?<=.)(?:[|\[].*|[_`^\d]+)$")
_CROWD = 3


def window_in(path: str) -> str:
    """The channel or nick that a log is named for: in its own name, or else in a folder's."""
    *folders, name = _TYPE.sub("", unrotated(path)).lower().split("/")
    for one, above in pairwise([name, *reversed(folders), ""]):
        if (window := _DAY.sub("", one)) and not names_a_period(window, above):
            return window
    return ""


def names_a_period(name: str, above: str) -> bool:
    """Whether a name is a date. A month counts only below a year, as a nick can look like one."""
    is_dated = name[:1].isdecimal() or (has_year(above) and bool(_MONTH.fullmatch(name)))
    return is_dated and is_period(f"{name}/")


def is_kept_by_client(paths: Iterable[str]) -> bool:
    """Whether the paths come from an IRC client, which starts each channel's name with #."""
    return any(_CHANNEL.search(one) or _SERVICE.search(one) for one in map(window_in, paths))


@dataclass(frozen=True)
class LogOrigin:
    """The evidence of privacy in a log's name and location."""

    path: str
    is_declared: bool = False
    """The task's settings name it as a channel's."""
    is_among_windows: bool = False
    """It lies in a client's folder."""
    is_offered: bool = False
    """It is on the web, or the owner named its own folder."""


class ChannelEvidence(Struct):
    """The evidence of privacy in the lines of a log that were read so far."""

    speakers: set[str] = set()
    joined: set[str] = set()
    """The channels that its joins and parts name. ZNC's name none."""
    has_query: bool = False
    has_partner: bool = False
    """The log is named after one of its speakers, as a private conversation's is."""


class PrivacyScreen:
    """Decides whether a log is a channel's, and which of its lines may be public."""

    def __init__(self, origin: LogOrigin, evidence: ChannelEvidence | None = None) -> None:
        self._origin, self._window = origin, window_in(origin.path)
        named = _CHANNEL.search(self._window)
        self._channel = (named[1] or named[2]) if named else ""
        self.evidence = evidence or ChannelEvidence()

    @property
    def goes_by_name(self) -> bool:
        return self._verdict_by_name() is not None

    @property
    def is_channel(self) -> bool:
        if (verdict := self._verdict_by_name()) is not None:
            return verdict
        seen, origin = self.evidence, self._origin
        channels = {channel.lstrip("#&!+") for channel in seen.joined - {""}}
        if seen.has_query or len(channels) > 1:
            return False  # It holds several windows, whose lines look alike.
        if seen.joined and (not seen.has_partner or channels <= {self._window}):
            return True
        if seen.has_partner or len(seen.speakers) >= _CROWD:
            return not seen.has_partner
        if origin.is_among_windows or _ZNC_FOLDER in origin.path:
            return False
        is_daily = bool(day_in_path(unrotated(origin.path)) or day_in_ending(origin.path))
        return is_daily and (origin.is_offered or len(seen.speakers) > 1)

    def follow(self, line: IrcLine) -> None:
        seen = self.evidence
        speaker = line.nick or (line.speech[0] if line.speech and not line.stamp else "")
        # A user can type such a join, so it shows only that someone is there.
        if not speaker and (present := _BARE_JOIN.match(line.text)):
            speaker = present[1]
        if speaker:
            nick = _NICK_ENDING.sub("", speaker.lower())
            if len(seen.speakers) < _CROWD:
                seen.speakers.add(nick)
            names = (self._window, _NICK_ENDING.sub("", self._window))
            seen.has_partner |= any(
                re.split("[._]", one)[-1] == nick or one == nick for one in names
            )
        elif join := (line.stamp and _JOIN.match(line.text)) or _UNMARKED_JOIN.match(line.text):
            if len(seen.joined) < _CROWD:
                seen.joined.add((join[1] or "").lower())
        elif _QUERY.match(line.text):
            seen.has_query = True

    def admits(self, line: IrcLine) -> bool:
        """Whether a line may be public. Clients show private messages in a channel's window too."""
        nick, _, target = line.nick.lower().partition(":")
        if target[:1] in tuple("#&@%+~!"):
            return target == (self._channel or f"#{self._window}")
        return not _PRIVATE_SPEAKER.match(nick)

    def _verdict_by_name(self) -> bool | None:
        if self._origin.is_declared:
            return True
        if self._channel:
            return self._channel != "&bitlbee"
        if _SERVICE.search(self._window) or _WEECHAT_BUFFER.search(unrotated(self._origin.path)):
            return False
        # A page of irclog2html's is made to be published.
        return True if unrotated(self._origin.path).lower().endswith((".html", ".htm")) else None
