"""Backing up and restoring a data folder."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sheaf_cli.app import AsJson, command
from sheaf_cli.options.common import CommonOptions
from sheaf_cli.terminal import show, show_json

File = Annotated[Path, Argument(dir_okay=False)]


@command()
async def backup(file: File, common: CommonOptions, as_json: AsJson = False) -> None:
    """Write documents, tasks, manifests and erasures to one file. A server may be running."""
    import asyncio

    from sheaf_cli.backup.taking import back_up

    status = await asyncio.to_thread(back_up, common.folder, file)
    show_json(status) if as_json else show(f"Backed up {status.documents} documents to {file}.")


@command()
async def restore(
    file: File,
    common: CommonOptions,
    force: Annotated[bool, Option("--force", help="Replace what the data folder holds.")] = False,
    erasures: Annotated[
        Path | None, Option(metavar="FILE", help="Later erasures, from 'sheaf forget --list'.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Verify a backup, then restore it. What was erased, closed or revoked stays so."""
    from sheaf_cli.backup import restoring

    status = await restoring.restore(common.folder, file, erasures, force)
    show_json(status) if as_json else show(f"Restored {status.documents} documents from {file}.")
