"""Puts an index's interfaces on an app."""

from fastapi import FastAPI

from indexer_service.local import LocalIndex
from indexer_service.routes import documents, indexador, search, status


def serve_index(app: FastAPI, index: LocalIndex) -> None:
    app.state.index = index
    for routes in (search, documents, indexador, status):
        app.include_router(routes.router)
