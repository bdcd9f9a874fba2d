"""The front page, results, their feed, and ways to search from elsewhere."""

from contextlib import suppress

from fastapi import Request, Response

from indexer_service.search.compiler import checked_query
from indexer_service.search.model import SearchRequest
from indexer_service.web.coverage import RequestCoverage
from indexer_service.web.pages.browsing import front_page
from indexer_service.web.pages.layout import page_router, redirect, render
from indexer_service.web.pages.search_parameters import SearchParameters
from sheaf import wire
from sheaf.errors import BadInput
from sheaf.fields import fields_with

FEED_ENTRIES = 50

router = page_router()


@router.get("/")
async def search(request: Request) -> Response:
    given = dict(request.query_params)
    if "q" not in given:
        return await front_page(request)
    parameters = wire.convert(given, SearchParameters)
    if within := given.get("within"):
        return redirect(request, parameters.link(q=f"{within} {parameters.q}".strip()))
    coverage = RequestCoverage(request)
    try:
        results = await coverage.search(parameters.search())
    except BadInput as error:
        # The query stays in the box, to be mended.
        return render(
            request, "results.html", error.status, parameters=parameters, problem=str(error)
        )
    offers = []
    for words, other in parameters.alternatives().items() if not results.total else ():
        counting = SearchRequest(q=other.q, match=other.match, limit=0)
        with suppress(BadInput):  # A looser search may cost more than is allowed.
            if total := (await coverage.search(counting)).total:
                offers.append((total, words, other.link()))
    return render(
        request, "results.html", parameters=parameters, problem="", results=results, offers=offers
    )


@router.get("/feed.atom")
async def feed(request: Request) -> Response:
    parameters = wire.convert(dict(request.query_params), SearchParameters)
    newest = SearchRequest(
        q=checked_query(parameters.q), match=parameters.match, sort="newest", limit=FEED_ENTRIES
    )
    hits = (await RequestCoverage(request).search(newest)).hits
    return render(
        request, "feed.xml", media_type="application/atom+xml", parameters=parameters, hits=hits
    )


@router.get("/opensearch.xml")
async def description(request: Request) -> Response:
    return render(request, "opensearch.xml", media_type="application/opensearchdescription+xml")


@router.get("/help")
async def search_help(request: Request) -> Response:
    return render(request, "help.html", fields=fields_with("help"))
