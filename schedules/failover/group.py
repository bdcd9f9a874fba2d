"""A scheduler in a group: it stands by until it leads, and leads until it is replaced."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, cast

from fastapi import Request, Response
from msgspec.structs import replace
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from indexer_service.events import WriteReceipt, WriteRequest
from indexer_service.index import Index
from indexer_service.storage.publishing import sweep_later
from indexer_service.web.pages.layout import error_answer
from indexer_service.web.relay import relayed
from schedules.failover import mirror
from schedules.failover.election import TICK, SchedulerElection
from schedules.failover.shared_tasks import SharedTasks
from schedules.local import LocalAdmin
from sheaf.client import ServerClient
from sheaf.concurrency import first_completed
from sheaf.errors import Conflict, SheafError, Unavailable
from sheaf.folder import FAILOVER_FILE, DataFolder, write_atomically
from sheaf.server import app as web

OpenTasks = Callable[[Index], AbstractAsyncContextManager[LocalAdmin]]
_NEEDS_TASKS = ("/admin", "/v1/tasks", "/v1/runs", "/v1/kick", mirror.router.prefix)
_JOIN_PAUSE = 5
log = logging.getLogger(__name__)


class SchedulerGroup:
    def __init__(self, name: str, folder: DataFolder, index: Index, app: web.ServerApp) -> None:
        self._name, self._folder, self._index = name, folder, index
        home, server = folder.part("harvest"), app.settings
        self.election = SchedulerElection(index, name, server.url, server.token)
        self._tasks = SharedTasks(index, self.election, name, server.token, home / "tasks.db")
        self._app = app
        self._admin: LocalAdmin | None = None
        self.is_leading = False
        app.include_router(mirror.router)
        app.add_middleware(_LeaderMiddleware, group=self)

    async def join(self) -> None:
        """Found the group with the folder's tasks, or check that joining it loses none."""
        while True:
            try:
                return await self._join()
            except Unavailable as error:
                log.warning("%s This scheduler waits for the index.", error)
            await asyncio.sleep(_JOIN_PAUSE)

    async def _join(self) -> None:
        home = self._folder.part("harvest")
        with self._folder.own("harvest"):
            self._app.add_parts(mirror.HarvestMirror(home))
            own, marker = self._tasks.founding(), home / FAILOVER_FILE
            if await self.election.is_founded() or not await self.election.found(own):
                shared = await self._tasks.read()
                is_member = marker.exists() and marker.read_text() == self._name
                if not (is_member or all(one.key in shared for one in own)):
                    raise Conflict(
                        f"The group {self._name} would replace this data folder's tasks: use an "
                        "empty folder, or give --failover a new name and start this one first."
                    )
            write_atomically(marker, self._name)

    async def take_part(self, open_tasks: OpenTasks, local_url: str) -> None:
        try:
            while True:
                with self._folder.own("harvest"):
                    self._folder.announce("harvest", local_url)
                    await self._stand_by()
                await self._lead(open_tasks, local_url)
                log.warning("Another scheduler has taken over, so this one stands by.")
        finally:
            if not self.election.leader_url:
                await self.election.resign()

    async def publish(self) -> None:
        if self._admin:
            await self._tasks.publish(self._admin.task_store)

    async def _stand_by(self) -> None:
        copies, token = self._app.part(mirror.HarvestMirror), self._app.settings.token
        while True:
            following = copies.follow(lambda: self.election.leader_url, token)
            await first_completed(self.election.win(), following)
            with suppress(Unavailable):
                return await self._tasks.load()

    async def _lead(self, open_tasks: OpenTasks, local_url: str) -> None:
        try:
            async with open_tasks(cast(Index, _FencedIndex(self._index, self))) as admin:
                admin.sources.web.gate.take_over(self.election.hold_lease)
                sweep_later(admin.runner.originals)  # The last leader's newest are unknown here.
                self._admin, self.is_leading = admin, True
                self._folder.announce("harvest", local_url)
                log.info("This scheduler leads the group %s.", self._name)
                try:
                    await first_completed(self.election.lose(), self._keep_publishing())
                finally:
                    self.is_leading = False
        finally:
            self._admin = None

    async def _keep_publishing(self) -> None:
        while True:
            with suppress(Unavailable):
                await self.publish()
            await asyncio.sleep(TICK)


class _FencedIndex:
    """The leader's index. Once another leads, no write of this one's can reopen a source."""

    def __init__(self, index: Index, group: SchedulerGroup) -> None:
        self._index, self._group = index, group

    def __getattr__(self, name: str) -> Any:
        return getattr(self._index, name)

    async def write(self, write: WriteRequest) -> WriteReceipt:
        await self._group.publish()  # So that the next leader has the change that caused it.
        return await self._index.write(replace(write, expected=self._group.election.fence))


class _LeaderMiddleware:
    """A standby relays requests to the leader, which answers a change once it is in the log."""

    def __init__(self, app: ASGIApp, group: SchedulerGroup) -> None:
        self._app, self._group = app, group

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not scope.get("path", "").startswith(_NEEDS_TASKS):
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        refusal: Response | None = None

        async def once_published(message: Message) -> None:
            nonlocal refusal
            if message["type"] == "http.response.start" and request.method not in ("GET", "HEAD"):
                try:
                    await self._group.publish()
                    if not self._group.is_leading:
                        raise Unavailable("This scheduler has just stopped leading: try again.")
                except SheafError as error:
                    refusal = error_answer(request, error)
                    await refusal(scope, receive, send)
            if not refusal:
                await send(message)

        if self._group.is_leading:
            return await self._app(scope, receive, once_published)
        token, url = web.server_of(request).token, self._group.election.leader_url
        try:
            if not url or web.is_relayed(request, token):
                raise Unavailable("No scheduler leads just now: try again within a minute.")
            body = await web.read_body(request)
            async with ServerClient(url, "", timeout=900) as leader:
                response = await relayed(request, leader, body)
                return await response(scope, receive, send)
        except SheafError as error:
            return await error_answer(request, error)(scope, receive, send)
