"""Counts of a query's matches, and a chat's place in its log. For anyone; a token shows more."""

from fastapi import APIRouter, Request, Response

from indexer_service.search.listings import LogExtract
from indexer_service.search.model import CountRequest, MatchCounts
from indexer_service.web.access import index_of, viewer_of
from indexer_service.web.api.search import query_parameters, uncached_answer
from indexer_service.web.coverage import RequestCoverage
from sheaf import wire
from sheaf.server.openapi import json_answer

router = APIRouter(tags=["search"])


@router.get(
    "/v1/count", openapi_extra=query_parameters(CountRequest), responses=json_answer(MatchCounts)
)
async def count(request: Request) -> Response:
    """How many documents match `q`, for each value of a facet or each period."""
    asked = wire.convert(dict(request.query_params), CountRequest)
    return uncached_answer(await RequestCoverage(request).count(asked))


@router.get("/v1/conversations/{id:path}", responses=json_answer(LogExtract))
async def conversation(request: Request, id: str) -> Response:
    """A chat conversation, with the one before it and the one after it in its channel."""
    return uncached_answer(await index_of(request).searcher.conversation(id, viewer_of(request)))
