"""The sources, and each one's months."""

from fastapi import Request, Response

from indexer_service.search.model import FacetBucket, SearchRequest
from indexer_service.web.access import index_of, viewer_of
from indexer_service.web.pages.layout import page_router, render
from indexer_service.web.pages.search_parameters import SearchParameters
from sheaf.errors import NotFound

LATEST = 30

router = page_router()


async def front_page(request: Request) -> Response:
    searcher, viewer = index_of(request).searcher, viewer_of(request)
    sources = await searcher.sources(viewer)
    latest = await searcher.search(
        SearchRequest(limit=LATEST, histogram=True, snippets=False), viewer
    )
    logos = [source.logo for source in sources]
    return render(
        request,
        "front.html",
        logos=logos,
        sources=sources,
        latest=latest,
        parameters=SearchParameters(),
    )


@router.get("/sources/{name:path}")
async def source_page(request: Request, name: str) -> Response:
    searcher, viewer = index_of(request).searcher, viewer_of(request)
    source = next((one for one in await searcher.sources(viewer) if one.name == name), None)
    if not source:
        raise NotFound("There is no such source here. If it is private, log in first.")
    months = await searcher.months(source.filter, viewer)
    years: dict[str, list[FacetBucket | None]] = {}
    for month in months:
        row = years.setdefault(month.value[:4], [None] * 12)
        if number := month.value[5:]:
            row[int(number) - 1] = month
    return render(
        request,
        "source.html",
        logos=[source.logo],
        source=source,
        years=sorted(years.items(), reverse=True),
        periods=months,
        busiest=max((month.count for month in months), default=0),
        parameters=SearchParameters(q=source.filter, sort="oldest"),
    )
