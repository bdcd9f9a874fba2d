"""The lines of a log that seem to be speech, but are in no format that is read."""

import re
from collections.abc import Iterable, Iterator

from harvester.spider import Failure
from harvester.spiders.irc.days import time_of_session
from harvester.spiders.irc.lines import IrcLine

_NICK_AND_COLON = re.compile(r"\s*[@+]?[^\s:]{1,30}:\s+\S")


class UnreadLines:
    """Counts them. Weak signs count only in bulk: logs also hold pasted text and a bot's notes."""

    def __init__(self) -> None:
        self._known = self._sure = self._doubtful = 0
        self._is_session = False

    def among(
        self, lines: Iterable[tuple[int, int, IrcLine]]
    ) -> Iterator[tuple[int, int, IrcLine]]:
        """Pass the lines on, counting them."""
        for row in lines:
            self._count(row[2])
            yield row

    def failures(self, url: str, key: str) -> list[Failure]:
        count = self._sure + (self._doubtful if self._doubtful > self._known else 0)
        reason = (
            f"{url} has {count:,} {'line' if count == 1 else 'lines'} in an unknown format: "
            "convert them to the form 12:00 <nick> text, or exclude the file."
        )
        return [Failure(url, reason, "unread", key, lasting=True)] if count else []

    def _count(self, line: IrcLine) -> None:
        if line.is_unknown:
            is_sure = not line.stamp or bool(_NICK_AND_COLON.match(line.text))
            self._sure += is_sure
            self._doubtful += not is_sure
        elif line.nick:
            self._known += 1
        elif not line.stamp:
            self._is_session = self._is_session or bool(time_of_session(line.text))
            self._doubtful += bool(line.speech) and not self._is_session
