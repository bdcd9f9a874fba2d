"""Moves originals between the data folder and its bucket."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import msgspec

from indexer_service.storage.bucket import Bucket
from indexer_service.storage.originals import FRAME, OriginalStore, blob_key, list_key

_AT_ONCE = 200
_CONNECTIONS = 8
_SMALL = 2**16
_FRAMES = "frame BETWEEN blob << 20 AND ((blob + 1) << 20) - 1"


def publish(store: OriginalStore) -> None:
    """Bring the bucket up to date, and delete the data folder's copies of what it then holds."""
    if not (store.path.exists() and (bucket := store.bucket)):
        return
    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        _empty_trash(store, bucket)
        _upload(store, bucket, pool)
        _list_documents(store, bucket, pool)
        _sweep(store, bucket)


async def published(store: OriginalStore) -> None:
    """Wait for `publish`, which runs once at a time."""
    if store.settings_path.exists():
        await asyncio.wrap_future(store.publisher.submit(publish, store))


def publish_anew(store: OriginalStore, former: str = "") -> None:
    """Trust nothing that the bucket has of this store, or of the `former` one that it replaces."""
    with store.changing() as database:
        database.execute(
            "INSERT OR IGNORE INTO unpublished SELECT document FROM originals WHERE document != ''"
        )
    sweep_later(store, former)


def sweep_later(store: OriginalStore, former: str = "") -> None:
    """Have the next `publish` delete the objects that the store does not know of."""
    if store.path.exists():
        with store.changing() as database:
            keepers = {store.identity, former} - {""}
            database.executemany("INSERT OR IGNORE INTO unswept VALUES (?)", zip(keepers))


def recall(store: OriginalStore, bucket: Bucket | None) -> int:
    """Copy into the store what only the bucket holds. Gives how many files that lacks."""
    lost = 0
    query = (
        "SELECT blob, hash, size FROM blobs WHERE blob > ? AND in_bucket AND NOT EXISTS "
        f"(SELECT 1 FROM frames WHERE frame = blob << 20) ORDER BY blob LIMIT {_AT_ONCE}"
    )
    blobs = [(0, b"", 0)]
    while blobs := store.rows(query, blobs[-1][0]):
        with store.changing() as database:
            for blob, hash, size in blobs:
                pieces = bucket.get(blob_key(store.identity, hash.hex())) if bucket else iter(())
                rows = enumerate([b"".join(pieces)] if size <= FRAME else pieces, blob << 20)
                found = (row for row in rows if row[1])
                if database.executemany("INSERT INTO frames VALUES (?, ?)", found).rowcount < 1:
                    store.drop("blob = ?", blob)
                    lost += 1
    return lost


def leave_bucket(store: OriginalStore) -> int:
    """Move everything back into the data folder. Gives how many files the bucket lacked."""
    bucket = store.bucket
    assert bucket
    lost = recall(store, bucket)
    query = "SELECT document FROM originals WHERE document != '' UNION SELECT * FROM unpublished"
    bucket.delete(list_key(id) for (id,) in store.database.execute(query))
    bucket.delete(bucket.keys(store.identity))
    with store.changing() as database:
        database.execute("UPDATE blobs SET in_bucket = 0")
        database.execute("DELETE FROM trash")
    return lost


def _empty_trash(store: OriginalStore, bucket: Bucket) -> None:
    while rows := store.rows(f"SELECT hash FROM trash LIMIT {_AT_ONCE}"):
        # Bytes that were untied and then kept again are uploaded anew.
        bucket.delete(blob_key(store.identity, hash.hex()) for (hash,) in rows)
        with store.changing() as database:
            database.executemany("DELETE FROM trash WHERE hash = ?", rows)


def _upload(store: OriginalStore, bucket: Bucket, pool: ThreadPoolExecutor) -> None:
    waiting = f"blob IN (SELECT frame >> 20 FROM frames LIMIT {_AT_ONCE})"
    while store.rows("SELECT 1 FROM frames LIMIT 1"):
        # Marked first, so that bytes which are untied during their upload reach the trash.
        with store.changing() as database:
            query = f"UPDATE blobs SET in_bucket = 1 WHERE {waiting} RETURNING hash, stored"
            blobs = database.execute(query).fetchall()
            hashes = [one[:1] for one in blobs]
            database.executemany("DELETE FROM trash WHERE hash = ?", hashes)
        uploads = []
        for hash, stored in blobs:
            key, frames = blob_key(store.identity, hash.hex()), store.frames(hash)
            if stored <= _SMALL:
                uploads.append(pool.submit(bucket.put, key, b"".join(frames)))
            else:
                bucket.put(key, frames if stored > FRAME else b"".join(frames))
        for upload in uploads:
            upload.result()
        with store.changing() as database:
            database.executemany(
                "DELETE FROM frames WHERE frame IN "
                f"(SELECT frame FROM blobs JOIN frames ON {_FRAMES} WHERE hash = ? AND in_bucket)",
                hashes,
            )


def _list_documents(store: OriginalStore, bucket: Bucket, pool: ThreadPoolExecutor) -> None:
    """Tell the indexers on other machines which originals each changed document has."""
    while rows := store.rows(f"SELECT document FROM unpublished LIMIT {_AT_ONCE}"):
        lists = {id: store.find("document = ?", id) for (id,) in rows}
        kept = {list_key(id): msgspec.json.encode(one) for id, one in lists.items() if one}
        list(pool.map(bucket.put, kept, kept.values()))
        bucket.delete(list_key(id) for id, one in lists.items() if not one)
        with store.changing() as database:
            done = [id for id, one in lists.items() if one == store.find("document = ?", id)]
            database.executemany("DELETE FROM unpublished WHERE document = ?", zip(done))


def _sweep(store: OriginalStore, bucket: Bucket) -> None:
    """Delete the objects that the store does not know of, since no erasure would reach them."""

    def is_known(key: str) -> bool:
        keeper, _, name = key.removesuffix(".zst").partition("/")
        query = "SELECT 1 FROM blobs WHERE hash = ?"
        return keeper == store.identity and bool(store.rows(query, bytes.fromhex(name)))

    for (keeper,) in store.rows("SELECT keeper FROM unswept"):
        bucket.delete(key for key in bucket.keys(keeper) if not is_known(key))
        with store.changing() as database:
            database.execute("DELETE FROM unswept WHERE keeper = ?", (keeper,))
