"""Where a command finds its tasks: a server if one runs, or else this process."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING

from sheaf.errors import NotAuthorised, NotFound
from sheaf_cli import config
from sheaf_cli.options.common import CommonOptions
from sheaf_cli.options.connection import ConnectionOptions
from sheaf_cli.options.task import task_defaults

if TYPE_CHECKING:
    from indexer_service.index import Index
    from schedules.local import LocalAdmin
    from schedules.model import TaskAdmin


@asynccontextmanager
async def open_tasks(
    connection: ConnectionOptions, *, writing: bool = True, notify: str | None = None
) -> AsyncIterator["TaskAdmin"]:
    async with AsyncExitStack() as stack:
        if url := connection.server or connection.folder.server("harvest"):
            from schedules.remote import RemoteAdmin
            from sheaf.client import ServerClient

            client = await stack.enter_async_context(
                ServerClient(url, connection.folder.token, timeout=900)
            )
            try:
                # A 401, as for a kick token, also shows that the server has tasks.
                with suppress(NotAuthorised):
                    await client.call("GET", "/v1/kick-tokens", list[object])
            except NotFound:
                pass  # The server is only an indexer, so this process harvests.
            else:
                yield RemoteAdmin(client)
                return
        if writing:
            connection.folder.check_own_tasks()
        index = await stack.enter_async_context(connection.index(writing=writing))
        yield await stack.enter_async_context(own_tasks(connection, index, notify, writing=writing))


@asynccontextmanager
async def own_tasks(
    common: CommonOptions, index: "Index", notify: str | None, *, writing: bool = True
) -> AsyncIterator["LocalAdmin"]:
    from schedules.declared import declare
    from schedules.local import open_admin

    async with open_admin(common.folder, index, writing=writing) as admin:
        if notify:
            from schedules.notifier import Notifier

            admin.runner.after_run.append(Notifier(admin.task_store, notify).after_run)
        if writing and (path := common.config_file):
            declarations = config.read(path)["tasks"]
            for fields in declarations.values():
                for key in fields.keys() & {"address", "ca_file", "replay"}:
                    fields[key] = config.absolute(str(fields[key]), path.parent)
                for key in fields.keys() & {"since", "until"}:
                    fields[key] = str(fields[key])
            await declare(admin, declarations, task_defaults(path) if declarations else {})
        yield admin
