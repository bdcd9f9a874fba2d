"""The tasks of a data folder, with their history and kick tokens."""

from collections.abc import Container
from pathlib import Path
from typing import TypeVar

import msgspec
import zstandard
from msgspec import Struct

from harvester.sync.results import RunResult
from harvester.task import Task
from sheaf.database import UNDECODABLE, DamagedDatabase, compact, open_database, transaction
from sheaf.errors import NotFound

MIGRATIONS = [
    """
    CREATE TABLE tasks (name TEXT PRIMARY KEY, task BLOB NOT NULL, standing BLOB NOT NULL);
    CREATE TABLE runs (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, task TEXT NOT NULL,
        summary BLOB NOT NULL, result BLOB NOT NULL);
    CREATE INDEX runs_by_task ON runs (task, number);
    CREATE TABLE kick_tokens (
        name TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, record BLOB NOT NULL)
    """,
    # Format 2: a task may have `replay`, which an older Sheaf cannot read.
    "SELECT 1",
]
T = TypeVar("T")


class TaskState(Struct, kw_only=True):
    """What Sheaf records about a task, beside the user's settings. Times are Unix seconds."""

    created: float = 0
    recognised: bool = True
    aliases: list[str] = []
    """Addresses that the user typed and that led to this source."""
    members: list[str] = []
    """For a whole host: the addresses that have been given a task."""
    declared: list[str] | None = None
    """The fields that sheaf.toml sets, if it declares the task."""
    last_run: float = 0
    last_complete: float = 0
    last_full: float = 0
    interrupted: bool = False
    failures: int = 0
    """Runs in a row that were partial or failed."""
    denied_since: float = 0
    hidden: bool = False
    told: str = ""
    """The problem of which the user was last notified."""
    kept: dict[str, bool] = {}
    """The ids of the held documents that the owner keeps, and whether each was to be replaced."""


class KickToken(Struct, frozen=True):
    name: str
    task: str = ""
    site: str = ""
    """A URL prefix: the token may kick every task under it."""


