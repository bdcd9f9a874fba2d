"""One host's robots.txt (RFC 9309)."""

import re
import time
from functools import cached_property

from protego import Protego

AGENT = "Sheaf"
MAX_BYTES = 512 * 1024
MAX_AGE = 3600
MAX_PAUSE = 7 * 86400
"""The longest Crawl-delay or Retry-After that is obeyed, in seconds."""
_DISALLOW = re.compile(r"disallow\s*:", re.I)
_NAMED_RULES, _SUSPECTS = 1000, 3


class RobotsRules:
    def __init__(self, body: bytes, obstacle: str = "") -> None:
        """`obstacle` says why robots.txt could not be fetched. Every URL is then forbidden."""
        self._obstacle = obstacle
        lines = body[:MAX_BYTES].decode("utf-8-sig", "replace").splitlines()
        if len(body) > MAX_BYTES:
            lines.pop()  # A cut-off Allow line would allow too much.
        self._lines = [line.partition("#")[0].strip() for line in lines]
        self._reversed: dict[str, Protego] = {}
        self._rules = Protego.parse("\n".join(self._lines))
        self._read_at = time.monotonic()

    @property
    def is_stale(self) -> bool:
        return time.monotonic() - self._read_at > MAX_AGE

    @property
    def crawl_delay(self) -> float:
        delay = self._rules.crawl_delay(AGENT) or 0
        return min(delay, MAX_PAUSE) if delay > 0 else 0

    def allows(self, url: str) -> bool:
        return not self._obstacle and (not self._lines or self._rules.can_fetch(url, AGENT))

    def objection(self, url: str) -> str | None:
        """Why a URL may not be fetched, as words to follow 'robots.txt', or None."""
        if self._obstacle:
            return f"{self._obstacle}, so its rules are unknown"
        return (rule := self.rule_against(url)) and f"forbids {url} with '{rule}'"

    def rule_against(self, url: str) -> str | None:
        """The line that forbids a URL, if any. Protego does not say which one decided."""
        if self.allows(url):
            return None
        fitting = [line for line, alone in self._each_rule if not alone.can_fetch(url, AGENT)]
        suspects = sorted(fitting, key=len, reverse=True)[:_SUSPECTS]
        return next(
            (line for line in suspects if self._allowing(line).can_fetch(url, AGENT)), "Disallow"
        )

    @cached_property
    def _each_rule(self) -> list[tuple[str, Protego]]:
        lines = list(dict.fromkeys(filter(_DISALLOW.match, self._lines)))[:_NAMED_RULES]
        return [(line, Protego.parse(f"User-agent: *\n{line}")) for line in lines]

    def _allowing(self, rule: str) -> Protego:
        """The rules with one Disallow made an Allow, to test whether that line decided."""
        if rule not in self._reversed:
            if len(self._reversed) > _SUSPECTS:
                self._reversed.clear()
            lines = (line[len("dis") :] if line == rule else line for line in self._lines)
            self._reversed[rule] = Protego.parse("\n".join(lines))
        return self._reversed[rule]
