"""The owner's interface to tasks, whether they are local or on a server."""

from typing import Any, Protocol

from msgspec import Struct

from harvester.sync.results import Kick, RunOptions, RunResult
from harvester.task_store import KickToken

Fields = dict[str, Any]
TaskView = dict[str, Any]
"""A task's fields less its credentials, with `status`, `last_run`, `next_run` and `trouble`."""


class AuditResult(Struct):
    task: str
    documents: int
    missing: list[str]
    """Ids that the manifest has confirmed, and that the index lacks."""
    different: list[str]
    unknown: list[str]
    """Ids that the index has for this task, and that the manifest lacks."""
    repair: str | None = None
    """The id of the run that repairs the differences."""


class SiteKick(Kick, frozen=True):
    """A kick that names its task by a URL inside the archive, or by the list's List-Id."""

    archive: str | None = None
    list_id: str | None = None


class KickReceipt(Struct):
    task: str
    run: str


class TaskAdmin(Protocol):
    async def tasks(self) -> list[TaskView]: ...

    async def task(self, name: str) -> TaskView: ...

    async def add(self, fields: Fields) -> TaskView: ...

    async def ensure(self, source: str, fields: Fields) -> TaskView:
        """The task that has this name or address, changed by the fields, or else a new one."""

    async def change(self, name: str, fields: Fields) -> TaskView: ...

    async def documents(self, name: str) -> int: ...

    async def remove(self, name: str) -> None:
        """Remove a task and its documents."""

    async def start(self, name: str, options: RunOptions) -> RunResult: ...

    async def dry_run(self, source: str, fields: Fields, options: RunOptions) -> RunResult:
        """Start a dry run, which makes or changes no task."""

    async def kick(self, name: str | None, kick: SiteKick) -> KickReceipt: ...

    async def cancel(self, name: str) -> int: ...

    async def result(self, id: str, wait: float = 0) -> RunResult: ...

    async def history(self, name: str | None, limit: int) -> list[RunResult]: ...

    async def audit(self, name: str, repair: bool) -> AuditResult: ...

    async def kick_tokens(self) -> list[KickToken]: ...

    async def issue_kick_token(self, token: KickToken) -> str: ...

    async def revoke_kick_token(self, name: str) -> None: ...
