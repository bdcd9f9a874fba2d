"""Looking for words in a data folder."""

import re
import sqlite3
import subprocess
import zlib
from contextlib import closing, suppress

import zstandard

from indexer_service.storage.originals import decompressor

_COMPRESSED = re.compile(rb"\x28\xb5\x2f\xfd|\x1f\x8b\x08")


def files_holding(folder, word):
    """The names of the files that hold a word, plainly or in a compressed value of a database."""
    found = set()
    for path in folder.rglob("*"):
        if path.is_file() and any(word.encode() in one for one in _contents(path)):
            found.add(path.name)
    return found


def unpacked_all(data):
    """The bytes, and at any depth all that is compressed anywhere inside them."""
    yield data
    for found in _COMPRESSED.finditer(data):
        is_gzip = found[0].startswith(b"\x1f")
        reader = zlib.decompressobj(31) if is_gzip else decompressor().decompressobj()
        with suppress(zlib.error, zstandard.ZstdError):
            yield from unpacked_all(reader.decompress(memoryview(data)[found.start() :][: 2**22]))


def _contents(path):
    # Closing a file drops this process's locks on it, so SQLite's files are read by another.
    raw = subprocess.run(["cat", path], capture_output=True).stdout
    yield from unpacked_all(raw) if path.name.startswith("originals.db") else [raw]
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as database:
            tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            for (table,) in tables.fetchall():
                for row in database.execute(f"SELECT * FROM {table}"):
                    packed = (one for one in row if isinstance(one, bytes))
                    for one in packed:
                        yield from unpacked_all(one)
