"""Runs the scheduler for as long as a server is up."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from sheaf_cli.admin import own_tasks
from sheaf_cli.options.common import CommonOptions
from sheaf_cli.serving.listener import HttpListener

if TYPE_CHECKING:
    from indexer_service.index import Index
    from schedules.local import LocalAdmin


@asynccontextmanager
async def scheduled_tasks(
    common: CommonOptions, index: "Index", listener: HttpListener, notify: str | None
) -> AsyncIterator["LocalAdmin"]:
    from schedules.scheduler import Scheduler

    async with own_tasks(common, index, notify) as admin:
        listener.admin = admin
        listener.app.add_parts(admin)
        scheduler = Scheduler(admin)
        scheduler.start()
        try:
            yield admin
        finally:
            listener.admin = None
            await scheduler.stop()