class TaskStore:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._database = open_database(path, MIGRATIONS)
        self._execute = self._database.execute

    def close(self) -> None:
        self._database.close()

    def tasks(self) -> list[Task]:
        rows = self._execute("SELECT task FROM tasks ORDER BY name")
        return [self._decoded(task, Task) for (task,) in rows]

    @property
    def changes(self) -> int:
        """A number that rises with every write through this object."""
        return self._database.total_changes

    def stored_tasks(self) -> dict[str, tuple[bytes, bytes]]:
        """By name, each task and its state as stored, which is quick to compare."""
        return {name: (task, state) for name, task, state in self._execute("SELECT * FROM tasks")}

    def __contains__(self, name: str) -> bool:
        return bool(self._execute("SELECT 1 FROM tasks WHERE name = ?", (name,)).fetchone())

    def task(self, name: str) -> Task:
        return self._decoded(self._column("task", name), Task)

    def task_state(self, name: str) -> TaskState:
        return self._decoded(self._column("standing", name), TaskState)

    def save(self, task: Task, task_state: TaskState) -> None:
        values = (task.name, msgspec.json.encode(task), msgspec.json.encode(task_state))
        with transaction(self._database):
            self._execute("REPLACE INTO tasks VALUES (?, ?, ?)", values)

    def amend(self, name: str, **changes: object) -> None:
        self.save(self.task(name), msgspec.structs.replace(self.task_state(name), **changes))

    def remove(self, name: str) -> None:
        with transaction(self._database):
            self._execute("DELETE FROM tasks WHERE name = ?", (name,))
            self._execute("DELETE FROM runs WHERE task = ?", (name,))
            self._execute(
                "DELETE FROM kick_tokens WHERE json_extract(record || '', '$.task') = ?", (name,)
            )

    def record(self, result: RunResult, keep: int) -> None:
        with transaction(self._database):
            self._execute(
                "INSERT INTO runs (id, task, summary, result) VALUES (?, ?, ?, ?)",
                (result.id, result.task, *_stored(result)),
            )
            self._execute(
                "DELETE FROM runs WHERE number IN "
                "(SELECT number FROM runs WHERE task = ? ORDER BY number DESC LIMIT -1 OFFSET ?)",
                (result.task, keep),
            )

    def drop_items(self, task: str, ids: Container[str], urls: Container[str]) -> None:
        """Take erased items out of a task's history, and off the disk."""
        with transaction(self._database):
            query = "SELECT result FROM runs WHERE task = ?"
            for (stored,) in self._execute(query, (task,)).fetchall():
                run = self._decoded(stored, RunResult, packed=True)
                run.errors = [one for one in run.errors if one.url not in urls]
                run.plan = [one for one in run.plan if one.id not in ids and one.url not in urls]
                run.held = min(run.held, len(run.plan))
                statement = "UPDATE runs SET summary = ?, result = ? WHERE id = ?"
                self._execute(statement, (*_stored(run), run.id))
        compact(self._database)

    def history(self, name: str | None, limit: int) -> list[RunResult]:
        """The runs of one task or of all, the latest first."""
        where = "task = ?1" if name else "?1 IS NULL"
        query = f"SELECT result FROM runs WHERE {where} ORDER BY number DESC LIMIT ?2"
        return [
            self._decoded(row[0], RunResult, packed=True)
            for row in self._execute(query, (name, limit))
        ]

    def last_run(self, name: str) -> RunResult | None:
        """A summary of the task's last run, with its first error only."""
        query = "SELECT summary FROM runs WHERE task = ? ORDER BY number DESC LIMIT 1"
        found = self._execute(query, (name,)).fetchone()
        return self._decoded(found[0], RunResult) if found else None

    def announced_hold(self, name: str) -> str | None:
        """The run whose hold the owner has seen: the last manual one, or else the first."""
        query = "SELECT summary FROM runs WHERE task = ? ORDER BY number DESC"
        id = None
        for (summary,) in self._execute(query, (name,)).fetchall():
            run = self._decoded(summary, RunResult)
            if not run.held:
                break
            id = run.id
            if run.trigger == "manual" and run.status == "held":
                break
        return id

    def run(self, id: str) -> RunResult:
        if not (found := self._execute("SELECT result FROM runs WHERE id = ?", (id,)).fetchone()):
            raise NotFound(f"There is no run {id!r} in the history.")
        return self._decoded(found[0], RunResult, packed=True)

    def kick_tokens(self) -> list[KickToken]:
        return [*self.kick_tokens_by_fingerprint().values()]

    def kick_tokens_by_fingerprint(self) -> dict[str, KickToken]:
        rows = self._execute("SELECT fingerprint, record FROM kick_tokens ORDER BY name")
        return {fingerprint: self._decoded(record, KickToken) for fingerprint, record in rows}

    def kick_token(self, fingerprint: str) -> KickToken | None:
        query = "SELECT record FROM kick_tokens WHERE fingerprint = ?"
        found = self._execute(query, (fingerprint,)).fetchone()
        return self._decoded(found[0], KickToken) if found else None

    def save_kick_token(self, token: KickToken, fingerprint: str) -> None:
        values = (token.name, fingerprint, msgspec.json.encode(token))
        with transaction(self._database):
            self._execute("REPLACE INTO kick_tokens VALUES (?, ?, ?)", values)

    def revoke_kick_token(self, name: str) -> None:
        with transaction(self._database):
            if not self._execute("DELETE FROM kick_tokens WHERE name = ?", (name,)).rowcount:
                raise NotFound(f"There is no kick token named {name!r}.")

    def _column(self, column: str, name: str) -> bytes:
        found = self._execute(f"SELECT {column} FROM tasks WHERE name = ?", (name,)).fetchone()
        if not found:
            raise NotFound(f"There is no task named {name!r}; 'sheaf tasks list' shows them all.")
        return bytes(found[0])

    def _decoded(self, stored: bytes, kind: type[T], *, packed: bool = False) -> T:
        try:
            return msgspec.json.decode(
                zstandard.decompress(stored) if packed else stored, type=kind
            )
        except (*UNDECODABLE, TypeError) as error:
            raise DamagedDatabase(self.path) from error


def _stored(result: RunResult) -> tuple[bytes, bytes]:
    """The two stored forms of a result: a summary, and the compressed whole."""
    summary = msgspec.structs.replace(result, errors=result.errors[:1], plan=[])
    return msgspec.json.encode(summary), zstandard.compress(msgspec.json.encode(result))
