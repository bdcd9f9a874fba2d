"""The parts as servers of their own."""

from sheaf_cli.app import command
from sheaf_cli.home import Home
from sheaf_cli.lifetime import until_signalled
from sheaf_cli.listener import Listening
from sheaf_cli.place import Place
from sheaf_cli.scheduling import scheduled_tasks
from sheaf_cli.site import Site
from sheaf_cli.task_options import Notify


@command()
async def indexer(home: Home, listening: Listening, site: Site) -> None:
    """Serve one index."""
    from indexer_service.api import serve_index
    from indexer_service.local import open_for_writing

    with listening.bound(home.folder) as listener:
        async with open_for_writing(home.folder) as index:
            serve_index(listener.app, index)
            site.open(listener)
            async with listener.serving("index"):
                site.welcome(listener)
                await until_signalled()


@command()
async def scheduler(place: Place, listening: Listening, site: Site, notify: Notify = None) -> None:
    """Run tasks, kicks and harvests, and write to an indexer."""
    with listening.bound(place.folder) as listener:
        listener.app.get("/healthz", tags=["status"])(_health)
        async with (
            place.index(writing=True) as index,
            scheduled_tasks(place, index, listener, notify),
        ):
            site.open(listener)
            async with listener.serving("harvest"):
                site.welcome(listener)
                await until_signalled()


async def _health() -> dict[str, str]:
    return {"status": "ok"}
