"""Checking the index against the manifests."""

from typing import Annotated

from typer import Argument, Option

from sheaf_cli.admin import open_tasks
from sheaf_cli.app import AsJson, command
from sheaf_cli.options.connection import ConnectionOptions
from sheaf_cli.runs import follow, summary
from sheaf_cli.terminal import say, show, show_json


@command()
async def audit(
    connection: ConnectionOptions,
    task: Annotated[str | None, Argument(help="All tasks if left out.")] = None,
    repair: Annotated[bool, Option("--repair", help="Fetch again what differs.")] = False,
    as_json: AsJson = False,
) -> int:
    """Compare what each task has confirmed with what the index holds."""
    audits, status = [], 0
    async with open_tasks(connection, writing=repair) as admin:
        for name in [task] if task else [view["name"] for view in await admin.tasks()]:
            audits.append(found := await admin.audit(name, repair))
            if not as_json:
                show(
                    f"{name}: {found.documents} documents; {len(found.missing)} missing, "
                    f"{len(found.different)} different, {len(found.unknown)} unknown"
                )
            if found.repair:
                result = await follow(admin, name, found.repair)
                say(f"{name}: repair {summary(result)}")
                status |= result.status != "complete"
            else:
                status |= bool(found.missing or found.different or found.unknown)
    if as_json:
        show_json(audits)
    return status
