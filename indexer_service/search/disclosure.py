"""How much of a document a viewer is shown.

Only the owner sees a source's keys and the server's paths. Without a token, mail addresses are
masked too, and so are Message-IDs, whose domain is often that of their author's address.
"""

import re
from collections.abc import Mapping
from functools import partial
from typing import Protocol
from urllib.parse import quote, unquote

from msgspec.structs import replace

from indexer_service.analysis import keys
from indexer_service.analysis.masking import (
    gives_away,
    masked,
    masked_address,
    masked_document,
    with_texts,
)
from indexer_service.engines.query_tree import Node, TagQuery
from indexer_service.events import SourceRecord
from indexer_service.search.visibility import Viewer
from sheaf.document import Document
from sheaf.fields import ANCHORS
from sheaf.urlkeys import HIDDEN, keys_in, without_keys

_SHORTEST_KEY = 6
"""A shorter one could be any word of a text."""
_MAY_BE_SECRET = re.compile(r"[?@#%(]").search
_LIKE_AN_ADDRESS = re.compile(r"[^\W\d][^\d@]{0,40}\d{0,4}[^\d@]{0,20}(?:@| at )[\w.-]+")


class ViewerContext(Protocol):
    """The members of `View` that disclosure reads."""

    viewer: Viewer

    @property
    def records(self) -> Mapping[str, SourceRecord]: ...

    def count(self, query: Node) -> int: ...


def shown_document(view: ViewerContext, document: Document) -> Document:
    if view.viewer.is_owner:
        return document
    shown = replace(without_source_keys(view, document), url=shown_url(view, document))
    if view.viewer.is_known:
        return shown
    shown = masked_document(shown)
    shown.message_id = shown_message_id(view, document.message_id)
    shown.references = [shown_reference(view, one) for one in document.references]
    return shown


def without_source_keys(view: ViewerContext, document: Document) -> Document:
    return (
        document if view.viewer.is_owner else without_keys_of(_address_of(view, document), document)
    )


def without_keys_of(address: str, document: Document) -> Document:
    """The document without the access keys in `address`, which a private feed may repeat."""
    if not (found := keys_in(address)):
        return document
    values = {form for _, one in found for form in (one, unquote(one)) if len(one) >= _SHORTEST_KEY}
    pattern = re.compile("|".join(map(re.escape, sorted(values, key=len, reverse=True))))
    return with_texts(document, partial(pattern.sub, HIDDEN)) if values else document


def shown_url(view: ViewerContext, document: Document) -> str:
    """The URL that a viewer is shown: the document's own page, if the real one is secret."""
    url = document.url
    if view.viewer.is_owner or not document.source:
        return url
    if (
        url.startswith("http")
        and not _MAY_BE_SECRET(url)
        and not keys_in(_address_of(view, document))
    ):
        return url
    page, mark, fragment = without_keys(url, _address_of(view, document)).partition("#")
    is_withheld = page[:5].lower() == "file:" or HIDDEN in page
    if not view.viewer.is_known:
        message_id = keys.bare_id(document.message_id)
        if message_id and message_id in unquote(fragment):
            fragment = _stand_in(message_id)
        elif fragment and masked(plain := unquote(fragment)) != plain:
            fragment = document.id
        if "@" in message_id and message_id in unquote(page):
            is_withheld |= gives_away(message_id, document.address)
    if is_withheld:
        anchor = mark + fragment if ANCHORS.is_in(document) else ""
        return f"/documents/{quote(document.id, safe='')}{anchor}"
    return page + mark + fragment


def shown_message_id(view: ViewerContext, message_id: str) -> str:
    is_shown = view.viewer.is_known or not keys.bare_id(message_id)
    return message_id if is_shown else _stand_in(message_id)


def shown_reference(view: ViewerContext, reference: str) -> str:
    """A reference as shown. One that is an address is masked: its hash would confirm a guess."""
    if not view.viewer.is_known and _LIKE_AN_ADDRESS.fullmatch(bare := keys.bare_id(reference)):
        is_a_post = view.count(TagQuery((keys.tag("key", keys.message_key(bare)),)))
        reference = reference if is_a_post else masked_address(bare.replace(" at ", "@"))
    return shown_message_id(view, reference)


def _stand_in(message_id: str) -> str:
    """A visitor's substitute for a Message-ID. It holds the post's key, so it finds the post."""
    return f"{keys.message_key(message_id):016x}@masked.invalid"


def _address_of(view: ViewerContext, document: Document) -> str:
    record = view.records.get(document.source)
    return record.address if record else ""
