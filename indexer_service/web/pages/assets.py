"""The few files that pages refer to, held in memory."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sheaf.errors import BadInput
from sheaf.folder import expanded

MAX_LOGO = 2**20
_IMAGES = {
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
}
_TYPES = _IMAGES | {".css": "text/css", ".js": "text/javascript"}


@dataclass
class StaticAsset:
    content: bytes
    media_type: str

    @cached_property
    def version(self) -> str:
        """A hash of the content. It goes in the URL, so that browsers may cache the file."""
        return hashlib.sha256(self.content).hexdigest()[:10]


def bundled() -> dict[str, StaticAsset]:
    files = (path for path in (Path(__file__).parent / "static").iterdir() if path.suffix in _TYPES)
    return {path.name: StaticAsset(path.read_bytes(), _TYPES[path.suffix]) for path in files}


def read_logo(typed: str) -> StaticAsset:
    path = expanded(typed)
    if "://" in typed or not (media_type := _IMAGES.get(path.suffix.lower())):
        raise BadInput("The site's logo must be an SVG, PNG, JPEG, GIF or WebP file on this disk.")
    try:
        with path.open("rb") as file:
            content = file.read(MAX_LOGO + 1)
    except OSError as error:
        raise BadInput(f"Cannot read the site's logo {path}: {error.strerror}.") from None
    if not 0 < len(content) <= MAX_LOGO:
        raise BadInput(f"The site's logo {path} is empty or over {MAX_LOGO // 1024} KiB.")
    return StaticAsset(content, media_type)
