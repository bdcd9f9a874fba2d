"""Correcting which names and addresses are one person."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument

from sheaf.errors import BadInput
from sheaf.folder import expanded
from sheaf_cli.app import command
from sheaf_cli.options.connection import ConnectionOptions
from sheaf_cli.terminal import say


@command()
async def mailmap(
    connection: ConnectionOptions,
    file: Annotated[
        Path | None, Argument(help="The new mailmap, in git's format; - is standard input.")
    ] = None,
) -> None:
    """Print the corrections to authors' names and addresses, or replace them."""
    from indexer_service.analysis.mailmap import checked_mailmap
    from indexer_service.index import set_mailmap

    text = checked_mailmap(_read(file)) if file else None
    async with connection.index(writing=text is not None) as index:
        if text is None:
            return print(await index.mailmap(), end="")
        await set_mailmap(index, text)
        is_whole = await index.mailmap() == text
    return say(
        f"The mailmap is replaced{'' if is_whole else ', less its lines on erased authors'}."
    )


def _read(file: Path) -> str:
    from indexer_service.analysis.mailmap import MAX_MAILMAP

    with sys.stdin.buffer if str(file) == "-" else expanded(file).open("rb") as opened:
        content = opened.read(MAX_MAILMAP + 1)
    if not content.strip():
        raise BadInput(f"The mailmap {file} is empty: to drop every line, give one with only a #.")
    try:
        # A file that is too long may be cut within a character, and is refused for its size.
        return content.decode(errors="replace" if len(content) > MAX_MAILMAP else "strict")
    except UnicodeDecodeError:
        raise BadInput(f"The mailmap {file} is not UTF-8.") from None
