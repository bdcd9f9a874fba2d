"""Assembles a search's hits, facets and suggestion."""

from collections.abc import Callable
from functools import cache, partial
from urllib.parse import quote

from indexer_service.analysis.chats import is_chat
from indexer_service.analysis.languages import ENGLISH, language_of
from indexer_service.analysis.masking import masked, masked_name
from indexer_service.engines.deadline import check_deadline
from indexer_service.engines.query_tree import RowsQuery
from indexer_service.search.compiler import QueryCompiler
from indexer_service.search.disclosure import without_source_keys
from indexer_service.search.duplicates import copies_of, once_each
from indexer_service.search.facets import count_by, facets_of, histogram_of
from indexer_service.search.hints import hints_for
from indexer_service.search.model import SearchHit, SearchRequest, SearchResults
from indexer_service.search.old_links import main_link, with_live_links
from indexer_service.search.paging import page_of
from indexer_service.search.parser import excluded_texts
from indexer_service.search.questions import DiscussionRanking
from indexer_service.search.snippets import Highlighter
from indexer_service.search.speakers import best_line, lines_of
from indexer_service.search.spelling import suggestion_for
from indexer_service.search.view import View
from sheaf.document import Document
from sheaf.fields import ANCHORS, SPEAKERS, date_precision
from sheaf.mailtext import split_own

_FEW = 200


def results_of(view: View, search: SearchRequest) -> SearchResults:
    compiler = QueryCompiler(view, search.q, search.match)
    results = _results(view, search, compiler)
    total = results.total
    if not total and (wider := compiler.wider()):
        results = _results(view, search, wider)
    results.excluded = [text.value for text in excluded_texts(compiler.clause) if not text.field]
    results.suggestion = suggestion_for(view, compiler, search.match, total)
    results.hints = hints_for(view, compiler, results.total)
    return results


def _results(view: View, search: SearchRequest, compiler: QueryCompiler) -> SearchResults:
    merged = once_each(view, compiler.node)
    by = search.sort if search.sort != "relevance" else None if compiler.words else "newest"
    if by or not search.limit:
        page, cursor = page_of(view, merged, search, by)
    elif compiler.question:
        find = DiscussionRanking(view, compiler.question, merged).find
        page, cursor = page_of(view, merged, search, by, find)
    else:
        page, cursor = page_of(view, compiler.ranked(merged), search, by)
    results = SearchResults(page.total, [], cursor, match=compiler.match)
    highlighters = cache(partial(Highlighter, compiler.highlighted))
    for row, document in view.documents(list(page.scores)).items():
        check_deadline()
        hit = _hit(view, document, highlighters, compiler.nicks, search.snippets)
        hit.in_thread = page.in_thread.get(row, 0)
        # A score tells how rare a word is among all documents, the private ones too.
        hit.score = page.scores[row] if view.viewer.is_owner or view.viewer.is_relayed else 0
        results.hits.append(hit)
    if search.facets or search.histogram:
        query = compiler.node
        if page.total <= _FEW and len(compiler.words) > 3:
            # Each count runs the query again, and a short list of rows is quicker than many words.
            query, merged = (
                RowsQuery(sum(view.numbers(one, "row"), ())) for one in (query, merged)
            )
        months = count_by(view, merged, "month")
        results.facets = facets_of(view, query, merged, months) if search.facets else {}
        results.histogram = histogram_of(view, merged, months) if search.histogram else []
    return results


def _hit(
    view: View,
    document: Document,
    highlighters: Callable[[str], Highlighter],
    nicks: list[str],
    with_snippet: bool,
) -> SearchHit:
    copies = copies_of(view, document)
    url, document = main_link(view, document, copies), without_source_keys(view, document)
    title, authors, text = document.title, document.authors, document.text
    has_lines = is_chat(document)
    if not view.viewer.is_known:
        title, authors = masked(title), [masked_name(one, document.address) for one in authors]
        text = masked(text) if with_snippet or has_lines else ""
    hit = SearchHit(
        id=document.id,
        url=url,
        title=title,
        author=document.author if view.viewer.is_known else "; ".join(authors),
        authors=authors,
        date=document.date,
        date_precision=date_precision(document),
        source=document.source,
        kind=document.kind,
        preview=document.preview,
        hidden=document.hidden,
        copies=with_live_links(view, copies),
    )
    is_mixed = (with_snippet or has_lines) and view.languages
    highlighter = highlighters(language_of(title, split_own(text)[0]) if is_mixed else ENGLISH)
    anchors = []
    if has_lines:
        text = said if (said := lines_of(text, nicks)).strip() else text
        best = best_line(text, highlighter)
        hit.line = (best or 0) + 1
        anchors = [] if best is None else ANCHORS.values(document)[: hit.line]
    if anchor := next(filter(None, reversed(anchors)), ""):
        hit.url = f"{hit.url.partition('#')[0]}#{quote(anchor.lstrip('#'), safe='%:/+@')}"
    elif SPEAKERS.is_in(document) and "#" not in hit.url:
        # The file holds many conversations, and an erasure by URL must be able to name this one.
        hit.url += f"#{quote(document.id, safe='')}"
    if with_snippet:
        hit.snippet, hit.highlights = highlighter.snippet(text)
        hit.title_highlights = highlighter.spans(title)
    return hit
