"""Writes a static site into a folder, from the files that an index gives."""

import errno
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator
from pathlib import Path

from msgspec import msgpack

from indexer_service.web.pages.site_export import SiteOrder
from indexer_service.web.pages.site_files import SiteFile
from sheaf.client import ServerClient
from sheaf.errors import SheafError, Unavailable
from sheaf_cli.outputs import empty

_UNUSABLE_NAME = (errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG)


async def write_site(files: AsyncIterator[SiteFile], folder: Path) -> tuple[int, int]:
    """Gives the number of documents, and that of the old paths which could not be files."""
    written, refused = Counter[str](), Counter[str]()
    async for file in files:
        if file.role == "end":
            return written["document"], refused["old path"]
        if file.role == "restart":
            empty(folder)
            written, refused = Counter(), Counter()
        else:
            (written if file.path and _saved(file, folder) else refused)[file.role] += 1
    raise Unavailable("The site's documents kept changing, or its server stopped: try again.")


async def files_from(server: ServerClient, order: SiteOrder) -> AsyncGenerator[SiteFile]:
    async with server.patient().open("POST", "/v1/site", order) as response:
        try:
            while True:
                size = int.from_bytes(await response.content.readexactly(4))
                yield msgpack.decode(await response.content.readexactly(size), type=SiteFile)
        except EOFError:
            return


def _saved(file: SiteFile, folder: Path) -> bool:
    if {"", ".", ".."}.intersection(file.path.split("/")):
        raise SheafError(f"The server names a file outside the site: {file.path!r:.200}.")
    path = folder / file.path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as opened:
            opened.write(file.content)
    except OSError as error:
        if file.role.startswith("old") and error.errno in _UNUSABLE_NAME:
            return False
        raise
    return True
