"""What a search shows of a document, worked out when the document is indexed."""

from msgspec import Struct, msgpack

from indexer_service.analysis.boilerplate import without_list_tags, without_notices
from indexer_service.analysis.chats import is_chat
from indexer_service.analysis.languages import language_of
from indexer_service.analysis.masking import masked, masked_name, without_addresses
from sheaf.compression import zstd
from sheaf.document import Document
from sheaf.fields import ATTACHMENTS, TITLES, date_precision
from sheaf.mailtext import split_own

_decode_texts = msgpack.Decoder(tuple[str, str]).decode


class MaskedParts:
    """A document's title and text, masked, and split into the parts that are weighted apart."""

    def __init__(self, document: Document) -> None:
        self.text, self.addresses = without_addresses(document.text)
        self.written, self.notices = without_notices(self.text)
        self.own, self.quoted = split_own(self.written)
        self.subject, more = without_addresses(document.title)
        self.addresses += more
        if (title := without_list_tags(document, self.subject)) != self.subject:
            self.notices.append(self.subject)
        self.titles = [title, *map(masked, TITLES.values(document))]
        self.language = language_of(*self.titles, self.own)


class DocumentSummary(Struct, array_like=True, gc=False):
    """Enough for most hits, so that a search need not decode, mask and split their documents."""

    head: Document
    """The fields that a hit is made from, unmasked."""
    title: str
    """Masked, like `authors` and `texts`."""
    authors: list[str]
    packed_texts: bytes
    """Compressed here, since Tantivy unpacks 16 KB of its own blocks for each hit."""
    language: str
    date_precision: str
    has_addresses: bool
    """Whether masking changed the text."""
    needs_document: bool
    """Whether the hit depends on more, such as a chat's lines or a duplicate's copies."""

    @property
    def texts(self) -> tuple[str, str]:
        """The author's own words, and the rest."""
        return _decode_texts(zstd.decompress(self.packed_texts))


def summary_of(document: Document, parts: MaskedParts) -> DocumentSummary:
    head = Document(
        id=document.id,
        url=document.url,
        title=document.title,
        author=document.author,
        address=document.address,
        date=document.date,
        source=document.source,
        kind=document.kind,
        message_id=document.message_id,
        thread="-" * document.is_post,  # `Document.authors` reads a post's `author` as one name.
        hidden=document.hidden,
        preview=document.preview,
    )
    return DocumentSummary(
        head,
        parts.subject,
        [masked_name(one, document.address) for one in document.authors],
        zstd.compress(msgpack.encode((parts.own, parts.quoted))),
        parts.language,
        date_precision(document),
        parts.text != document.text,
        is_chat(document) or bool(document.extra and ATTACHMENTS.is_in(document)),
    )
