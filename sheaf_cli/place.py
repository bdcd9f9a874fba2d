"""Where a command finds its index and its tasks: a server if one runs, or else this process."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

from sheaf_cli.home import Home

if TYPE_CHECKING:
    from indexer_service.index import Index


@dataclass
class Place(Home):
    server: Annotated[
        str | None, Option(metavar="URL", help="Use this server, not the data folder's.")
    ] = None

    @asynccontextmanager
    async def index(self, *, writing: bool) -> AsyncIterator["Index"]:
        async with AsyncExitStack() as stack:
            if url := self.server or self.folder.server("index"):
                from indexer_service.remote import RemoteIndex
                from sheaf.client import Client

                yield RemoteIndex(await stack.enter_async_context(Client(url, self.folder.token)))
            else:
                from indexer_service.local import open_for_reading, open_for_writing

                opened = (open_for_writing if writing else open_for_reading)(self.folder)
                yield await stack.enter_async_context(opened)
