"""Opening a Tantivy folder, and telling whether its files can be trusted."""

import mmap
import struct
import zlib
from pathlib import Path

import msgspec
import tantivy

from indexer_service.engines.base import EngineCheckpoint
from indexer_service.engines.tantivy.schema import CHECKPOINT
from indexer_service.engines.tantivy.snapshot import TantivySnapshot, without_panic

_ENDINGS = ("idx", "pos", "term", "store", "fast", "fieldnorm")


class _SegmentMeta(msgspec.Struct):
    segment_id: str
    max_doc: int


class _IndexMeta(msgspec.Struct):
    segments: list[_SegmentMeta]


class _FileFooter(msgspec.Struct):
    crc: int


def stamp_of(folder: Path) -> tuple[int, int] | None:
    """The inode and time of the folder's meta.json, which every commit and merge changes."""
    try:
        status = (folder / "meta.json").stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def is_intact(folder: Path) -> bool:
    """Whether all files match their checksums, which Tantivy ignores. It reads every byte."""
    try:
        return all(map(_matches_its_checksum, _files(folder)))
    except (ValueError, OSError, struct.error):
        return False


@without_panic
def open_snapshot(folder: Path, format: int) -> TantivySnapshot:
    # Tantivy would open a segment without its positions, and fail at the first phrase.
    if not all(path.stat().st_size for path in _files(folder)):
        raise ValueError("a file is empty")
    index = tantivy.Index.open(str(folder))
    index.config_reader("manual")
    searcher = index.searcher()
    checkpoints = tantivy.Query.term_query(index.schema, "tag", CHECKPOINT)
    [(_, address)] = searcher.search(checkpoints, 1, order_by_field="weight").hits
    [stored] = searcher.doc(address)[CHECKPOINT]
    checkpoint = msgspec.json.decode(stored, type=EngineCheckpoint)
    if checkpoint.format != format:
        raise ValueError("another format")
    return TantivySnapshot(searcher, checkpoint)


def segment_sizes(folder: Path) -> list[int]:
    return [segment.max_doc for segment in _segments(folder)]


def _segments(folder: Path) -> list[_SegmentMeta]:
    return msgspec.json.decode((folder / "meta.json").read_bytes(), type=_IndexMeta).segments


def _files(folder: Path) -> list[Path]:
    names = [segment.segment_id.replace("-", "") for segment in _segments(folder)]
    return [folder / f"{name}.{ending}" for name in names for ending in _ENDINGS]


def _matches_its_checksum(path: Path) -> bool:
    """Compare a file with the CRC in its JSON footer, which a length and magic number follow."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = len(data) - 8 - struct.unpack("<II", data[-8:])[0]
        expected = msgspec.json.decode(data[end:-8], type=_FileFooter).crc
        with memoryview(data) as whole:
            return zlib.crc32(whole[:end]) == expected
