"""Collects the position, lag and digest of every replica of every index."""

import asyncio
from contextlib import suppress

from msgspec import Struct

from indexer_service.cluster.directory import IndexDirectory
from indexer_service.index import IndexStatus
from indexer_service.local import LocalIndex
from indexer_service.remote import RemoteIndex
from rendezvous_service.contact import Lease
from sheaf.errors import SheafError
from sheaf.server.app import ServerApp


class ReplicaView(Struct, kw_only=True):
    """One replica's row in `sheaf replicas`, /v1/replicas and the admin page."""

    url: str
    index: str
    lease: float | None = None
    """Seconds left; None for an indexer that no rendezvous lists."""
    position: int | None = None
    lag: int | None = None
    """Log positions behind the foremost replica of its index."""
    documents: int | None = None
    digest: str = ""
    diverged: bool = False
    error: str = ""

    def show(self, status: IndexStatus) -> None:
        self.position, self.documents = status.position, status.documents
        self.digest = status.digest


async def replicas(app: ServerApp) -> list[ReplicaView]:
    """The replicas that the app's rendezvous lists, and the app's own index."""
    directory, index = app.optional_part(IndexDirectory), app.optional_part(LocalIndex)
    views, problem = [], ""
    if directory and directory.rendezvous.is_expected:
        try:
            views = await listed_replicas(directory)
        except SheafError as error:
            problem = str(error)
    if index and all(view.url != app.settings.url for view in views):
        own = ReplicaView(url=app.settings.url, index=index.name, error=problem)
        with suppress(SheafError):
            own.show(await index.status())
        views.append(own)
    elif problem:
        views.append(ReplicaView(url="", index="", error=problem))
    return _with_lags(views)


async def listed_replicas(directory: IndexDirectory) -> list[ReplicaView]:
    leases = await directory.rendezvous.leases()
    return _with_lags(await asyncio.gather(*(_view(directory, lease) for lease in leases)))


async def _view(directory: IndexDirectory, lease: Lease) -> ReplicaView:
    contact = lease.contact
    view = ReplicaView(url=contact.server, index=contact.index, lease=round(lease.seconds_left, 1))
    try:
        view.show(await directory.ask([contact], lambda client: RemoteIndex(client).status()))
    except SheafError as error:
        view.error = str(error)
    return view


def _with_lags(views: list[ReplicaView]) -> list[ReplicaView]:
    for view in views:
        if view.position is not None:
            foremost = max(one.position or 0 for one in views if one.index == view.index)
            view.lag = foremost - view.position
            level = [
                one for one in views if (one.index, one.position) == (view.index, view.position)
            ]
            view.diverged = len({one.digest for one in level}) > 1
            if view.diverged:
                view.error = "Its digest differs from that of a replica at the same position."
    return sorted(views, key=lambda view: (view.index, view.url))
