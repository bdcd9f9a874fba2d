"""Where a command finds its index and its tasks: a server if one runs, or else this process."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

from sheaf_cli.options.cluster import RendezvousUrl, directory_for
from sheaf_cli.options.common import CommonOptions

if TYPE_CHECKING:
    from indexer_service.index import Index


@dataclass
class ConnectionOptions(CommonOptions):
    server: Annotated[
        str | None, Option(metavar="URL", help="Use this server, not the data folder's.")
    ] = None
    rendezvous: RendezvousUrl = None
    multicast: Annotated[
        str | None,
        Option(metavar="GROUP:PORT", help="Use the indexers of the rendezvous that answers there."),
    ] = None

    @asynccontextmanager
    async def index(self, *, writing: bool, host: str = "127.0.0.1") -> AsyncIterator["Index"]:
        """Open the index that the options name. Multicast discovery uses `host`'s interface."""
        async with AsyncExitStack() as stack:
            if not self.server and (
                directory := directory_for(self.folder, self.rendezvous, self.multicast, host)
            ):
                from indexer_service.cluster.client import WRITERS_PATIENCE, ClusterIndex

                await stack.enter_async_context(directory)
                yield ClusterIndex(directory, WRITERS_PATIENCE if writing else 0)
            elif url := self.server or self.folder.server("index"):
                from indexer_service.remote import RemoteIndex
                from sheaf.client import ServerClient

                yield RemoteIndex(
                    await stack.enter_async_context(ServerClient(url, self.folder.token))
                )
            else:
                from indexer_service.local import open_for_reading, open_for_writing

                opened = (open_for_writing if writing else open_for_reading)(self.folder)
                yield await stack.enter_async_context(opened)
