"""Tokens that can do less than the owner's."""

from typing import Annotated

from typer import Argument, Option

from sheaf_cli.admin import open_tasks
from sheaf_cli.app import AsJson, app, command, group
from sheaf_cli.options.connection import ConnectionOptions
from sheaf_cli.terminal import show, show_json, show_table

readers = group("Tokens that may search the private sources of some groups.")
kickers = group("Tokens that may only kick.")
app.add_typer(readers, name="readers")
app.add_typer(kickers, name="kickers")

Name = Annotated[str, Argument(help="Your name for the token. Using one again replaces it.")]


@command(readers, "add")
async def add_reader(
    name: Name,
    connection: ConnectionOptions,
    group: Annotated[list[str] | None, Option(help="A group to read. [default: NAME]")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a new reader token. It cannot be shown again."""
    from indexer_service.index import admit_reader

    async with connection.index(writing=True) as index:
        token = await admit_reader(index, name, group or [])
    _show_token(name, token, as_json)


@command(readers, "list")
async def list_readers(connection: ConnectionOptions, as_json: AsJson = False) -> None:
    """Show each reader token's name and groups."""
    async with connection.index(writing=False) as index:
        found = await index.readers()
    if as_json:
        return show_json([{"name": one.name, "groups": one.groups} for one in found])
    return show_table([one.name, ", ".join(one.groups)] for one in found)


@command(readers, "remove")
async def remove_reader(name: Name, connection: ConnectionOptions) -> None:
    """Revoke a reader token."""
    from indexer_service.index import dismiss_reader

    async with connection.index(writing=True) as index:
        await dismiss_reader(index, name)


@command(kickers, "add")
async def add_kicker(
    name: Name,
    connection: ConnectionOptions,
    task: Annotated[str, Option(help="The one task that it may kick.")] = "",
    site: Annotated[str, Option(metavar="URL", help="It may kick every task under this URL.")] = "",
    as_json: AsJson = False,
) -> None:
    """Print a new kick token. It cannot be shown again."""
    from harvester.task_store import KickToken

    async with open_tasks(connection) as admin:
        _show_token(name, await admin.issue_kick_token(KickToken(name, task, site)), as_json)


@command(kickers, "list")
async def list_kickers(connection: ConnectionOptions, as_json: AsJson = False) -> None:
    """Show each kick token's name, and its task or site."""
    async with open_tasks(connection, writing=False) as admin:
        found = await admin.kick_tokens()
    show_json(found) if as_json else show_table([one.name, one.task or one.site] for one in found)


@command(kickers, "remove")
async def remove_kicker(name: Name, connection: ConnectionOptions) -> None:
    """Revoke a kick token."""
    async with open_tasks(connection) as admin:
        await admin.revoke_kick_token(name)


def _show_token(name: str, token: str, as_json: bool) -> None:
    show_json({"name": name, "token": token}) if as_json else show(token)
