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
    jobs = [index.log.failure()]
    if index.store.state().log:
        # Late, so that only a replica loads aiokafka.
        from indexer_service.cluster.kafka.truncation import TopicTruncation

        jobs.append(TopicTruncation(index, directory, url).keep())
    if directory:
        jobs.append(_keep_list(directory))
        for rendezvous in directory.rendezvous.members:
            membership = Membership(rendezvous, contact_for(index, url, interface))
            jobs.append(membership.keep(lambda: index.store.summary()[1].documents > 0))
    await first_completed(*jobs)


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
