"""An S3-compatible bucket, in which the members of a cluster share originals."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import msgspec

from sheaf.errors import BadInput, SheafError, Unavailable
from sheaf.extras import check_extra
from sheaf.folder import write_atomically

FORMAT = 1


class BucketSettings(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    url: str
    """The endpoint, followed by the bucket's name and any folder in it."""
    region: str
    key_id: str
    secret: str

    @classmethod
    def read(cls, path: Path) -> Self | None:
        try:
            settings = msgspec.json.decode(path.read_bytes(), type=cls)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError:
            raise SheafError(f"{path} is damaged: delete it, and run 'sheaf bucket'.") from None
        if settings.format > FORMAT:
            raise SheafError(f"{path} was written by a newer Sheaf: upgrade to read it.")
        return settings

    def write(self, path: Path) -> None:
        write_atomically(path, msgspec.json.encode(self).decode())


class Bucket:
    def __init__(self, settings: BucketSettings) -> None:
        check_extra("bucket")
        from obstore.store import S3Store

        self.url = settings.url
        parts = urlsplit(settings.url)
        name, _, folder = parts.path.strip("/").partition("/")
        if parts.scheme not in ("http", "https") or "@" in parts.netloc or not name:
            raise BadInput("A bucket's URL has the form https://HOST/BUCKET[/FOLDER].")
        # Without keys, the library would look for a cloud machine's metadata service.
        if not (settings.key_id and settings.secret):
            raise BadInput("A bucket needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
        with self._explaining():
            self._store = S3Store(
                name,
                prefix=folder or None,
                endpoint=f"{parts.scheme}://{parts.netloc}",
                region=settings.region,
                access_key_id=settings.key_id,
                secret_access_key=settings.secret,
                client_options={"allow_http": parts.scheme == "http"},
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=20)},
            )

    def put(self, key: str, content: bytes | Iterator[bytes]) -> None:
        with self._explaining():
            self._store.put(key, content)

    def get(self, key: str) -> Iterator[bytes]:
        """An object in pieces. It has none if the bucket lacks it."""
        with self._explaining(), suppress(FileNotFoundError):
            yield from map(bytes, self._store.get(key).stream(min_chunk_size=2**16))

    def delete(self, keys: Iterable[str]) -> None:
        rest = iter(keys)
        with self._explaining():
            while some := list(islice(rest, 1000)):
                self._store.delete(some)

    def keys(self, folder: str) -> Iterator[str]:
        with self._explaining():
            for page in self._store.list(folder, chunk_size=1000):
                yield from (one["path"] for one in page)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError) as error:
            cause = str(error).partition("\n")[0][:300].rstrip(". ")
            raise Unavailable(f"The bucket {self.url} cannot be used: {cause}.") from None
