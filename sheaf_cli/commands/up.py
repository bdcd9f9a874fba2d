"""`sheaf up` and `sheaf demo`: indexer, scheduler and site in one process."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from sheaf.errors import BadInput
from sheaf_cli.app import command
from sheaf_cli.options.common import CommonOptions
from sheaf_cli.options.engine import EngineOptions
from sheaf_cli.options.task import Notify, TaskOptions, source_or_task
from sheaf_cli.runs import summary
from sheaf_cli.serving.listener import HttpListener, ListenOptions
from sheaf_cli.serving.scheduling import scheduled_tasks
from sheaf_cli.serving.site import SiteOptions
from sheaf_cli.serving.startup import opening
from sheaf_cli.signals import until_signalled
from sheaf_cli.terminal import say

if TYPE_CHECKING:
    from schedules.local import LocalAdmin


@command()
async def up(
    common: CommonOptions,
    listening: ListenOptions,
    site: SiteOptions,
    options: TaskOptions,
    engine: EngineOptions,
    sources: Annotated[list[str] | None, Argument(help="URLs, files or folders.")] = None,
    notify: Notify = None,
) -> None:
    """Serve the search, and keep every source current."""
    from harvester.sync.results import RunOptions

    if options.name and len(sources or []) > 1:
        raise BadInput("--name fits only one source.")
    await engine.apply(common.folder)
    async with _all_parts(common, listening, site, notify) as (listener, admin):
        for typed in sources or []:
            names = [task.name for task in admin.task_store.tasks()]
            task = await admin.ensure(source_or_task(typed, names), options.fields())
            if task["state"] == "active" and not admin.runner.is_busy(task["name"]):
                await admin.start(task["name"], RunOptions())
            say(f"Harvesting {task['address']} as {task['name']} ({task['kind']}).")
        site.welcome(listener)
        await until_signalled()


@command()
async def demo(common: CommonOptions, listening: ListenOptions, site: SiteOptions) -> None:
    """Harvest a small invented archive, and serve the search."""
    from harvester.sync.results import RunOptions
    from sheaf_cli.demo.host import NAME, demo_archive

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sheaf-demo-")))
        # The demo uses the user's data folder only if --data names it.
        (scratch / "sheaf.toml").touch()
        common = CommonOptions(common.data or scratch / "data", scratch / "sheaf.toml")
        fields = {"address": stack.enter_context(demo_archive()), "delay": 0, "period": "never"}
        async with _all_parts(common, listening, site, None) as (listener, admin):
            if NAME in admin.task_store:
                await admin.change(NAME, fields)
            else:
                await admin.add(fields)
            run = await admin.start(NAME, RunOptions())
            # Polls, since under `follow` a signal would end only the run, and not the server.
            while (result := await admin.result(run.id, wait=1)).status == "running":
                pass
            say(f"Harvested {fields['address']}: {summary(result)}.")
            site.welcome(listener)
            say(
                f"Try {listener.url}/?q=fog+signal or: sheaf search fog --data {common.folder.path}"
            )
            await until_signalled()


@asynccontextmanager
async def _all_parts(
    common: CommonOptions, listening: ListenOptions, site: SiteOptions, notify: str | None
) -> AsyncIterator[tuple[HttpListener, "LocalAdmin"]]:
    from indexer_service.local import open_for_writing
    from indexer_service.web.app import serving_alone

    common.folder.check_own_tasks()
    with listening.bound(common.folder) as listener:
        async with (
            opening(listener, open_for_writing(common.folder)) as index,
            scheduled_tasks(common, index, listener, notify) as admin,
            serving_alone(listener.app, index),
        ):
            site.open(listener, has_tasks=True)
            async with listener.serving("index", "harvest"):
                yield listener, admin
