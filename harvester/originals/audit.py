"""Checks a source's originals against their hashes."""

from collections import deque
from contextlib import closing
from pathlib import Path

from harvester.originals.clearing import originals_of
from harvester.sync.manifest import Manifest
from indexer_service.storage.originals import Original, OriginalLost, OriginalStore


def damaged_originals(store: OriginalStore, source: str) -> tuple[int, list[Original]]:
    """The number of a source's originals, and those that cannot be read back as they were."""
    count, damaged = 0, []
    for one in originals_of(store, source, "status < 300"):
        count += 1
        try:
            deque(store.read(one), maxlen=0)
        except OriginalLost:
            damaged.append(one)
    return count, damaged


def fetch_again(store: OriginalStore, damaged: list[Original], manifest_path: Path) -> None:
    """Drop damaged bytes, so that good ones can take their place, and make their pages due."""
    with closing(Manifest(manifest_path)) as manifest, manifest.changing():
        for one in damaged:
            entry = manifest.entry(one.document)
            if entry and entry.listed:
                manifest.fetch_again(entry.id)
            elif (volume := entry.volume if entry else one.volume) is not None:
                manifest.forget_volume_state(volume)
            else:
                manifest.forget("index")
    with store.changing():
        for one in damaged:
            same = "blob = (SELECT blob FROM blobs WHERE hash = ?)"
            store.drop(same, bytes.fromhex(one.hash))
