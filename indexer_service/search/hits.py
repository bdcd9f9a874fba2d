"""Turns the rows that a search found into hits, from their summaries wherever those are enough."""

from collections.abc import Sequence
from urllib.parse import quote

from msgspec.structs import replace

from indexer_service.analysis.boilerplate import without_notices
from indexer_service.analysis.chats import is_chat
from indexer_service.analysis.masking import masked
from indexer_service.analysis.summary import DocumentSummary, MaskedParts, summary_of
from indexer_service.engines.deadline import check_deadline
from indexer_service.search.attachments import MatchedFile, matched_file
from indexer_service.search.disclosure import without_source_keys
from indexer_service.search.duplicates import copies_of
from indexer_service.search.model import DuplicateCopy, SearchHit
from indexer_service.search.old_links import main_link, with_live_links
from indexer_service.search.parser import TextClause
from indexer_service.search.snippets import Highlighter
from indexer_service.search.speakers import best_line, lines_of
from indexer_service.search.view import View
from sheaf.attachments import body_of
from sheaf.document import Document
from sheaf.fields import ANCHORS, SPEAKERS
from sheaf.mailtext import split_own


class HitMaker:
    def __init__(
        self,
        view: View,
        words: Sequence[TextClause],
        nicks: list[str],
        with_snippets: bool,
        file_names: Sequence[TextClause] = (),
    ) -> None:
        self._view, self._file_names = view, file_names
        self._words, self._nicks, self._with_snippets = words, nicks, with_snippets
        self._is_known = view.viewer.is_known
        self._highlighters: dict[str, Highlighter] = {}

    def of_rows(self, rows: list[int]) -> dict[int, SearchHit]:
        keyed = self._view.keyed_sources
        shows_addresses = self._is_known and self._with_snippets
        ready = {
            row: one
            for row, one in self._view.summaries(rows).items()
            if not (one.needs_document or (shows_addresses and one.has_addresses))
            and one.head.source not in keyed
        }
        documents = self._view.documents([row for row in rows if row not in ready])
        return {
            row: self._of_summary(ready[row], ready[row].head, [])
            if row in ready
            else self._of_document(documents[row])
            for row in rows
        }

    def _of_summary(
        self,
        summary: DocumentSummary,
        stored: Document,
        copies: list[DuplicateCopy],
        texts: tuple[str, str] | None = None,
    ) -> SearchHit:
        head, is_known = summary.head, self._is_known
        hit = SearchHit(
            id=head.id,
            url=main_link(self._view, stored, copies),
            title=head.title if is_known else summary.title,
            author=head.author if is_known else "; ".join(summary.authors),
            authors=head.authors if is_known else summary.authors,
            date=head.date,
            date_precision=summary.date_precision,
            source=head.source,
            kind=head.kind,
            preview=head.preview,
            hidden=head.hidden,
        )
        if self._with_snippets:
            check_deadline()
            highlighter = self._highlighter(summary.language)
            hit.snippet, hit.highlights = highlighter.snippet(*(texts or summary.texts))
            hit.title_highlights = highlighter.spans(hit.title)
        return hit

    def _of_document(self, stored: Document) -> SearchHit:
        check_deadline()
        view = self._view
        copies, document = copies_of(view, stored), without_source_keys(view, stored)
        parts = MaskedParts(document)
        summary = summary_of(document, parts)
        text = document.text if self._is_known else parts.text
        best, texts = None, None
        if is_chat(document):
            text = said if (said := lines_of(text, self._nicks)).strip() else text
            best = best_line(text, self._highlighter(summary.language))
        if self._with_snippets and text != parts.text:
            texts = split_own(without_notices(text)[0])
        file = self._file_in(document, text, summary) if document.attachments else None
        if file and self._highlighter(summary.language).spans(file.text):
            texts = file.text, ""
        hit = self._of_summary(summary, stored, copies, texts)
        hit.attachment = file.name if file else ""
        hit.copies = with_live_links(view, copies)
        if is_chat(document):
            hit.line = (best or 0) + 1
            hit.url = _at_line(hit.url, document, 0 if best is None else hit.line)
        return hit

    def _file_in(self, post: Document, text: str, summary: DocumentSummary) -> MatchedFile | None:
        files = post.attachments
        if not self._is_known:
            files = [replace(one, name=masked(one.name)) for one in files]
        shown = replace(post, text=text, attachments=files)
        written = post.title, split_own(without_notices(body_of(shown))[0])[0]
        words, names = self._highlighter(summary.language), Highlighter(self._file_names)
        return matched_file(shown, written, words, names)

    def _highlighter(self, language: str) -> Highlighter:
        if not (found := self._highlighters.get(language)):
            found = self._highlighters[language] = Highlighter(self._words, language)
        return found


def _at_line(url: str, chat: Document, line: int) -> str:
    if anchor := next(filter(None, reversed(ANCHORS.values(chat)[:line])), ""):
        return f"{url.partition('#')[0]}#{quote(anchor.lstrip('#'), safe='%:/+@')}"
    if SPEAKERS.is_in(chat) and "#" not in url:
        # The file holds many conversations, and an erasure by URL must be able to name this one.
        return f"{url}#{quote(chat.id, safe='')}"
    return url
