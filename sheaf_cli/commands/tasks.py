"""Managing tasks, and their history."""

import shlex
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from sheaf.errors import BadInput
from sheaf_cli.admin import open_tasks
from sheaf_cli.app import AsJson, Yes, app, command, group
from sheaf_cli.commands.harvest import Full, run_to_end
from sheaf_cli.options.connection import ConnectionOptions
from sheaf_cli.options.task import Notify, TaskOptions, address_of, source_or_task
from sheaf_cli.runs import explained, follow, patiently, report, summary, target
from sheaf_cli.terminal import agrees, can_ask, say, show, show_json, show_table

if TYPE_CHECKING:
    from harvester.sync.results import RunOptions
    from schedules.model import TaskAdmin, TaskView

tasks = group("Manage tasks.")
app.add_typer(tasks, name="tasks")

_NOT_SHOWN = ("running", "last_run", "notes")
Name = Annotated[str, Argument(metavar="TASK")]
HeldRun = Annotated[str, Option(metavar="ID", help="The run whose hold you have seen.")]
Since = Annotated[str | None, Option(metavar="DATE", help="Every run leaves out what is older.")]
Until = Annotated[str | None, Option(metavar="DATE", help="Every run leaves out what is newer.")]


@command(tasks, "list")
async def list_tasks(connection: ConnectionOptions, as_json: AsJson = False) -> None:
    """Show every task."""
    import msgspec

    async with open_tasks(connection, writing=False) as admin:
        views = msgspec.to_builtins(await admin.tasks())
    if as_json:
        return show_json(views)
    rows = [
        [
            *(view[key] or "-" for key in ("name", "kind", "status")),
            view["last_run"]["status"] if view["last_run"] else "-",
            view["next_run"] or "-",
            "public" if view["is_public"] else "private",
            view["address"],
        ]
        for view in views
    ]
    return show_table(
        [["NAME", "KIND", "STATUS", "LAST RUN", "NEXT RUN", "ACCESS", "ADDRESS"], *rows]
    )


@command(tasks, "show")
async def show_task(task: Name, connection: ConnectionOptions, as_json: AsJson = False) -> None:
    """Show one task's fields."""
    async with open_tasks(connection, writing=False) as admin:
        view = await admin.task(task)
    if as_json:
        return show_json(view)
    return show_table(row for row in view.items() if row[0] not in _NOT_SHOWN)


