"""A post's attachments for one viewer: which of them a search matched, and their kept bytes."""

import codecs
from collections.abc import Sequence
from typing import NamedTuple

from indexer_service.analysis.masking import masked
from indexer_service.search.snippets import Highlighter
from indexer_service.search.view import View
from indexer_service.storage.originals import Original, OriginalStore
from sheaf.attachments import is_binary, split_text
from sheaf.document import Document
from sheaf.errors import NotFound

_UTF_16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
# They may begin without a control character, and a change would break them.
_NO_TEXT = (b"%PDF-", b"{\\rtf", b"%!PS")


class MatchedFile(NamedTuple):
    name: str
    text: str


def matched_file(
    post: Document, written: Sequence[str], words: Highlighter, names: Highlighter
) -> MatchedFile | None:
    """The attachment with the most of a query's words that the author did not write.

    `written` has the post's title and own words, and `names` the query's `filename:` filters.
    """

    def found(highlighter: Highlighter, *texts: str) -> set[str]:
        return {text[a:b].lower() for text in texts for a, b in highlighter.spans(text)}

    known, texts = found(words, *written), split_text(post)[1]
    best, most = None, (0, 0)
    for number, file in enumerate(post.attachments, 1):
        text = texts.get(number, "")
        score = len(found(names, file.name)), len(found(words, file.name, text) - known)
        if score > most and not file.is_body:
            best, most = MatchedFile(file.name, text), score
    return best


class KeptFiles:
    """The attachments that a viewer can download."""

    def __init__(self, view: View, originals: OriginalStore) -> None:
        self._view, self._originals = view, originals

    def of(self, shown: Document) -> dict[int, Original]:
        """By their numbers from 1. A shown document lacks the hashes, so it is looked up again."""
        if not any(file.size for file in shown.attachments):
            return {}
        kept = {one.hash: one for one in self._originals.of_document(shown.id)}
        return {
            number: kept[file.sha256]
            for stored in (self._view.by_id(shown.id).values() if kept else ())
            for number, file in enumerate(stored.attachments, 1)
            if file.sha256 in kept
        }

    def named(self, id: str, number: int) -> tuple[str, bytes]:
        """The name and content of one."""
        for shown in map(self._view.shown, self._view.by_id(id).values()):
            if original := self.of(shown).get(number):
                return shown.attachments[number - 1].name, self.content(original)
        raise NotFound("There is no such attachment, or it is not public, or it was not kept.")

    def content(self, original: Original) -> bytes:
        data = b"".join(self._originals.read(original))
        return data if self._view.viewer.is_known else _masked_file(data)


def _masked_file(data: bytes) -> bytes:
    """A text file with its addresses masked, and every other byte as it was."""
    if is_binary(data) or data.startswith(_NO_TEXT):
        return data
    if encoding := _UTF_16.get(data[:2]):
        even = len(data) // 2 * 2
        text = masked(data[:even].decode(encoding, "surrogatepass"))
        return text.encode(encoding, "surrogatepass") + data[even:]
    return masked(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
