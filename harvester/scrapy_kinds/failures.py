"""Decides whether the pages that failed in a crawl could hide documents that still exist.

Nobody knows what an unread page links to, so one failure stops all removals. But most sites have
dead links, and links that robots.txt forbids. Such a page is harmless once a crawl has found every
document without it. The manifest remembers that, in the key under which the page is reported.
"""

from collections.abc import Callable, Iterator

from harvester.spider import Failure, Rejected, Report, Tombstone
from harvester.visit import Denied, Disallowed, Gone

_HARMLESS, _GONE_ONCE, _FAILED = _STATES = ("harmless", "gone", "failed")


class FailedPages:
    """The failed pages of one crawl. `known` holds the manifest's ids from before the run."""

    def __init__(self, known: set[str], id_of: Callable[[str], str]) -> None:
        self._known, self._id_of = known, id_of
        self._unmet = set(known)
        self._earlier: dict[str, str] = {}
        """By URL: the state that the last run gave a page, if this crawl has come to it."""
        self._failures: dict[str, Failure] = {}
        self._refusals: dict[str, BaseException] = {}
        self.are_harmless = True

    def met(self, key: str) -> None:
        self._unmet.discard(self._id_of(key))

    def add(self, url: str, error: BaseException | None) -> None:
        """Take the outcome of a request or callback."""
        for state in _STATES if self._known else ():
            if self._id_of(key := f"{state} {url}") in self._known:
                self._earlier[url] = state
                self.met(key)
        if isinstance(error, Gone | Denied | Disallowed):
            self._refusals[url] = error
        elif error:
            counter = error.counter if isinstance(error, Rejected) else "unretrievable"
            self.add_failure(Failure(url, str(error), counter))

    def add_failure(self, failure: Failure) -> None:
        self._failures.setdefault(failure.url, failure)

    def reports(self, *, has_found: bool) -> Iterator[Report]:
        """Report each failed page, once the crawl has ended. This settles `are_harmless`."""
        judged = {url: self._judged(url, error) for url, error in self._refusals.items()}
        judged |= {url: (_FAILED, failure) for url, failure in self._failures.items()}
        for url, state in self._earlier.items():
            if url not in judged or judged[url][0] != state:
                yield Tombstone(f"{state} {url}")
        for url, (state, failure) in judged.items():
            harmless = state == _HARMLESS and has_found
            self.are_harmless &= harmless
            if harmless:
                yield Failure(url, failure.reason, "ignored", f"{state} {url}", lasting=True)
            elif has_found:
                yield Failure(url, failure.reason, failure.counter, f"{state} {url}")
            else:
                yield failure  # Without a key, it is the whole listing that has failed.

    def _judged(self, url: str, error: BaseException) -> tuple[str, Failure]:
        earlier, is_gone = self._earlier.get(url), isinstance(error, Gone)
        # As for any kind, a page counts as removed once it is gone in two runs.
        if not self._unmet or earlier == _HARMLESS or (is_gone and earlier == _GONE_ONCE):
            return _HARMLESS, Failure(url, str(error))
        return _GONE_ONCE if is_gone else _FAILED, Failure(url, str(error))
