"""The route that lists a cluster's replicas."""

from fastapi import APIRouter, Request, Response

from indexer_service.cluster import overview
from sheaf.server import app as web
from sheaf.server.openapi import json_answer

router = APIRouter(tags=["cluster"], dependencies=web.OWNER)


@router.get("/v1/replicas", responses=json_answer(list[overview.ReplicaView]))
async def replicas(request: Request) -> Response:
    """Each replica's lease, position, lag, number of documents and digest."""
    return web.answer(await overview.replicas(web.app_of(request)))
