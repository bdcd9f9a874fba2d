"""Adds an index's REST, SOAP, MCP and OAI-PMH routes to an app."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from indexer_service.cluster.directory import IndexDirectory
from indexer_service.cluster.member import contact_for
from indexer_service.cluster.removal import ClusterRemover
from indexer_service.local import LocalIndex
from indexer_service.web.api import (
    analysis,
    attachments,
    cluster,
    documents,
    indexador,
    mailmap,
    rules,
    search,
    status,
)
from indexer_service.web.coverage import AllIndexes, OtherIndexesMiddleware
from indexer_service.web.mcp import routes as mcp
from indexer_service.web.oai import routes as oai
from indexer_service.web.pages.layout import error_answer
from indexer_service.web.soap import routes as soap
from rendezvous_service.api import challenge_router, serve_contacts
from rendezvous_service.client import HostedRendezvous
from rendezvous_service.contact import DEFAULT_LEASE
from rendezvous_service.known_indexes import KnownIndexes
from rendezvous_service.leases import LeaseTable
from sheaf.errors import BadInput
from sheaf.server.app import ServerApp


def serve_index(app: ServerApp, index: LocalIndex, directory: IndexDirectory | None = None) -> None:
    app.add_parts(index, ClusterRemover(index, app.settings.url, directory))
    rest = (search, analysis, attachments, documents, indexador, rules, mailmap, status)
    for routes in (*rest, soap, mcp, oai):
        app.include_router(routes.router)
    app.add_shortcut("/v1/search", search.search)
    serve_overview(app, directory)


def cover_all_indexes(app: ServerApp) -> None:
    """Make searches and pages cover every index that the app's rendezvous lists."""
    if not (directory := app.optional_part(IndexDirectory)):
        raise BadInput("--all-indexes needs a rendezvous: name one with --rendezvous.")
    app.add_parts(AllIndexes(directory))
    app.add_middleware(OtherIndexesMiddleware, refusal=error_answer)


def serve_overview(app: ServerApp, directory: IndexDirectory | None) -> None:
    if directory:
        app.add_parts(directory)
    app.include_router(cluster.router)
    app.include_router(challenge_router)


@asynccontextmanager
async def serving_alone(app: ServerApp, index: LocalIndex) -> AsyncIterator[None]:
    """Serve an index together with a rendezvous, which lists that index as its first contact."""
    server = app.settings
    known_indexes = KnownIndexes(index.store.path.with_name("roll.json"))
    leases = LeaseTable(
        DEFAULT_LEASE, host=contact_for(index, server.url, "rest"), known_indexes=known_indexes
    )
    serve_contacts(app, leases)
    async with IndexDirectory(HostedRendezvous(server.token, server.url, leases)) as directory:
        serve_index(app, index, directory)
        yield
