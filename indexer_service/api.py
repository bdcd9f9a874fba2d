"""Puts an index's interfaces on an app."""

from fastapi import FastAPI

from indexer_service.local import LocalIndex
from indexer_service.routes import cluster, documents, indexador, search, status
from rendezvous_service.api import challenge_router


def serve_index(app: FastAPI, index: LocalIndex) -> None:
    app.state.index = index
    for routes in (search, documents, indexador, status, cluster):
        app.include_router(routes.router)
    app.include_router(challenge_router)
