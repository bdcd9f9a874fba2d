"""Puts an index's interfaces on an app."""

from fastapi import FastAPI

from indexer_service.cluster.directory import Directory
from indexer_service.cluster.removal import Remover
from indexer_service.local import LocalIndex
from indexer_service.routes import cluster, documents, indexador, search, status
from indexer_service.soap import routes as soap
from rendezvous_service.api import challenge_router


def serve_index(app: FastAPI, index: LocalIndex, directory: Directory | None = None) -> None:
    app.state.index = index
    app.state.remover = Remover(index, app.state.server.url, directory)
    for routes in (search, documents, indexador, soap, status):
        app.include_router(routes.router)
    serve_overview(app, directory)


def serve_overview(app: FastAPI, directory: Directory | None) -> None:
    app.state.directory = directory
    app.include_router(cluster.router)
    app.include_router(challenge_router)
