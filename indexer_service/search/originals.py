"""A document's kept mail or page, for a viewer who may see the document and has a token."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from indexer_service.replica import Replica
from indexer_service.search.view import View
from indexer_service.storage.erasure import url_tag
from indexer_service.storage.originals import Original, OriginalLost
from indexer_service.storage.page_rows import without_rows
from sheaf.document import Document

# An mbox's envelope line, a LISTSERV log's rule, or the length that opens an .emlx file.
_OPENING_LINE = re.compile(rb"(?:\xef\xbb\xbf)?(?:(From [^\n]*\n)|={20,}\r?\n|\d+\s*\n)?")
_SEPARATOR = re.compile(rb"^(?=>*From )", re.M)


def own_originals(replica: Replica, view: View, document: Document) -> list[Original]:
    """Its mail and its pages. They show addresses, and any part of it that has been erased."""
    if document.preview or not view.viewer.is_known:
        return []
    found = replica.originals.of_document(document.id)
    own = [one for one in found if one.role != "attachment" and one.status < 300]
    return [] if own and replica.redacted.includes(document) else own


def original_file(replica: Replica, view: View, document: Document) -> tuple[bytes, str] | None:
    """The document's mail, or else its own page, with the media type."""
    own = own_originals(replica, view, document)
    for one in sorted(own, key=lambda one: one.role != "mail"):
        content = b"".join(replica.originals.read(one))
        if one.role == "mail":
            return _split(content)[1], "message/rfc822"
        shape = _shape_of(one.url)

        def is_closed(url: str, _: list[str], shape: str = shape) -> bool:
            return _shape_of(url) == shape and not view.tagged(url_tag(url), limit=1)

        return without_rows(content, one.url, is_closed), one.headers.get("content-type", "")
    return None


def original_in_mbox(replica: Replica, view: View, post: Document) -> bytes | None:
    """The post's original mail as an entry of an mboxrd file."""
    for one in own_originals(replica, view, post):
        if one.role == "mail":
            with suppress(OriginalLost):
                envelope, mail = _split(b"".join(replica.originals.read(one)))
                moment = datetime.fromisoformat(post.date or "1970-01-01").replace(tzinfo=UTC)
                return b"".join(
                    [
                        envelope or f"From sheaf {moment.ctime()}\n".encode(),
                        b"" if post.is_open else b"X-No-Archive: yes\n",
                        _SEPARATOR.sub(b">", mail),
                        b"\n" if mail.endswith(b"\n") else b"\n\n",
                    ]
                )
    return None


def _split(raw: bytes) -> tuple[bytes, bytes]:
    """A mail's envelope line, if it has one, and the mail without an mbox's framing."""
    opening = _OPENING_LINE.match(raw)
    assert opening
    envelope, mail = opening[1] or b"", raw[opening.end() :]
    return envelope, mail[:-1] if envelope and mail.endswith(b"\n\n") else mail


def _shape_of(url: str) -> str:
    """The same for the pages of an archive's posts, and unlike that of its indexes."""
    return re.sub(r"\d+", "0", url.rpartition("/")[2])
