"""The sheaf command with a bug planted in it, named by the first argument."""

import sys

from indexer_service.cluster.kafka.log import KafkaLog
from indexer_service.events import AddDocument, WriteReceipt
from indexer_service.storage import state_machine
from sheaf_cli.main import main


def forgetful():
    """A retry is not recognised, and so is applied twice."""
    state_machine.REMEMBERED_EVENTS = 0


def presumptuous():
    """An add is refused on what this replica has seen so far, without asking the log."""
    append = KafkaLog.append

    async def hastily(self, events):
        operation, store = events[0].operations[0], self._replica.store
        if isinstance(operation, AddDocument) and store.by_ids([operation.document.id]):
            return [WriteReceipt(store.state().position, ["exists"])]
        return await append(self, events)

    KafkaLog.append = hastily


if __name__ == "__main__":
    {"forgetful": forgetful, "presumptuous": presumptuous}[sys.argv.pop(1)]()
    main()
