"""The commands of a cluster: rendezvous, indexer, scheduler, migrate and replicas."""

import asyncio
import re
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from rendezvous_service.contact import CONTACTS_PATH, DEFAULT_LEASE
from sheaf.errors import BadInput
from sheaf_cli.app import AsJson, command
from sheaf_cli.options.cluster import (
    DEFAULT_GROUP,
    KafkaOptions,
    Multicast,
    RendezvousUrl,
    directory_for,
)
from sheaf_cli.options.common import CommonOptions
from sheaf_cli.options.connection import ConnectionOptions
from sheaf_cli.options.engine import EngineOptions
from sheaf_cli.options.task import Notify
from sheaf_cli.serving.listener import ListenOptions
from sheaf_cli.serving.scheduling import scheduled_tasks
from sheaf_cli.serving.site import SiteOptions
from sheaf_cli.serving.startup import opening
from sheaf_cli.signals import forgive_cancellation, until_signalled
from sheaf_cli.terminal import say, show, show_json

if TYPE_CHECKING:
    from indexer_service.cluster.directory import IndexDirectory
    from indexer_service.local import OpenLog


@command()
async def rendezvous(
    common: CommonOptions,
    listening: ListenOptions,
    lease: Annotated[
        float, Option(metavar="S", min=0.5, max=86400, help="How long a silent contact is listed.")
    ] = DEFAULT_LEASE,
    multicast: Multicast = DEFAULT_GROUP,
) -> None:
    """Keep the list of indexers, and answer those who look for it."""
    from rendezvous_service.api import challenge_router, serve_contacts
    from rendezvous_service.known_indexes import KnownIndexes
    from rendezvous_service.leases import LeaseTable
    from rendezvous_service.multicast import answering, group_for

    with listening.bound(common.folder) as listener:
        group = group_for(multicast, listening.host)
        known = KnownIndexes(common.folder.part("index") / "roll.json")
        serve_contacts(listener.app, LeaseTable(lease, known_indexes=known))
        listener.app.include_router(challenge_router)
        listener.app.get("/healthz", tags=["status"])(_health)
        async with AsyncExitStack() as stack:
            if group:
                await stack.enter_async_context(answering(group, listener.url + CONTACTS_PATH))
            await stack.enter_async_context(listener.serving())
            say(f"Listing contacts at {listener.url}{CONTACTS_PATH}")
            await until_signalled()


@command()
async def indexer(
    common: CommonOptions,
    listening: ListenOptions,
    site: SiteOptions,
    kafka: KafkaOptions,
    engine: EngineOptions,
    rendezvous: RendezvousUrl = None,
    multicast: Multicast = DEFAULT_GROUP,
    contact_type: Annotated[
        Literal["rest", "soap"], Option(help="The interface that its contact names.")
    ] = "rest",
    all_indexes: Annotated[
        bool, Option("--all-indexes", help="Let searches and pages cover every listed index.")
    ] = False,
) -> None:
    """Serve one index: with --kafka a replica, and without it an index of its own."""
    from indexer_service.cluster.member import take_part
    from indexer_service.local import open_for_writing
    from indexer_service.web.app import cover_all_indexes, serve_index

    await engine.apply(common.folder)
    with listening.bound(common.folder) as listener:
        async with AsyncExitStack() as stack:
            if directory := directory_for(common.folder, rendezvous, multicast, listening.host):
                await stack.enter_async_context(directory)
            opened = open_for_writing(common.folder, _log_opener(kafka, directory))
            index = await stack.enter_async_context(opening(listener, opened))
            serve_index(listener.app, index, directory)
            if all_indexes:
                cover_all_indexes(listener.app)
            site.open(listener, has_tasks=False)
            await stack.enter_async_context(listener.serving("index"))
            site.welcome(listener)
            with suppress(asyncio.CancelledError):
                await take_part(index, directory, listener.url, contact_type)
            forgive_cancellation()


@command()
async def scheduler(
    connection: ConnectionOptions,
    listening: ListenOptions,
    site: SiteOptions,
    notify: Notify = None,
    failover: Annotated[
        str | None,
        Option(metavar="NAME", help="Share the tasks with the schedulers that have this name."),
    ] = None,
) -> None:
    """Run tasks, kicks and harvests, and write to an indexer or a cluster."""
    from indexer_service.cluster.client import ClusterIndex
    from indexer_service.web.app import serve_overview

    if failover is not None and not re.fullmatch(r"[\w.-]{1,100}", failover):
        raise BadInput("A --failover name has only letters, digits, dots, dashes and underscores.")
    if not (connection.multicast or connection.folder.server("index")):
        connection.multicast = DEFAULT_GROUP
    with listening.bound(connection.folder) as listener:
        listener.app.get("/healthz", tags=["status"])(_health)
        tasks = partial(scheduled_tasks, connection, listener=listener, notify=notify)
        async with AsyncExitStack() as stack:
            opened = connection.index(writing=True, host=listening.host)
            index = await stack.enter_async_context(opened)
            if failover:
                from schedules.failover.group import SchedulerGroup

                group = SchedulerGroup(failover, connection.folder, index, listener.app)
                await group.join()
            else:
                connection.folder.check_own_tasks()
                await stack.enter_async_context(tasks(index))
            serve_overview(
                listener.app, index.directory if isinstance(index, ClusterIndex) else None
            )
            site.open(listener, has_tasks=True)
            await stack.enter_async_context(listener.serving("harvest"))
            site.welcome(listener)
            with suppress(asyncio.CancelledError):
                await (group.take_part(tasks, listener.local_url) if failover else asyncio.Future())
            forgive_cancellation()


@command()
async def migrate(common: CommonOptions, kafka: KafkaOptions, as_json: AsJson = False) -> None:
    """Move the data folder's index into a Kafka topic, and make the folder its first replica."""
    from indexer_service.cluster.kafka import migration

    status = await migration.migrate(common.folder, kafka.settings())
    if as_json:
        return show_json(status)
    return say(
        f"Moved {status.documents} documents into {kafka.topic}. "
        "Start `sheaf indexer` here, and on empty folders, with the same Kafka options."
    )


@command()
async def replicas(
    common: CommonOptions,
    rendezvous: RendezvousUrl = None,
    multicast: Multicast = DEFAULT_GROUP,
    retire: Annotated[
        str | None, Option(metavar="URL", help="Go on without this absent indexer's documents.")
    ] = None,
    as_json: AsJson = False,
) -> int:
    """Show each indexer that the rendezvous lists. Fails if one has an error or digests differ."""
    from indexer_service.cluster.overview import listed_replicas

    if not (directory := directory_for(common.folder, rendezvous, multicast, "127.0.0.1")):
        raise BadInput("With --multicast off, name the rendezvous with --rendezvous.")
    async with directory:
        if retire:
            await directory.rendezvous.retire(retire)
        views = await listed_replicas(directory)
    if as_json:
        show_json(views)
    for view in [] if as_json else views:
        state = f"position {view.position}, lag {view.lag}, {view.documents} documents, "
        show(f"{view.url}  {view.index}  {view.error or state + 'digest ' + view.digest[:12]}")
    if not views:
        say("No indexer is registered with the rendezvous.")
    return int(not views or any(view.error for view in views))


def _log_opener(options: KafkaOptions, directory: "IndexDirectory | None") -> "OpenLog":
    from indexer_service.local import open_embedded_log

    if options.kafka is None:
        return open_embedded_log
    from indexer_service.cluster.kafka.log import open_kafka_log

    return partial(open_kafka_log, options.settings(), directory)


async def _health() -> dict[str, str]:
    return {"status": "ok"}
