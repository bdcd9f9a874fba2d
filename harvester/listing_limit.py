"""Limits on requests and names, which stop a listing of any kind that would never end."""

MAX_IDLE_REQUESTS = 1000
"""Requests in a row that bring no new item."""
MAX_REQUESTS = 100_000
MAX_NAMES = 3_000_000
"""Names of items, pages and folders in one listing."""
_ONE_NAME = 250
"""Characters. A longer name counts as several, so that memory is limited too."""
_REMEMBERED = 200_000


class ListingLimit:
    def __init__(self) -> None:
        self._met: set[int] = set()
        self._names = self._requests = self._idle = self._expected = 0

    def meet(self, name: str, *, is_item: bool = True) -> bool:
        """Count what a listing has named. Gives whether it is new, as far as is remembered."""
        if hash(name) in self._met:
            return False
        if len(self._met) == _REMEMBERED:
            self._met.clear()
        self._met.add(hash(name))
        self._names += 1 + len(name) // _ONE_NAME
        if is_item:
            self._idle = 0
        return True

    def expect(self, requests: int) -> None:
        """Exempt the next requests from the limits, as they fetch items that are known."""
        self._expected += requests

    def objection(self, url: str) -> str:
        """Count a request. Gives the reason if it must not be made."""
        if self._expected:
            self._expected -= 1
            return ""
        self._names += len(url) // _ONE_NAME  # A spider may keep the token in it.
        self._requests, self._idle = self._requests + 1, self._idle + 1
        if self._idle > MAX_IDLE_REQUESTS:
            return f"{MAX_IDLE_REQUESTS:,} requests in a row brought no new item"
        if self._requests > MAX_REQUESTS:
            return f"it has taken {MAX_REQUESTS:,} requests"
        if self._names > MAX_NAMES:
            return f"it has named over {MAX_NAMES:,} items and pages"
        return ""