@command(tasks)
async def add(
    source: Annotated[str, Argument(help="A URL, a file or a folder.")],
    connection: ConnectionOptions,
    options: TaskOptions,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """Add a task. A running server starts it at once."""
    fields = options.fields() | _given(address=source_or_task(source, []), since=since, until=until)
    async with open_tasks(connection) as admin:
        _acknowledge(await patiently(admin.add(fields)), "added", as_json)


@command(tasks)
async def change(
    task: Name,
    connection: ConnectionOptions,
    options: TaskOptions,
    address: Annotated[str | None, Option(help="Where the source has moved to.")] = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """Change the fields that are given."""
    fields = options.fields() | _given(
        address=address and address_of(address), since=since, until=until
    )
    async with open_tasks(connection) as admin:
        if fields.get("settings"):
            fields["settings"] = (await admin.task(task))["settings"] | fields["settings"]
        _acknowledge(await patiently(admin.change(task, fields)), "changed", as_json)


def _add_state_command(name: str, state: str, help: str) -> None:
    async def set_state(task: Name, connection: ConnectionOptions, as_json: AsJson = False) -> None:
        async with open_tasks(connection) as admin:
            _acknowledge(await admin.change(task, {"state": state}), state, as_json)

    set_state.__doc__ = help
    command(tasks, name)(set_state)


_add_state_command("pause", "paused", "Stop a task's schedule and kicks.")
_add_state_command(
    "freeze", "frozen", "For a source that is gone: no more runs, and its documents stay."
)
_add_state_command("resume", "active", "Undo pause or freeze.")


@command(tasks)
async def run(
    task: Name,
    connection: ConnectionOptions,
    full: Full = False,
    notify: Notify = None,
    as_json: AsJson = False,
) -> int:
    """Run a task now, to the end."""
    from harvester.sync.results import RunOptions

    async with open_tasks(connection, notify=notify) as admin:
        return await run_to_end(admin, task, RunOptions(full=full), as_json)


@command(tasks)
async def confirm(
    task: Name,
    connection: ConnectionOptions,
    run: HeldRun = "",
    notify: Notify = None,
    as_json: AsJson = False,
) -> int:
    """Check the source again, then apply the removals and replacements that were shown as held."""
    from harvester.sync.results import RunOptions

    async with open_tasks(connection, notify=notify) as admin:
        return await _decide(admin, task, RunOptions(confirm=True, shown=run), as_json)


@command(tasks)
async def keep(
    task: Name,
    connection: ConnectionOptions,
    run: HeldRun = "",
    release: Annotated[bool, Option("--release", help="Stop keeping: hold them again.")] = False,
    notify: Notify = None,
    as_json: AsJson = False,
) -> int:
    """End a hold by keeping its documents as they are. The task goes on."""
    from harvester.sync.results import RunOptions

    options = RunOptions(keep=not release, release=release, shown=run)
    async with open_tasks(connection, notify=notify) as admin:
        return await _decide(admin, task, options, as_json)


async def _decide(admin: "TaskAdmin", task: str, options: "RunOptions", as_json: bool) -> int:
    return report(await follow(admin, task, (await admin.start(task, options)).id), as_json)


@command(tasks)
async def cancel(task: Name, connection: ConnectionOptions) -> None:
    """Stop a task's run. What it has fetched is kept."""
    async with open_tasks(connection) as admin:
        say(f"{task}: {'cancelled' if await admin.cancel(task) else 'was not running'}")


@command(tasks)
async def remove(task: Name, connection: ConnectionOptions, yes: Yes = False) -> int:
    """Remove a task and its documents. To keep them, freeze it."""
    async with open_tasks(connection) as admin:
        is_frozen = (await admin.task(task))["state"] == "frozen"
        if not yes and (is_frozen or can_ask()):
            count = await admin.documents(task)
            loss = f"{count} document{'' if count == 1 else 's'}"
            loss += ", which may exist nowhere else since it is frozen" if is_frozen else ""
            if not can_ask():
                raise BadInput(f"Removing {task} deletes its {loss}: add --yes to go ahead.")
            if not agrees(f"Remove {task} and its {loss}?"):
                say(f"{task}: kept")
                return 1
        await admin.remove(task)
    say(f"{task}: removed with its documents")
    return 0


@command(tasks)
async def check(connection: ConnectionOptions, as_json: AsJson = False) -> int:
    """Print a line for each unhealthy task, and exit with 1 if there is any."""
    async with open_tasks(connection, writing=False) as admin:
        problems = {
            view["name"]: view["trouble"] for view in await admin.tasks() if view["trouble"]
        }
    if as_json:
        show_json([{"task": name, "trouble": problem} for name, problem in problems.items()])
    else:
        for name, problem in problems.items():
            show(f"{name}: {problem}")
    return int(bool(problems))


@command()
async def history(
    connection: ConnectionOptions,
    task: Annotated[str | None, Argument(help="All tasks if left out.")] = None,
    runs: Annotated[int, Option(min=1, max=10_000, help="How many to show.")] = 20,
    errors: Annotated[bool, Option("--errors", help="List each failed item too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the latest runs, the newest first."""
    async with open_tasks(connection, writing=False) as admin:
        results = await admin.history(task, runs)
    if as_json:
        show_json(results)
        return
    for result in results:
        show(f"{result.started}  {result.task}  {result.trigger} {result.mode}: {summary(result)}")
        for problem in result.errors if errors else []:
            show(f"    {explained(problem.url, problem.reason)}")
        for step in result.plan if errors else []:
            show(f"    {step.action}: {target(step)}")


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _acknowledge(view: "TaskView", what: str, as_json: bool) -> None:
    import msgspec

    show_json(view) if as_json else show(f"{view['name']}: {what}")
    for note in msgspec.to_builtins(view.get("notes", [])):
        hiding = f" To do so: sheaf hide {shlex.quote(note['hide'])}" if "hide" in note else ""
        say(note["text"] + hiding)
