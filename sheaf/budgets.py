"""How much of a server's time each visitor may use."""

import ipaddress
import time

BURST_SECONDS = 10
"""A visitor may use this many seconds' worth of requests at once."""
FREE_SECONDS = 1
"""What a request takes beyond this, its visitor has to wait."""
_MAX_REMEMBERED = 100_000


class Budgets:
    def __init__(self, rate: float) -> None:
        """`rate` is in requests a second for each address. 0 lifts it."""
        self.rate = rate
        self._spent_until: dict[str, float] = {}

    def admits(self, client: str) -> bool:
        if not (visitor := self._visitor(client)):
            return True
        if has_budget := self._spent_until.get(visitor, 0) - time.monotonic() < BURST_SECONDS:
            self._spend(visitor, 1 / self.rate)
        return has_budget

    def note(self, client: str, seconds: float) -> None:
        """So many seconds passed until a request's answer began."""
        if seconds > FREE_SECONDS and (visitor := self._visitor(client)):
            self._spend(visitor, seconds - FREE_SECONDS)

    def _visitor(self, client: str) -> str:
        """Empty for one without a limit. Behind a trusted proxy the address is the visitor's."""
        address = address_in(client)
        if not self.rate or (address and address.is_loopback):
            return ""
        if isinstance(address, ipaddress.IPv6Address):
            return str(address.ipv4_mapped or int(address) >> 64)  # One visitor has a whole /64.
        return client

    def _spend(self, visitor: str, seconds: float) -> None:
        spent_until = max(time.monotonic(), self._spent_until.pop(visitor, 0))
        self._spent_until[visitor] = spent_until + seconds
        if len(self._spent_until) > _MAX_REMEMBERED:
            del self._spent_until[next(iter(self._spent_until))]


def address_in(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None
