"""Exporting: documents as a file, a Maildir or a static site, and maps of old links."""

import codecs
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from sheaf.errors import BadInput, SheafError
from sheaf.folder import expanded
from sheaf_cli.app import command
from sheaf_cli.commands.search import DASHES, Query, typed_query
from sheaf_cli.options.connection import ConnectionOptions
from sheaf_cli.outputs import output_file, output_folder, write_maildir
from sheaf_cli.serving.site import SiteOptions
from sheaf_cli.terminal import harmless, say

if TYPE_CHECKING:
    from indexer_service.index import Index
    from indexer_service.local import LocalIndex
    from indexer_service.search.model import Format
    from sheaf.client import ServerClient

_EMPTY_TABLE = 10_000
"""More bytes than an export without rows has. Such a short one may have a mistaken filter."""


@command(context_settings=DASHES)
async def export(
    connection: ConnectionOptions,
    site: SiteOptions,
    query: Query = None,
    format: Annotated[
        Literal["jsonl", "mbox", "csv", "parquet", "raw", "maildir", "site", "warc", "redirects"],
        Option(
            case_sensitive=False,
            metavar="FORMAT",
            help="jsonl, mbox, maildir, csv, parquet, raw (catalogue records), "
            "site (static pages), warc (originals) or redirects (a map of old links).",
        ),
    ] = "jsonl",
    output: Annotated[
        Path | None, Option(metavar="PATH", help="Write this file or new folder; do not print.")
    ] = None,
    threads: Annotated[
        bool, Option("--threads", help="Add the rest of each match's thread.")
    ] = False,
    lines: Annotated[
        bool, Option("--lines", help="In csv and parquet, give each line of chat a row.")
    ] = False,
    site_url: Annotated[
        str, Option(metavar="URL", help="Where redirects lead, or where the site will be served.")
    ] = "",
    web_server: Annotated[
        Literal["nginx", "apache"], Option(help="The server that reads the map of redirects.")
    ] = "nginx",
) -> None:
    """Print or save every matching document, oldest first."""
    from indexer_service.analysis.addresses import web_address

    typed, output = typed_query(query), output and expanded(output)
    if site_url and not web_address(site_url):
        raise BadInput("--site-url must start with http:// or https://, and name a host.")
    if lines and format not in ("csv", "parquet"):
        raise BadInput("--lines needs --format csv or parquet.")
    if format == "parquet" and not output and sys.stdout.isatty():
        raise BadInput("Parquet is not text: name a file with --output.")
    if format == "redirects":
        await _export_redirects(connection, typed, threads, output, site_url, web_server)
    elif format == "warc":
        await _export_warc(connection, typed, threads, output)
    elif format != "site" and format != "maildir":
        async with connection.index(writing=False) as index:
            await _export_file(index, typed, threads, output, format, lines)
    elif not output:
        raise BadInput(f"--format {format} writes a folder: name it with --output.")
    elif format == "site":
        await _export_site(connection, typed, threads, output, site_url, site)
    else:
        with output_folder(output):
            async with connection.index(writing=False) as index:
                count = await write_maildir(index.download(typed, "mbox", threads=threads), output)
        say(f"Mails written to {output}: {count:,}.")


async def _export_file(
    index: "Index", typed: str, threads: bool, output: Path | None, format: "Format", lines: bool
) -> None:
    from indexer_service.search.model import SearchRequest

    size = 0
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    with output_file(output) as file:
        async for chunk in index.download(typed, format, threads=threads, lines=lines):
            size += len(chunk)
            if format in ("raw", "mbox") and not output and sys.stdout.isatty():
                print(*map(harmless, decode(chunk).split("\n")), sep="\n", end="")
            else:
                file.write(chunk)
    if size < _EMPTY_TABLE:
        for hint in (await index.search(SearchRequest(q=typed, match="all", limit=0))).hints:
            say(hint)
    sys.stdout.flush()
    if format == "raw" and not size:
        say("No matching document has an original record.")


async def _export_warc(
    connection: ConnectionOptions, typed: str, threads: bool, output: Path | None
) -> None:
    from harvester.originals.warc import export_warc
    from indexer_service.storage.originals import OriginalStore

    if not output:
        raise BadInput("--format warc writes a file: name it with --output, as list.warc.gz.")
    with closing(OriginalStore(connection.folder)) as store, output_file(output) as file:
        if not store.path.exists():
            raise BadInput(
                f"{connection.folder.path} holds no originals: name the data folder that harvests."
            )
        async with connection.index(writing=False) as index:
            done = await export_warc(store, index, typed, threads, file, output.suffix == ".gz")
    say(f"Originals written to {output}: {done.records:,}.")
    for name in sorted(done.private):
        say(f"{name} is private, and left out unless the query has source:{name}.")
    if done.lost:
        raise SheafError(f"{done.lost:,} originals are lost or damaged: 'sheaf audit' names them.")


async def _export_redirects(
    connection: ConnectionOptions,
    typed: str,
    threads: bool,
    output: Path | None,
    site_url: str,
    web_server: str,
) -> None:
    from indexer_service.local import LocalIndex
    from indexer_service.web.pages.site_export import redirect_map

    if not (site_url := site_url or connection.server or connection.folder.server("index") or ""):
        raise BadInput("Say where the redirects lead with --site-url, since no server is running.")
    with output_file(output) as file:
        async with _one_index(connection) as index:
            if isinstance(index, LocalIndex):
                file.write(await redirect_map(index, typed, threads, site_url, web_server))
            else:
                asked = {"threads": threads, "site_url": site_url, "web_server": web_server}
                async with index.patient().open("GET", "/v1/redirects", q=typed, **asked) as answer:
                    file.write(await answer.read())
        file.flush()
    say(f"The map holds what is public, and leads to {site_url} or to live copies.")


async def _export_site(
    connection: ConnectionOptions,
    typed: str,
    threads: bool,
    output: Path,
    site_url: str,
    site: SiteOptions,
) -> None:
    from indexer_service.local import LocalIndex
    from indexer_service.web.pages.site_export import SiteOrder, site_files
    from sheaf_cli.site_output import files_from, write_site

    order = SiteOrder(site.branding(), typed, threads, site_url.rstrip("/"))
    with output_folder(output):
        async with _one_index(connection) as index:
            files = (
                site_files(index, order)
                if isinstance(index, LocalIndex)
                else files_from(index, order)
            )
            async with aclosing(files):
                documents, refused = await write_site(files, output)
    say(f"Public documents written to {output}: {documents:,}.")
    if refused:
        say(f"Old paths that cannot be files there, and are left out: {refused:,}.")


@asynccontextmanager
async def _one_index(connection: ConnectionOptions) -> AsyncIterator["LocalIndex | ServerClient"]:
    """The named server, or else the data folder, whose own server is spared the long work."""
    from indexer_service.local import open_for_reading
    from sheaf.client import ServerClient

    if connection.server:
        async with ServerClient(connection.server, connection.folder.token) as client:
            yield client
    elif connection.rendezvous or connection.multicast:
        raise BadInput("This format is made from one index: name an indexer with --server.")
    else:
        async with open_for_reading(connection.folder) as index:
            yield index
