"""The sources, and each one's months."""

from typing import Annotated, Any

from fastapi import Query, Request, Response

from indexer_service.search.listings import in_source, month_counts, month_listing, month_pages
from indexer_service.search.model import SearchRequest
from indexer_service.search.parser import filter_for
from indexer_service.search.view import View
from indexer_service.web.access import index_of, viewer_of
from indexer_service.web.coverage import RequestCoverage
from indexer_service.web.pages.layout import page_router, redirect, render
from indexer_service.web.pages.search_parameters import SearchParameters
from sheaf.errors import NotFound

LATEST = 30

router = page_router()


async def front_page(request: Request) -> Response:
    coverage = RequestCoverage(request)
    sources = await coverage.sources()
    latest = await coverage.search(SearchRequest(limit=LATEST, histogram=True, snippets=False))
    logos = [source.logo for source in sources]
    return render(
        request,
        "front.html",
        logos=logos,
        sources=sources,
        latest=latest,
        parameters=SearchParameters(),
    )


@router.get("/sources")
async def sources_page(request: Request) -> Response:
    searcher, viewer = index_of(request).searcher, viewer_of(request)
    coverage = RequestCoverage(request)
    sources = await coverage.sources()
    months = await searcher.ask(viewer, lambda view: month_counts(view, in_source("")))
    logos = [source.logo for source in sources]
    return render(
        request,
        "sources.html",
        logos=logos,
        sources=sources,
        months=months,
        notices=coverage.notices,
    )


@router.get("/sources/{path:path}")
async def source_page(
    request: Request, path: str, page: Annotated[int, Query(ge=1)] = 1
) -> Response:
    """A source, or one of its months. A source's name may hold slashes, or be empty."""
    if not path:
        return redirect(request, "/sources")
    searcher, viewer = index_of(request).searcher, viewer_of(request)
    source = next((one for one in await searcher.sources(viewer) if one.name == path), None)
    if not source:
        name, _, month = path.rpartition("/")
        values = await searcher.ask(viewer, lambda view: month_values(view, name, month, page))
        return await searcher.run(viewer, lambda: render(request, "month.html", **values))
    return render(
        request,
        "source.html",
        logos=[source.logo],
        source=source,
        months=await searcher.ask(viewer, lambda view: month_counts(view, in_source(path))),
        parameters=SearchParameters(q=source.filter, sort="oldest"),
    )


def month_values(view: View, source: str, month: str, page: int) -> dict[str, Any]:
    counts = month_counts(view, in_source(source))
    if page not in (pages := month_pages(counts.get(month, 0))):
        raise NotFound("There is no such source or month here. If it is private, log in first.")
    months = ["", *counts, ""]
    return {
        "source": source,
        "within": filter_for("source", source),
        "month": month,
        "total": counts[month],
        "page": page,
        "pages": pages,
        "groups": month_listing(view, source, month, page),
        "earlier": months[months.index(month) - 1],
        "later": months[months.index(month) + 1],
    }
