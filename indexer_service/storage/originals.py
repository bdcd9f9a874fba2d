"""The bytes that harvests have fetched: compressed, and stored once by their SHA-256.

Bytes are tied to a source, and to a document or a volume. They are deleted with their last tie.
They always enter the data folder first, so an outage of the bucket loses nothing.
"""

import hashlib
import io
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache, cached_property, partial
from itertools import count
from pathlib import Path
from sqlite3 import Connection
from typing import IO, Any, Literal

import msgspec
import zstandard

from indexer_service.storage.bucket import Bucket, BucketSettings
from sheaf.database import connect, open_database, transaction
from sheaf.errors import NotFound
from sheaf.folder import DataFolder

MIGRATIONS = [
    """
    CREATE TABLE state (identity TEXT NOT NULL);
    INSERT INTO state VALUES (lower(hex(randomblob(8))));
    CREATE TABLE blobs (
        blob INTEGER PRIMARY KEY, hash BLOB NOT NULL UNIQUE, size INTEGER NOT NULL,
        stored INTEGER NOT NULL, in_bucket INTEGER NOT NULL);
    CREATE TABLE frames (frame INTEGER PRIMARY KEY, data BLOB NOT NULL);
    CREATE TABLE originals (
        number INTEGER PRIMARY KEY AUTOINCREMENT, source TEXT NOT NULL, volume TEXT,
        document TEXT NOT NULL, role TEXT NOT NULL, url TEXT NOT NULL, key INTEGER NOT NULL,
        status INTEGER NOT NULL, headers TEXT NOT NULL, time REAL NOT NULL, blob INTEGER NOT NULL);
    CREATE INDEX originals_by_key ON originals (key);
    CREATE INDEX originals_by_blob ON originals (blob);
    CREATE INDEX originals_by_document ON originals (document);
    CREATE INDEX shared_originals ON originals (source, volume, document) WHERE document = '';
    CREATE TABLE documents (
        id TEXT PRIMARY KEY, source TEXT NOT NULL, volume TEXT, time REAL NOT NULL,
        urls TEXT NOT NULL, traces BLOB NOT NULL, erased INTEGER NOT NULL);
    CREATE INDEX erased_documents ON documents (source, erased) WHERE erased > 0;
    CREATE TABLE sources (
        name TEXT PRIMARY KEY, screened INTEGER NOT NULL DEFAULT 0,
        is_compact INTEGER NOT NULL DEFAULT 1);
    CREATE TABLE unpublished (document TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE unswept (keeper TEXT PRIMARY KEY);
    CREATE TABLE trash (hash BLOB PRIMARY KEY) WITHOUT ROWID;
    CREATE TRIGGER untied AFTER DELETE ON originals
        WHEN NOT EXISTS (SELECT 1 FROM originals WHERE blob = old.blob) BEGIN
        DELETE FROM blobs WHERE blob = old.blob; END;
    CREATE TRIGGER deleted AFTER DELETE ON blobs BEGIN
        DELETE FROM frames WHERE frame BETWEEN old.blob << 20 AND ((old.blob + 1) << 20) - 1; \
        INSERT OR IGNORE INTO trash SELECT old.hash WHERE old.in_bucket; END
    """
]
NAME = "originals.db"
FRAME = 2**22
"""Bytes that are compressed at a time."""
_PAGE_SIZE = 2**15
"""A compressed post fills half of SQLite's usual page, and the rest would stay empty."""

DICTIONARY = Path(__file__).with_name("pipermail.dictionary")
"""Pipermail's markup, a third of a compressed post. Stored bytes need it, so it never changes."""

Role = Literal["page", "mail", "attachment"]


class Original(msgspec.Struct, kw_only=True):
    """What ties kept bytes to a source, and says how they were fetched."""

    source: str
    volume: str | None = None
    """None for a page of the source's index."""
    document: str = ""
    """Its id. Empty for a page that documents share, such as a listing or an mbox."""
    role: Role = "page"
    url: str = ""
    key: int = 0
    """A hash of the URL without its scheme."""
    status: int = 200
    headers: dict[str, str] = {}
    time: float = 0
    hash: str = ""
    size: int = 0
    number: int = 0
    keeper: str = ""
    """The identity of the store that holds it, which is its folder in a bucket."""


class OriginalLost(NotFound):
    def __init__(self) -> None:
        super().__init__("The kept original is lost or damaged: 'sheaf audit --repair' fetches it.")


