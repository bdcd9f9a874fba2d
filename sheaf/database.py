"""SQLite files with numbered formats."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sheaf.errors import SheafError, Unavailable


def open_database(
    path: Path, migrations: Sequence[str], *, durable: bool = True
) -> sqlite3.Connection:
    """Open a database at its newest format. `migrations[n]` turns format n into n + 1.

    One that is not `durable` survives a crash, but may lose its last commits with the power.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(path, isolation_level=None, timeout=30, check_same_thread=False)
        if _format(database) > len(migrations):
            raise SheafError(f"{path} was written by a newer Sheaf: upgrade to open it.")
        database.execute("PRAGMA journal_mode = WAL")
        database.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        if _format(database) < len(migrations):
            _migrate(database, migrations)
    except (OSError, sqlite3.DatabaseError) as error:
        raise SheafError(f"Cannot open {path}: {error}.") from error
    return database


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    try:
        database.execute("BEGIN IMMEDIATE")
        with database:
            yield
    except sqlite3.OperationalError as error:
        raise Unavailable(
            f"Cannot write to the data folder, which may be full: {error}."
        ) from error


def _format(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _migrate(database: sqlite3.Connection, migrations: Sequence[str]) -> None:
    with transaction(database):
        # Read again under the lock: another process may have been quicker.
        for script in migrations[_format(database) :]:
            for statement in script.split(";\n"):
                database.execute(statement)
        database.execute(f"PRAGMA user_version = {len(migrations)}")
