"""The owner's interface to tasks, whether they are local or on a server."""

from typing import Any, Protocol

from msgspec import Struct

from harvester.sync.results import Kick, RunOptions, RunResult
from harvester.task import Task
from harvester.task_store import KickToken
from sheaf.errors import Conflict

Fields = dict[str, Any]
TaskView = dict[str, Any]
"""A task's fields less its credentials, with `status`, `last_run`, `next_run` and `trouble`."""


class AlreadyHarvested(Conflict):
    def __init__(self, task: str, address: str) -> None:
        super().__init__(f"The task {task} harvests {address} already.")
        self.task = task


class RecognisedSource(Struct):
    """A source that is ready to become a task."""

    task: Task
    typed: str
    """The address that led to it."""
    requests: int
    fields: Fields
    """Those that the user gave."""


class EditNote(Struct, omit_defaults=True):
    """Why a part of a saved edit has no effect, or what else it has changed."""

    text: str
    hide: str = ""
    """A query for the documents that the text suggests hiding."""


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
    originals: int = 0
    damaged: list[str] = []
    """The URLs of the originals that are lost or damaged, or the ids of their documents."""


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

    async def change(self, name: str, fields: Fields) -> TaskView:
        """The changed task, with `notes` on what has no effect."""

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