class OriginalStore:
    """Reads from any thread or process. Only the process that harvests writes."""

    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self.path = folder.path / "originals" / NAME
        self.settings_path = self.path.with_name("bucket.json")
        self._local = threading.local()
        self._connections: list[Connection] = []
        self._creating, self._writing = threading.Lock(), threading.RLock()
        # Threads of their own, or runs that wait for the lock would fill asyncio's pool.
        self.writer = ThreadPoolExecutor(1, "originals")
        self.publisher = ThreadPoolExecutor(1, "bucket")
        self._bucket: tuple[int, Bucket] | None = None
        self._has_bucket = False

    @property
    def database(self) -> Connection:
        """The calling thread's own connection. It makes the file if there is none."""
        if not hasattr(self._local, "database"):
            with self._creating:
                if not self.path.exists():
                    self._folder.part("originals")
                    with closing(connect(self.path, create=True)) as new:
                        new.execute(f"PRAGMA page_size = {_PAGE_SIZE}")
                        new.execute("PRAGMA journal_mode = WAL")
            self._local.database = open_database(self.path, MIGRATIONS)
            self._local.database.execute("PRAGMA secure_delete = ON")
            self._local.inode = self.path.stat().st_ino
            self._connections.append(self._local.database)
        database: Connection = self._local.database
        return database

    @property
    def bucket(self) -> Bucket | None:
        """The bucket that the data folder names now, which may change while a server runs."""
        try:
            version = self.settings_path.stat().st_mtime_ns
        except FileNotFoundError:
            return None
        if not self._bucket or self._bucket[0] != version:
            settings = BucketSettings.read(self.settings_path)
            self._bucket = (version, Bucket(settings)) if settings else None
        return self._bucket[1] if self._bucket else None

    def close(self) -> None:
        self.writer.shutdown()
        self.publisher.shutdown()
        with self._writing:
            while self._connections:
                self._connections.pop().close()

    def rows(self, query: str, *values: object) -> list[Any]:
        try:
            inode = self.path.stat().st_ino
        except FileNotFoundError:
            return []
        if getattr(self._local, "inode", inode) != inode:  # A standby has had a new copy.
            self._connections.remove(self.database)
            self.database.close()
            del self._local.database
        return self.database.execute(query, values).fetchall()

    def find(self, condition: str, *values: object) -> list[Original]:
        """The originals that meet a condition in SQL, in the order in which they were added."""
        query = (
            "SELECT source, volume, document, role, url, key, status, headers, time, "
            "lower(hex(hash)), size, number, (SELECT identity FROM state) "
            f"FROM originals JOIN blobs USING (blob) WHERE {condition} ORDER BY number"
        )
        return [_original_in(row) for row in self.rows(query, *values)]

    def has(self, source: str) -> bool:
        return bool(self.rows("SELECT 1 FROM sources WHERE name = ?", source))

    def usage(self) -> dict[str, int]:
        """By source: the compressed bytes of its originals on this disk."""
        blobs = "SELECT DISTINCT source, blob FROM originals"
        query = f"SELECT source, sum(stored) FROM ({blobs}) JOIN blobs USING (blob)"
        return dict(self.rows(f"{query} WHERE NOT in_bucket GROUP BY source"))

    def erased_in(self, source: str) -> dict[str, int]:
        query = "SELECT id, erased FROM documents WHERE source = ? AND erased > 0"
        return dict(self.rows(query, source))

    def of_document(self, id: str) -> list[Original]:
        """A document's own pages, mail and attachments, here or from another machine's harvest."""
        found = self.find("document = ?", id) if id else []
        if found or not (bucket := self.bucket):
            return found
        listed = b"".join(bucket.get(list_key(id)))
        return msgspec.json.decode(listed or b"[]", type=list[Original])

    def read(self, original: Original) -> Iterator[bytes]:
        """An original's bytes, in pieces. Raises `OriginalLost` unless they have its hash."""
        digest = hashlib.sha256()
        decompress = decompressor().decompressobj(read_across_frames=True).decompress
        try:
            for compressed in self._compressed(original):
                digest.update(piece := decompress(compressed))
                yield piece
        except zstandard.ZstdError:
            raise OriginalLost from None
        if digest.hexdigest() != original.hash:
            raise OriginalLost

    @contextmanager
    def changing(self) -> Iterator[Connection]:
        """A transaction, which `add` and `drop` need."""
        with self._writing, transaction(self.database):
            self._has_bucket = self.settings_path.exists()
            yield self.database

    @contextmanager
    def alone(self) -> Iterator[Connection]:
        """Keep other writers waiting, however long, without a transaction."""
        with self._writing:
            yield self.database

    def add(self, original: Original, content: bytes | IO[bytes]) -> int:
        """Keep bytes, unless the store has them, and tie them. Gives the tie's number."""
        one, execute = original, self.database.execute
        headers = msgspec.json.encode(one.headers).decode()
        values = (one.source, one.volume, one.document, one.role, one.url, one.key, one.status)
        self.republish(one.document)
        added = execute(
            "INSERT INTO originals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (one.number or None, *values, headers, one.time, self._put(content)),
        )
        return added.lastrowid or 0

    def drop(self, condition: str, *values: object) -> None:
        """Untie the originals that meet a condition in SQL."""
        # Mostly none does, and the triggers make even a DELETE of nothing five times as slow.
        any_met = f"SELECT 1 FROM originals WHERE {condition} LIMIT 1"
        if not self.database.execute(any_met, values).fetchall():
            return
        if self._has_bucket:
            self.database.execute(
                "INSERT OR IGNORE INTO unpublished "
                f"SELECT document FROM originals WHERE document != '' AND {condition}",
                values,
            )
        self.database.execute(f"DELETE FROM originals WHERE {condition}", values)

    def republish(self, id: str) -> None:
        """Note that a document's list of originals in the bucket is out of date."""
        if id and self._has_bucket:
            self.database.execute("INSERT OR IGNORE INTO unpublished VALUES (?)", (id,))

    @property
    def identity(self) -> str:
        return str(self.database.execute("SELECT identity FROM state").fetchone()[0])

    def frames(self, hash: bytes) -> Iterator[bytes]:
        """The compressed bytes with this hash, as far as the data folder holds them."""
        query = "SELECT data FROM blobs JOIN frames ON frame = (blob << 20) + ? WHERE hash = ?"
        for number in count():
            if not (found := self.rows(query, number, hash)):
                return
            yield found[0][0]

    def _put(self, content: bytes | IO[bytes]) -> int:
        execute, file = self.database.execute, content
        if isinstance(file, bytes):
            digest, file = hashlib.sha256(file).digest(), io.BytesIO(file)
        else:
            file.seek(0)
            digest = hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]
            file.seek(0)
        if known := execute("SELECT blob FROM blobs WHERE hash = ?", (digest,)).fetchone():
            return int(known[0])
        first = self._compress(file.read(FRAME))
        query = "INSERT INTO blobs VALUES (NULL, ?, ?, ?, 0)"
        blob = execute(query, (digest, file.tell(), len(first))).lastrowid or 0
        execute("INSERT INTO frames VALUES (?, ?)", (blob << 20, first))
        for number, piece in enumerate(iter(partial(file.read, FRAME), b""), 1):
            frame = self._compress(piece)
            execute("INSERT INTO frames VALUES (?, ?)", ((blob << 20) + number, frame))
            query = "UPDATE blobs SET size = ?, stored = stored + ? WHERE blob = ?"
            execute(query, (file.tell(), len(frame), blob))
        return blob

    def _compress(self, piece: bytes) -> bytes:
        plain, for_pipermail = self._compressors
        return (for_pipermail if b"<!--beginarticle-->" in piece[:8192] else plain).compress(piece)

    @cached_property
    def _compressors(self) -> tuple[zstandard.ZstdCompressor, zstandard.ZstdCompressor]:
        return zstandard.ZstdCompressor(), zstandard.ZstdCompressor(dict_data=_dictionary())

    def _compressed(self, original: Original) -> Iterator[bytes]:
        frames = self.frames(bytes.fromhex(original.hash))
        if first := next(frames, None):
            yield first
            yield from frames if original.size > FRAME else ()
        elif bucket := self.bucket:
            yield from bucket.get(blob_key(original.keeper, original.hash))


def decompressor() -> zstandard.ZstdDecompressor:
    return zstandard.ZstdDecompressor(_dictionary())


@cache
def _dictionary() -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(DICTIONARY.read_bytes(), zstandard.DICT_TYPE_RAWCONTENT)


def _original_in(row: Iterable[Any]) -> Original:
    fields = dict(zip(Original.__struct_fields__, row, strict=True))
    fields["headers"] = msgspec.json.decode(fields["headers"])
    return Original(**fields)


def blob_key(keeper: str, hash: str) -> str:
    return f"{keeper}/{hash}.zst"


def list_key(id: str) -> str:
    return f"documents/{hashlib.sha256(id.encode()).hexdigest()[:32]}.json"
