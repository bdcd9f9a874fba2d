"""One host's robots.txt (RFC 9309)."""

import re
import time

from protego import Protego

AGENT = "Sheaf"
MAX_BYTES = 512 * 1024
MAX_AGE = 3600
_DISALLOW = re.compile(r"\s*disallow\s*:([^#]*)", re.I)


class Robots:
    def __init__(self, body: bytes) -> None:
        self._lines = body[:MAX_BYTES].decode("utf-8-sig", "replace").splitlines()
        self._rules = Protego.parse("\n".join(self._lines))
        self._read_at = time.monotonic()

    @property
    def is_stale(self) -> bool:
        return time.monotonic() - self._read_at > MAX_AGE

    @property
    def crawl_delay(self) -> float:
        return self._rules.crawl_delay(AGENT) or 0

    def rule_against(self, url: str) -> str | None:
        """The line that forbids a URL, or None if it may be fetched."""
        if not self._lines or self._rules.can_fetch(url, AGENT):
            return None
        # Protego does not say which rule decided. That one, as an Allow, changes the verdict.
        for number, line in enumerate(self._lines):
            rule = _DISALLOW.match(line)
            if rule and not _allows(["User-agent: *", line], url):
                lines = [*self._lines[:number], f"Allow:{rule[1]}", *self._lines[number + 1 :]]
                if _allows(lines, url):
                    return rule[0].strip()
        return "Disallow"


def _allows(lines: list[str], url: str) -> bool:
    return Protego.parse("\n".join(lines)).can_fetch(url, AGENT)
