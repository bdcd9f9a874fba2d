"""Parquet files as streams of bytes, a row group at a time. It needs the extra `parquet`."""

import io
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import IO, Any

import pyarrow as pa
from pyarrow import parquet

from indexer_service.search.tables import COLUMNS, Row
from sheaf import dates

_TYPES = {str: pa.string(), int: pa.int32(), datetime: pa.timestamp("ms", "UTC")}
_SCHEMA = pa.schema({name: _TYPES[kind] for name, kind in COLUMNS.items()})
_REPEATING = ["source", "kind", "author", "address", "categories", "person_id", "person_name"]
_GROUP_BYTES = 16 * 2**20


class _DrainedSink(io.RawIOBase):
    """A file whose bytes are taken out as they come."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._pieces.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def parquet_chunks(pages: Iterable[list[Row]]) -> Iterator[bytes]:
    """A chunk for each page, which is empty until a row group is full."""
    return _chunks(map(_batch, filter(None, pages)))


def joined_chunks(files: Iterable[IO[bytes]]) -> Iterator[bytes]:
    """One file with the rows of several."""
    return _chunks(batch for one in files for batch in parquet.ParquetFile(one).iter_batches(500))


def _chunks(batches: Iterable[Any]) -> Iterator[bytes]:
    sink, group, size = _DrainedSink(), [], 0
    with parquet.ParquetWriter(
        sink, _SCHEMA, use_dictionary=_REPEATING, write_statistics=["date", "source"]
    ) as writer:
        for batch in batches:
            group.append(batch)
            if (size := size + batch.get_total_buffer_size()) > _GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
            yield sink.drain()
        if group:
            writer.write_table(pa.Table.from_batches(group))
    yield sink.drain()


def _batch(rows: list[Row]) -> Any:
    columns = dict(zip(COLUMNS, zip(*rows, strict=True), strict=True))
    columns["date"] = tuple(one and dates.timestamp(one) * 1000 for one in columns["date"])
    return pa.RecordBatch.from_pydict(columns, _SCHEMA)
