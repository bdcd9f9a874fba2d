"""Runs an indexer as a cluster member: catch up, register, and serve until the log fails."""

import asyncio
from contextlib import suppress

from indexer_service.cluster.directory import IndexDirectory
from indexer_service.local import LocalIndex
from rendezvous_service.client import Membership
from rendezvous_service.contact import RENEWAL, SOAP_PATH, Contact
from sheaf.concurrency import first_completed
from sheaf.errors import SheafError


async def take_part(
    index: LocalIndex, directory: IndexDirectory | None, url: str, interface: str
) -> None:
    assert index.log
    await index.log.ready()
    if not directory:
        return await index.log.failure()
    contact = contact_for(index, url, interface)
    listed = (
        Membership(one, contact).keep(lambda: index.store.summary()[1].documents > 0)
        for one in directory.rendezvous.members
    )
    return await first_completed(index.log.failure(), *listed, _keep_list(directory))


def contact_for(index: LocalIndex, url: str, interface: str) -> Contact:
    path = SOAP_PATH if interface == "soap" else ""
    return Contact(url + path, {"type": interface, "index": index.name})


async def _keep_list(directory: IndexDirectory) -> None:
    """Keep the list of indexers fresh, so that removals reach them if the rendezvous goes down."""
    while True:
        await asyncio.sleep(RENEWAL)
        if directory.rendezvous.is_expected:
            with suppress(SheafError):
                await directory.current()
