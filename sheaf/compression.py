"""Quick zstd compression of short values, from any thread."""

import threading

import zstandard


class _ThreadCodec(threading.local):
    """A zstd context is costly to make, and serves one thread at a time."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


zstd = _ThreadCodec()
