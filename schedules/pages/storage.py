"""The admin page for the disk that each source uses, and for downloading a backup."""

import asyncio
import os
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from indexer_service.index import IndexStatus
from indexer_service.local import LocalIndex
from indexer_service.web.pages.forms import read_owners_form
from indexer_service.web.pages.layout import render
from schedules.disk_usage import disk_usage
from schedules.pages.guard import admin_router, optional_admin
from schedules.pages.jobs import LIFETIME, Outcome, PageJob, in_background, jobs_of
from sheaf import dates
from sheaf.errors import Conflict, SheafError
from sheaf.folder import DataFolder
from sheaf.server.app import app_of

_CHUNK = 2**20

router = admin_router()


@dataclass
class ServerDisk:
    folder: DataFolder
    back_up: Callable[[DataFolder, Path], IndexStatus]
    """What `sheaf backup` does. Its package lies above this one."""


class WaitingBackup:
    """A backup in a file without a name, so that no crash leaves one that erasing would miss."""

    def __init__(self, disk: ServerDisk) -> None:
        path = disk.folder.part("staging") / "download"
        try:
            self.status = disk.back_up(disk.folder, path)
            self._descriptor = os.open(path, os.O_RDONLY)
        except OSError as error:
            raise SheafError(f"Cannot write the backup: {error.strerror}.") from None
        finally:
            path.unlink(missing_ok=True)
        weakref.finalize(self, os.close, self._descriptor)
        self.size = os.fstat(self._descriptor).st_size
        self.name = f"sheaf-{dates.now()[:10]}.backup"

    def chunks(self) -> Iterator[bytes]:
        for offset in range(0, self.size, _CHUNK):
            yield os.pread(self._descriptor, _CHUNK, offset)


@router.get("/storage")
async def storage_page(request: Request) -> Response:
    app, manifests = app_of(request), {}
    index, folder = app.optional_part(LocalIndex), app.part(ServerDisk).folder
    if admin := optional_admin(request):
        manifests = {one.name: admin.runner.manifest_path(one) for one in admin.task_store.tasks()}

    async def work() -> Outcome:
        usage = await asyncio.to_thread(
            disk_usage, folder, index.store if index else None, manifests
        )
        return partial(render, template="admin/storage.html", usage=usage, tasks=manifests)

    return await in_background(request, PageJob("Measuring the disk", "Storage"), work)


@router.post("/backup")
async def back_up(request: Request) -> Response:
    await read_owners_form(request)
    job, disk = PageJob("Making a backup", "Storage"), app_of(request).part(ServerDisk)
    job.status = lambda: "Searches and harvests go on meanwhile."

    async def work() -> Outcome:
        job.value = await asyncio.to_thread(WaitingBackup, disk)
        return partial(render, template="admin/backup.html", job=job, lifetime=LIFETIME)

    return await in_background(request, job, work)


@router.get("/backup/{id}")
async def download(request: Request, id: str) -> Response:
    backup = jobs_of(request).value(id, WaitingBackup)
    index = app_of(request).optional_part(LocalIndex)
    if index and index.store.state().erased > backup.status.position:
        jobs_of(request).drop_ended()
        raise Conflict("Something was erased after this backup was made: make a new one.")
    headers = {
        "Content-Disposition": f'attachment; filename="{backup.name}"',
        "Content-Length": str(backup.size),
        "Cache-Control": "no-store",
    }
    return StreamingResponse(backup.chunks(), 200, headers, "application/octet-stream")
