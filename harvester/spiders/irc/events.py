"""Joins, topics and other events, which HexChat, mIRC and some bots mark with an action's star.

Each pattern spans the whole line where it can, so that "* north has quit smoking" stays an action.
"""

import re

_HOST = r"[(\[<]\S*@\S*[)\]>]"
_CHANNEL = r"(?:channel )?[#&]\S*"
_REASON = r"(?: ?[(\[].*[)\]])?\.?"
_MASK = r"\S*[!@$]\S*"

# The client's own words, and whatever shows a user's host, in any language.
_CERTAIN = (
    rf"\S+ {_HOST}.*",
    r"\S+:(?: .*)?|[-=*]+(?: .*)?|\*\.net .*",
    r"\[\S+\] (?:[#&@+]\S+|\S+\.\S+ :|idle \d|is (?:away \(|logged in|using a)|End of|Real Host).*",
    rf"(?:Now talking [io]n|(?:Attempting to rejoin|Rejoined|Cannot join|Users on)) {_CHANNEL}.*",
    rf"(?:Topic for {_CHANNEL} |Topic is ?['\":]|Topic set by |Set by \S+ on |No topic is set).*",
    rf"(?:Channel )?{_CHANNEL} (?:created on|modes:|url:) .*|Retrieving {_CHANNEL} .*",
    r"You(?:'ve invited| (?:have (?:been|left|joined)|were kicked|are now|are no longer)) .*",
    r"(?:Your nick is now|Unable to (?:join|connect|resolve)|Received a (?:CTCP|DCC)) .*",
    r"(?:Looking up|Connecting to|Connect retry|Ping reply from|No ping reply for|DCC [A-Z]+) .*",
    r"(?:Disconnected|Connection failed|Stopped previous connection attempt)(?: ?\(.*|\.)?",
    r"Connected\.(?: Now logging in\.+)?|Loaded log from .*|Offering (?:'|DCC ).*",
    r"\S+ disconnected, possible missing messages.*",
)
# What follows a nick, and what a user could also have typed as an action.
_LIKELY = (
    rf"(?:has )?(?:joined|left|parted)(?: (?:the (?:channel|room|chat)|{_CHANNEL})){_REASON}",
    rf"has (?:joined|left|parted){_REASON}|(?:has quit(?: IRC)?|[Qq]uit(?= \()){_REASON}",
    r"is now known as \S+|changed nick to \S+|(?:mode|timestamp) is \S+",
    r"sets? modes?:? \[?(?:\S+ :?)?[-+].*|changed mode on .*",
    r"(?:has )?(?:change[sd]|sets?) (?:the )?topic(?: to\b| of [#&]| on [#&]|:).*",
    rf"was kicked (?:by \S+|from {_CHANNEL}(?: by \S+)?){_REASON}",
    rf"has kicked \S+ from {_CHANNEL}{_REASON}|has been invited to {_CHANNEL} by .*",
    r"(?:gives|removes) (?:channel (?:half-)?operator status|voice) (?:to|from) .*",
    rf"(?:sets|removes) (?:ban|quiet|(?:invite )?exempt) on {_MASK}",
    r"sets channel (?:keyword|limit) to \S+|removes (?:channel keyword|user limit)",
    r"has offered '.*' \(\d+ bytes\)|(?:added to|deleted from) notify list\.",
)
CERTAIN_EVENT = re.compile("|".join(_CERTAIN))
LIKELY_EVENT = re.compile("|".join(_LIKELY))
OWN_MARK = re.compile(r"\s*(?:-->|<--|-!- \S+ \[|\*\*\* (?:(?:Join|Part|Quit)s: |\S+ <\S+> has ))")
"""A join or part with a mark of its own. In such a log, the star is only for actions."""
UNMARKED_EVENT = re.compile(
    rf"\s*(?:\S+ (?:{_HOST} )?(?:joined|left|returned to|kicked from) (?:[#&]|irc:)|\S+ {_HOST} "
    r"|Nick change: |Topic changed on |CTCP |Action to |Last message repeated |Broadcast: "
    r"|(?:Connected to|Disconnected from) IRC|\S+ (?:is now away:|has (?:returned|logged)|logged))"
)
"""Eggdrop's events, and ZNC's connections."""
