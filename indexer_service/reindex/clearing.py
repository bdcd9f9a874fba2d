"""Clears erased words from a large search index, by a reindex in a process of its own.

Engines keep a deleted document's words until they rebuild. The process outlives the command that
started it, and if it dies, the folder's next writer starts another.
"""

import logging
import subprocess
import sys
import time

from indexer_service.storage.store import DocumentStore

_RETRY_SECONDS = 60

log = logging.getLogger(__name__)


class ClearingProcess:
    def __init__(self, store: DocumentStore) -> None:
        self._store = store
        self._process: subprocess.Popen[bytes] | None = None
        self._not_before = 0.0

    def start_if_due(self) -> None:
        if self._process and self._process.poll() is None:
            return
        if self._process and self._process.returncode:
            log.warning("Erased words are still on the disk: 'sheaf reindex' will say why.")
            self._not_before = time.monotonic() + _RETRY_SECONDS
        self._process = None
        if self._store.state().holds_erased_words and time.monotonic() >= self._not_before:
            log.info("Clearing erased words from the disk, in the background.")
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.clearing_main", self._store.path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
