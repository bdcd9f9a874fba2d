"""Assembles a search's hits, facets and suggestion."""

from msgspec import json

from indexer_service.engines.query_tree import RowsQuery
from indexer_service.search.compiler import QueryCompiler
from indexer_service.search.duplicates import once_each
from indexer_service.search.facets import count_by, facets_of, histogram_of
from indexer_service.search.hints import hints_for
from indexer_service.search.hits import HitMaker
from indexer_service.search.model import SearchRequest, SearchResults
from indexer_service.search.paging import page_of
from indexer_service.search.parser import excluded_texts
from indexer_service.search.questions import DiscussionRanking
from indexer_service.search.spelling import suggestion_for
from indexer_service.search.view import View

_FEW = 200
_FRONT_PAGE = 50


def results_of(view: View, search: SearchRequest) -> SearchResults:
    is_plain = (search.sort, search.match, search.group) == ("relevance", "auto", False)
    if search.q or search.cursor or search.offset or search.limit > _FRONT_PAGE or not is_plain:
        return _searched(view, search)
    # The front page takes a pass over every document, so it is kept until the next write.
    kept = view.remembered(_front, json.encode(search), view.viewer, view.signature, view.sources)
    return json.decode(kept, type=SearchResults)


def _front(view: View, search: bytes, *key: object) -> bytes:
    return json.encode(_searched(view, json.decode(search, type=SearchRequest)))


def _searched(view: View, search: SearchRequest) -> SearchResults:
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
    hits = HitMaker(
        view, compiler.highlighted, compiler.nicks, search.snippets, compiler.file_names
    )
    for row, hit in hits.of_rows([*page.scores]).items():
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
        if search.facets:
            results.facets, months = facets_of(view, query, merged)
        else:
            months = count_by(view, merged, "month")
        results.histogram = histogram_of(view, merged, months) if search.histogram else []
    return results
