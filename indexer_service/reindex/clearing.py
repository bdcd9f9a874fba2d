"""Clears erased words from a large search index, by a reindex in a process of its own.

Engines keep a deleted document's words until they rebuild. The process outlives the command that
started it, and if it dies, the folder's next writer starts another.
"""

import logging

from indexer_service.replica import Replica
from indexer_service.storage.background import BackgroundProcess

_RETRY_SECONDS = 60

log = logging.getLogger(__name__)


class ClearingProcess:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        failure = "Erased words are still on the disk: 'sheaf reindex' will say why."
        module = f"{__package__}.clearing_main"
        self._process = BackgroundProcess(module, replica.store.path, _RETRY_SECONDS, failure)

    def start_if_due(self) -> None:
        if self._process.start_if(self._replica.must_clear):
            log.info("Clearing erased words from the disk, in the background.")
