"""Runs that the user starts."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sheaf.errors import BadInput
from sheaf_cli.admin import open_tasks
from sheaf_cli.app import AsJson, command
from sheaf_cli.commands.rules import DryRun
from sheaf_cli.options.connection import ConnectionOptions
from sheaf_cli.options.task import Notify, TaskOptions, source_or_task
from sheaf_cli.runs import follow, patiently, report
from sheaf_cli.terminal import show, show_json

if TYPE_CHECKING:
    from email.message import Message

    from harvester.sync.results import RunOptions
    from schedules.model import TaskAdmin

_MAX_HEADERS = 2**20

Full = Annotated[bool, Option("--full", help="Read every listing, and check every item.")]


@command()
async def harvest(
    source: Annotated[str, Argument(help="A URL, a file, a folder, or a task's name.")],
    connection: ConnectionOptions,
    options: TaskOptions,
    since: Annotated[str, Option(metavar="DATE", help="Leave out what is older.")] = "",
    until: Annotated[str, Option(metavar="DATE", help="Leave out what is newer.")] = "",
    full: Full = False,
    dry_run: DryRun = False,
    no_preview: Annotated[
        bool, Option("--no-preview", help="Index posts from their pages only.")
    ] = False,
    preview_only: Annotated[
        bool, Option("--preview-only", help="Stop once all posts are searchable.")
    ] = False,
    notify: Notify = None,
    as_json: AsJson = False,
) -> int:
    """Harvest a source once, to the end. A new source becomes a task."""
    from harvester.sync.results import RunOptions
    from sheaf.dates import period

    for typed in filter(None, (since, until)):
        period(typed)
    if no_preview and preview_only:
        raise BadInput("--no-preview and --preview-only exclude each other.")
    run_options = RunOptions(
        full=full,
        since=since,
        until=until,
        preview="never" if no_preview else "only" if preview_only else "auto",
    )
    async with open_tasks(connection, notify=notify) as admin:
        source = source_or_task(source, [task["name"] for task in await admin.tasks()])
        if dry_run:
            run = await patiently(admin.dry_run(source, options.fields(), run_options))
            return report(await follow(admin, run.task, run.id), as_json)
        task = await patiently(admin.ensure(source, options.fields()))
        return await run_to_end(admin, task["name"], run_options, as_json)


@command()
async def reparse(
    task: Annotated[str, Argument(help="A task's name.")],
    connection: ConnectionOptions,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> int:
    """Parse a task's originals again, without a request. The task may be frozen."""
    from harvester.sync.results import RunOptions

    async with open_tasks(connection) as admin:
        options = RunOptions(reparse=True, dry_run=dry_run)
        return await run_to_end(admin, task, options, as_json)


async def run_to_end(
    admin: "TaskAdmin", name: str, run_options: "RunOptions", as_json: bool
) -> int:
    """Run a task until it ends, and then each of its lists if it is a whole host."""
    result = await follow(admin, name, (await admin.start(name, run_options)).id)
    status = report(result, as_json)
    for member in result.members:
        if result.status != "cancelled" and (await admin.task(member))["state"] == "active":
            result = await follow(admin, member, (await admin.start(member, run_options)).id)
            status |= report(result, as_json)
    return status


@command()
async def kick(
    connection: ConnectionOptions,
    task: Annotated[str | None, Argument(help="Found by URL or List-Id if left out.")] = None,
    url: Annotated[str | None, Option(help="The new post's URL.")] = None,
    message_id: Annotated[str | None, Option(help="The new post's Message-ID.")] = None,
    mail: Annotated[
        str | None, Option(metavar="FILE", help="The new post itself; - for standard input.")
    ] = None,
    notify: Notify = None,
    as_json: AsJson = False,
) -> int:
    """Look for a new post now. With a server running, it returns at once."""
    from schedules.model import SiteKick
    from schedules.remote import RemoteAdmin

    headers: Message | dict[str, str] = _headers_of(mail) if mail else {}
    context = SiteKick(
        url=url or _bare(headers.get("Archived-At")),
        message_id=message_id or _bare(headers.get("Message-ID")),
        archive=_bare(headers.get("List-Archive")),
        list_id=_bare(headers.get("List-Id")),
    )
    async with open_tasks(connection, notify=notify) as admin:
        kicked = await admin.kick(task, context)
        if not isinstance(admin, RemoteAdmin):
            return report(await follow(admin, kicked.task, kicked.run), as_json)
    show_json(kicked) if as_json else show(f"{kicked.task}: kicked")
    return 0


def _headers_of(mail: str) -> "Message":
    from email.parser import BytesHeaderParser

    with sys.stdin.buffer if mail == "-" else open(mail, "rb") as file:  # noqa: PTH123
        start = file.read(_MAX_HEADERS)
        while file.read(_MAX_HEADERS):  # A mail server treats a closed pipe as a failure.
            pass
    headers = BytesHeaderParser().parsebytes(start.removeprefix(b"\xef\xbb\xbf").lstrip())
    if not headers.keys():
        raise BadInput("--mail needs a whole mail, and this has no headers.")
    return headers


def _bare(header: object) -> str | None:
    """What a header holds in angle brackets, or else all of it."""
    text = "".join(str(header or "").split()).encode(errors="replace").decode()
    return (text.partition("<")[2].partition(">")[0] or text)[:1000] or None
