"""What a folder's writer does for its engine between writes."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count

from indexer_service.engines.config import choice_of
from indexer_service.reindex.clearing import ClearingProcess
from indexer_service.reindex.switch import Handover
from indexer_service.replica import Replica
from sheaf.errors import SheafError

_TICK = 0.5
_TICKS_BETWEEN_CHECKS = 4
log = logging.getLogger(__name__)


@asynccontextmanager
async def kept(replica: Replica) -> AsyncIterator[None]:
    """The engine is level on entry."""
    handover = Handover(replica.store.path.parent)
    replica.is_reindexing = handover.is_planned
    await replica.exclusively(lambda: handover.attend(replica))
    await replica.catch_up()
    clearing = ClearingProcess(replica.store)
    keeping = asyncio.create_task(_keep(replica, handover, clearing))
    try:
        yield
    finally:
        keeping.cancel()
        await asyncio.gather(keeping, return_exceptions=True)
        if not handover.is_planned():
            clearing.start_if_due()


async def _keep(replica: Replica, handover: Handover, clearing: ClearingProcess) -> None:
    for tick in count(1):
        await asyncio.sleep(_TICK)
        try:
            if handover.is_planned():
                await replica.exclusively(lambda: handover.attend(replica))
            elif not replica.trouble:
                await replica.exclusively(clearing.start_if_due)
            await replica.exclusively(replica.empty_journal)
            is_due = replica.trouble or tick % _TICKS_BETWEEN_CHECKS == 0
            if is_due and choice_of(replica.store.path.parent).opensearch:
                await replica.exclusively(replica.heal)
        except (SheafError, OSError) as error:
            log.warning("%s", error)
