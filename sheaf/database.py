"""SQLite files with numbered formats."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from msgspec import DecodeError
from zstandard import ZstdError

from sheaf.errors import SheafError, Unavailable

UNDECODABLE = (DecodeError, ZstdError, UnicodeDecodeError)
"""The errors that a damaged value raises when it is decoded. SQLite does not notice such damage."""
_GARBLED = ("unsupported file format", "no such table", "no such column", "Could not decode")
_TIMEOUT = 30
"""Seconds to wait for another connection's lock."""
_RESTORE = "put a backup in its place with 'sheaf restore FILE --force', or delete the file and"
_REMEDIES = {
    "store.db": f"{_RESTORE} harvest again",
    "tasks.db": f"{_RESTORE} add the tasks again",
    "originals.db": f"{_RESTORE} harvest again",
}


class DamagedDatabase(SheafError, sqlite3.DatabaseError):
    """A truncated or corrupt database. The message omits the full path, as visitors may see it."""

    def __init__(self, path: Path) -> None:
        remedy = _REMEDIES.get(path.name, "delete the file, which is only a cache")
        name = f"{path.parent.name}/{path.name}"
        super().__init__(f"The data folder's {name} is damaged: stop Sheaf, then {remedy}.")


def _reporting_damage(method: Callable[..., Any]) -> Any:
    def call(cursor: "_CheckedCursor", *arguments: Any) -> Any:
        try:
            return method(cursor, *arguments)
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            if _is_damage(error):
                raise DamagedDatabase(cursor.connection.path) from error
            raise

    return call


def _is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return (
        code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        or isinstance(error, UnicodeDecodeError)
        # A garbled header, schema or text has no code of its own.
        or str(error).startswith(_GARBLED)
    )


class _CheckedCursor(sqlite3.Cursor):
    connection: "_CheckedConnection"
    execute = _reporting_damage(sqlite3.Cursor.execute)
    executemany = _reporting_damage(sqlite3.Cursor.executemany)
    fetchone = _reporting_damage(sqlite3.Cursor.fetchone)
    fetchmany = _reporting_damage(sqlite3.Cursor.fetchmany)
    fetchall = _reporting_damage(sqlite3.Cursor.fetchall)
    __next__ = _reporting_damage(sqlite3.Cursor.__next__)


class _CheckedConnection(sqlite3.Connection):
    """Raises `DamagedDatabase` from whichever statement first meets a bad page."""

    path: Path

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        # Only `cursor` drops the connection's references to dead cursors.
        return self.cursor(_CheckedCursor).execute(sql, parameters)

    def executemany(self, sql: str, parameters: Any, /) -> Any:
        return self.cursor(_CheckedCursor).executemany(sql, parameters)


def connect(path: Path, *, create: bool = False) -> sqlite3.Connection:
    """Open a database in whatever format it has."""
    database = sqlite3.connect(
        f"{path.absolute().as_uri()}?mode={'rwc' if create else 'rw'}",
        uri=True,
        isolation_level=None,
        timeout=_TIMEOUT,
        check_same_thread=False,
        factory=_CheckedConnection,
    )
    database.path = path
    return database


def open_database(
    path: Path, migrations: Sequence[str], *, durable: bool = True
) -> sqlite3.Connection:
    """Open a database at its newest format. `migrations[n]` turns format n into n + 1.

    A database that is not `durable` is a cache. It survives a crash, may lose its last commits
    in a power cut, and is recreated if it is too damaged to open.
    """
    try:
        return _open(path, migrations, durable)
    except DamagedDatabase:
        if durable:
            raise
    delete_database(path)
    return _open(path, migrations, durable)


def _open(path: Path, migrations: Sequence[str], durable: bool) -> sqlite3.Connection:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as on_failure:
            database = on_failure.enter_context(closing(connect(path, create=True)))
            if _format(database) > len(migrations):
                raise SheafError(f"{path} was written by a newer Sheaf: upgrade to open it.")
            # On macOS, a plain fsync leaves the data in the drive's cache.
            database.execute("PRAGMA fullfsync = ON")
            database.execute("PRAGMA checkpoint_fullfsync = ON")
            database.execute("PRAGMA journal_mode = WAL")
            database.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            if _format(database) < len(migrations):
                _migrate(database, migrations)
            on_failure.pop_all()
    except SheafError:
        raise
    except (OSError, sqlite3.DatabaseError) as error:
        raise SheafError(f"Cannot open {path}: {error}.") from error
    return database


def delete_database(path: Path) -> None:
    """Delete the file with its write-ahead log, which must not be replayed into a new one."""
    for suffix in ("", "-wal", "-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)


def truncate_journal(database: sqlite3.Connection) -> bool:
    """Empty the write-ahead log, which keeps old pages. False if a reader still needs it."""
    database.execute("PRAGMA busy_timeout = 200")
    is_busy = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    database.execute(f"PRAGMA busy_timeout = {_TIMEOUT * 1000}")
    return not is_busy


def compact(database: sqlite3.Connection) -> None:
    """Write a database anew, so that no deleted value stays in its free space or its journal."""
    with _writing():
        database.execute("VACUUM")
        truncate_journal(database)


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise Unavailable(
            f"Cannot write to the data folder, which may be full: {error}."
        ) from error


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    with _writing():
        database.execute("BEGIN IMMEDIATE")
        with database:
            yield


def _format(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _migrate(database: sqlite3.Connection, migrations: Sequence[str]) -> None:
    with transaction(database):
        # Read again under the lock: another process may have been quicker.
        for script in migrations[_format(database) :]:
            for statement in script.split(";\n"):
                database.execute(statement)
        database.execute(f"PRAGMA user_version = {len(migrations)}")
