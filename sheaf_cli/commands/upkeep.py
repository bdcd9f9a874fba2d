"""Upkeep of a data folder: audit, backup, restore and reindex."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sheaf.errors import BadInput
from sheaf_cli.admin import open_tasks
from sheaf_cli.app import AsJson, command
from sheaf_cli.options.common import CommonOptions
from sheaf_cli.options.connection import ConnectionOptions
from sheaf_cli.options.engine import EngineOptions
from sheaf_cli.runs import follow, summary
from sheaf_cli.terminal import say, show, show_json

File = Annotated[Path, Argument(dir_okay=False)]


@command()
async def audit(
    connection: ConnectionOptions,
    task: Annotated[str | None, Argument(help="All tasks if left out.")] = None,
    repair: Annotated[bool, Option("--repair", help="Fetch again what differs.")] = False,
    as_json: AsJson = False,
) -> int:
    """Compare what each task has confirmed with the index, and check its originals."""
    audits, status = [], 0
    async with open_tasks(connection, writing=repair) as admin:
        for name in [task] if task else [view["name"] for view in await admin.tasks()]:
            audits.append(found := await admin.audit(name, repair))
            if not as_json:
                show(
                    f"{name}: {found.documents} documents; {len(found.missing)} missing, "
                    f"{len(found.different)} different, {len(found.unknown)} unknown"
                    + f"; {found.originals} originals, {len(found.damaged)} damaged"
                    * bool(found.originals)
                )
            if found.repair:
                result = await follow(admin, name, found.repair)
                say(f"{name}: repair {summary(result)}")
                status |= result.status != "complete"
            else:
                status |= bool(found.missing or found.different or found.unknown or found.damaged)
    if as_json:
        show_json(audits)
    return status


@command()
async def backup(file: File, common: CommonOptions, as_json: AsJson = False) -> None:
    """Write documents, originals, tasks and erasures to one file. A server may be running."""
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


@command()
async def reindex(
    common: CommonOptions,
    engine: EngineOptions,
    embedded: Annotated[
        bool, Option("--embedded", help="Move the index from OpenSearch into the data folder.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Build a new search index beside the live one, and switch. Searches and writes go on."""
    from indexer_service.reindex import build

    if not (common.folder.path / "index/store.db").exists():
        raise BadInput(
            f"{common.folder.path} holds no index: name an indexer's folder with --data."
        )
    done = await build.reindex(common.folder, None if embedded else engine.settings(common.folder))
    if as_json:
        return show_json(done)
    return say(f"Reindexed {done.documents} documents in {done.seconds} s ({done.engine}).")
