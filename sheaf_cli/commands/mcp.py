"""The archive as tools for an assistant."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Option

from sheaf.errors import BadInput, NotAuthorised
from sheaf_cli.app import command
from sheaf_cli.options.common import CommonOptions

if TYPE_CHECKING:
    from indexer_service.web.mcp.archives import ReadableArchive


@command()
async def mcp(
    common: CommonOptions,
    server: Annotated[
        str | None, Option(metavar="URL", help="Use this server, not the data folder's.")
    ] = None,
    as_owner: Annotated[
        bool, Option("--as-owner", help="Show everything, also what is private or hidden.")
    ] = False,
    reader_token: Annotated[
        str, Option(metavar="TOKEN", help="Show what this reader's token shows.")
    ] = "",
) -> None:
    """Let an assistant read what a visitor can, by MCP on standard input and output."""
    from sheaf.extras import check_extra

    if as_owner and reader_token:
        raise BadInput("--as-owner and --reader-token exclude each other.")
    check_extra("mcp")
    from indexer_service.local import open_for_reading
    from indexer_service.search.visibility import ANONYMOUS, OWNER
    from indexer_service.web.access import reader_for
    from indexer_service.web.mcp.archives import LocalArchive, RemoteArchive
    from indexer_service.web.mcp.server import serve_stdio
    from sheaf.client import ServerClient

    # Opened for each call, since a server may start or stop while the assistant stays connected.
    @asynccontextmanager
    async def open_archive() -> AsyncIterator["ReadableArchive"]:
        if url := server or common.folder.server("index"):
            token = common.folder.token if as_owner else reader_token
            async with ServerClient(url, token) as client:
                yield RemoteArchive(client)
            return
        async with open_for_reading(common.folder) as index:
            viewer = OWNER if as_owner else ANONYMOUS
            if reader_token:
                if not (reader := reader_for(index, reader_token)):
                    raise NotAuthorised("This data folder does not know that token.")
                viewer = reader
            yield LocalArchive(index.searcher, viewer)

    async with open_archive():
        pass  # A mistaken option is reported at once, where the user sees it.
    await serve_stdio(open_archive)
