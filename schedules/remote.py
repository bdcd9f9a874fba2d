"""The tasks behind a server's URL."""

from urllib.parse import quote

from harvester.sync.results import RunOptions, RunResult
from harvester.task_store import KickToken
from schedules.model import AuditResult, Fields, KickReceipt, SiteKick, TaskView
from sheaf.client import ServerClient


class RemoteAdmin:
    def __init__(self, client: ServerClient) -> None:
        self._call = client.call

    async def tasks(self) -> list[TaskView]:
        return await self._call("GET", "/v1/tasks", list[TaskView])

    async def task(self, name: str) -> TaskView:
        return await self._call("GET", _task(name), TaskView)

    async def add(self, fields: Fields) -> TaskView:
        return await self._call("POST", "/v1/tasks", TaskView, fields)

    async def ensure(self, source: str, fields: Fields) -> TaskView:
        return await self._call("PUT", "/v1/tasks", TaskView, {"source": source, "fields": fields})

    async def change(self, name: str, fields: Fields) -> TaskView:
        return await self._call("PATCH", _task(name), TaskView, fields)

    async def documents(self, name: str) -> int:
        return await self._call("GET", f"{_task(name)}/documents", int)

    async def remove(self, name: str) -> None:
        await self._call("DELETE", _task(name), type(None))

    async def start(self, name: str, options: RunOptions) -> RunResult:
        return await self._call("POST", f"{_task(name)}/runs", RunResult, options)

    async def dry_run(self, source: str, fields: Fields, options: RunOptions) -> RunResult:
        wanted = {"source": source, "fields": fields, "order": options}
        return await self._call("POST", "/v1/runs", RunResult, wanted)

    async def kick(self, name: str | None, kick: SiteKick) -> KickReceipt:
        return await self._call("POST", f"{_task(name) if name else '/v1'}/kick", KickReceipt, kick)

    async def cancel(self, name: str) -> int:
        return await self._call("POST", f"{_task(name)}/cancel", int)

    async def result(self, id: str, wait: float = 0) -> RunResult:
        return await self._call("GET", f"/v1/runs/{quote(id, safe='')}", RunResult, wait=wait)

    async def history(self, name: str | None, limit: int) -> list[RunResult]:
        path = f"{_task(name) if name else '/v1'}/runs"
        return await self._call("GET", path, list[RunResult], limit=limit)

    async def audit(self, name: str, repair: bool) -> AuditResult:
        return await self._call("POST", f"{_task(name)}/audit", AuditResult, repair=repair)

    async def kick_tokens(self) -> list[KickToken]:
        return await self._call("GET", "/v1/kick-tokens", list[KickToken])

    async def issue_kick_token(self, token: KickToken) -> str:
        return await self._call("POST", "/v1/kick-tokens", str, token)

    async def revoke_kick_token(self, name: str) -> None:
        await self._call("DELETE", f"/v1/kick-tokens/{quote(name, safe='')}", type(None))


def _task(name: str) -> str:
    return f"/v1/tasks/{quote(name, safe='')}"
