"""How a spider reports a post's attachments: with their bytes, or with links to them."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from sheaf.document import Attachment, Document
from sheaf.fields import ATTACHMENTS, TRUNCATED

MAX_FILE = 32 * 2**20
MAX_FILES = 200
_MAX_NAME, _MAX_URL = 255, 2000
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,100}/[\w.+-]{1,100}", re.A)


class AttachedFile(Attachment):
    """An attachment as a spider reports it. Without `data` or a `problem`, its `url` is fetched."""

    data: bytes | None = None
    charsets: Sequence[str] = ()
    part: str = ""
    """Its place among a mail's parts, such as 2.1."""


def attach(post: Document, files: Sequence[AttachedFile]) -> Document:
    """Give a post its attachments. Past `MAX_FILES` they are left out, and the post is marked."""
    for file in files[:MAX_FILES]:
        if len(file.url) > _MAX_URL:
            file.url, file.problem = "", "forbidden"
        name = file.name or unquote(file.url.partition("?")[0].rpartition("/")[2])
        file.name = _UNPRINTABLE.sub(" ", name)[:_MAX_NAME].strip() or "attachment"
        file.media_type = kind[0].lower() if (kind := _MEDIA_TYPE.match(file.media_type)) else ""
        post.attachments.append(file)
    if len(files) > MAX_FILES:
        post.extra[TRUNCATED.name] = True
    return list_names(post)


def list_names(post: Document) -> Document:
    """Put the names of a post's attachments in `extra`, where the table of fields reads them."""
    if names := [file.name for file in post.attachments if not file.is_body]:
        post.extra[ATTACHMENTS.name] = names
    return post


def is_signature(media_type: str) -> bool:
    return media_type.lower().endswith("-signature")
