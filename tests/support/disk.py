"""Looking for words in a data folder."""

import sqlite3
import subprocess
from contextlib import closing

import zstandard

_ZSTANDARD = b"\x28\xb5\x2f\xfd"


def files_holding(folder, word):
    """The names of the files that hold a word, plainly or in a compressed value of a database."""
    found = set()
    for path in folder.rglob("*"):
        if path.is_file() and any(word.encode() in one for one in _contents(path)):
            found.add(path.name)
    return found


def _contents(path):
    # Closing a file drops this process's locks on it, so SQLite's files are read by another.
    yield subprocess.run(["cat", path], capture_output=True).stdout
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as database:
            tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            for (table,) in tables.fetchall():
                for row in database.execute(f"SELECT * FROM {table}"):
                    packed = (one for one in row if isinstance(one, bytes))
                    yield from (
                        zstandard.decompress(one) for one in packed if one[:4] == _ZSTANDARD
                    )
