"""Makes a static site or a map of redirects from what is public, for a command here or afar."""

import asyncio
import multiprocessing
from collections import deque
from collections.abc import AsyncGenerator, Generator, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import closing, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from msgspec import Struct, msgpack

from indexer_service.analysis import keys
from indexer_service.engines.base import SnapshotOutdated
from indexer_service.engines.config import FollowingEngine
from indexer_service.engines.query_tree import EVERYTHING, Node, RangeQuery, TagQuery, all_of
from indexer_service.local import LocalIndex
from indexer_service.search.facets import sources_of
from indexer_service.search.listings import in_source, month_counts
from indexer_service.search.paging import every_row
from indexer_service.search.redirects import apache_map, nginx_map, redirects_for
from indexer_service.search.searcher import exported
from indexer_service.search.view import View
from indexer_service.search.visibility import ANONYMOUS
from indexer_service.storage.originals import OriginalStore
from indexer_service.storage.store import DocumentStore
from indexer_service.web.access import index_of
from indexer_service.web.pages.layout import Branding
from indexer_service.web.pages.site_files import SiteFile
from indexer_service.web.pages.static_site import StaticSite
from sheaf.concurrency import CORES, iterate_in_thread
from sheaf.errors import Unavailable
from sheaf.folder import DataFolder
from sheaf.process_pool import bind_to_parent
from sheaf.server import app as web
from sheaf.server.openapi import file_answer

WORTH_PROCESSES = 2000
"""Documents. Fewer are rendered before other processes would have started."""
_BATCH = 300
_ATTEMPTS = 3

Part = tuple[Any, ...]
"""The name of a method of `StaticSite`, and its arguments."""

router = APIRouter(tags=["documents"], dependencies=web.OWNER)


class SiteOrder(Struct, forbid_unknown_fields=True):
    branding: Branding
    q: str = ""
    threads: bool = False
    url: str = ""


class _SiteJob(Struct):
    """What a worker process needs to see the index as the export does."""

    home: Path
    position: int
    query: Node
    order: SiteOrder


@router.post("/v1/site", responses=file_answer("application/octet-stream"))
async def site(request: Request) -> Response:
    """The files of a static site, for `sheaf export`: each a length and a MessagePack array."""
    files = site_files(index_of(request), await web.read_json(request, SiteOrder))
    packed = (msgpack.encode(file) async for file in files)
    frames = (len(one).to_bytes(4) + one async for one in packed)
    return await web.streamed(frames, "application/octet-stream")


@router.get("/v1/redirects", responses=file_answer("text/plain"))
async def redirects(
    request: Request,
    site_url: str,
    q: str = "",
    threads: bool = False,
    web_server: Literal["nginx", "apache"] = "nginx",
) -> Response:
    """A map from the old paths of the public matches to their new pages."""
    content = await redirect_map(index_of(request), q, threads, site_url, web_server)
    return Response(content, media_type="text/plain")


async def redirect_map(
    index: LocalIndex, query: str, threads: bool, site_url: str, web_server: str
) -> bytes:
    def written(view: View) -> bytes:
        found = redirects_for(view, exported(view, query, threads=threads), site_url)
        return "".join((nginx_map if web_server == "nginx" else apache_map)(found)).encode()

    return await index.searcher.ask(ANONYMOUS, written, unlimited=True)


async def site_files(index: LocalIndex, order: SiteOrder) -> AsyncGenerator[SiteFile]:
    """The site's files and then `end`. It starts again if one of its documents changes."""

    def begin(view: View) -> tuple[View, Node]:
        # What is written from now on gets a later row, and stays out.
        newest = max(view.find(EVERYTHING, 1, by="row").rows, default=0)
        matches = exported(view, order.q, threads=order.threads) if order.q else EVERYTHING
        return view, all_of(matches, RangeQuery("row", 0, newest))

    for _ in range(_ATTEMPTS):
        view, query = await index.searcher.ask(ANONYMOUS, begin, unlimited=True)
        count = await asyncio.to_thread(view.count, query)
        with suppress(SnapshotOutdated), closing(_files(index, view, query, order)) as files:
            async for file in iterate_in_thread(files, 0.05):
                yield file
            recount = partial(View.count, query=query)
            if await index.searcher.ask(ANONYMOUS, recount, unlimited=True) == count:
                yield SiteFile("end")
                return
        yield SiteFile("restart")


def _files(index: LocalIndex, view: View, query: Node, order: SiteOrder) -> Generator[SiteFile]:
    if order.q:
        view.narrow(query)
    site = StaticSite(view, index.replica.originals, order.branding, order.url)
    yield from site.front()
    if CORES > 1 and view.count(EVERYTHING) > WORTH_PROCESSES:
        home, position = index.replica.store.path.parent, view.checkpoint.position
        yield from _in_processes(_parts(view), _SiteJob(home, position, query, order))
    else:
        for method, *arguments in _parts(view):
            yield from getattr(site, method)(*arguments)
    # They can be large, so they are not passed between processes in batches.
    for rows in every_row(view, TagQuery((keys.WITH_FILES,))):
        for row in rows:
            yield from site.attachments(row)


def _parts(view: View) -> Iterator[Part]:
    for source in dict.fromkeys(["", *(one.name for one in sources_of(view))]):
        for month, count in month_counts(view, in_source(source)).items():
            yield "month", source, month, count
    for rows in every_row(view, EVERYTHING):
        for start in range(0, len(rows), _BATCH):
            yield "documents", rows[start : start + _BATCH].tolist()


def _in_processes(parts: Iterator[Part], job: _SiteJob) -> Iterator[SiteFile]:
    """The files of the parts, in order. Only a few parts are made ahead."""
    workers, begun = min(CORES, 4), deque[Future[list[SiteFile]]]()
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _prepare, (job,))
    try:
        for part in parts:
            begun.append(pool.submit(_files_of, *part))
            if len(begun) > workers + 1:
                yield from begun.popleft().result()
        while begun:
            yield from begun.popleft().result()
    except BrokenExecutor:
        raise Unavailable("A rendering process died: the machine may be out of memory.") from None
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


_jobs: list[_SiteJob] = []
"""In a worker process: its one job."""


def _prepare(job: _SiteJob) -> None:
    bind_to_parent()
    _jobs.append(job)


@cache
def _workers_site() -> StaticSite:
    [job] = _jobs
    store, engine = DocumentStore(job.home / "store.db"), FollowingEngine(job.home)
    view = View(store, engine.snapshot(), ANONYMOUS)
    if job.order.q or view.checkpoint.position != job.position:
        view.narrow(job.query)
    originals = OriginalStore(DataFolder(job.home.parent))
    return StaticSite(view, originals, job.order.branding, job.order.url)


def _files_of(method: str, *arguments: Any) -> list[SiteFile]:
    return [*getattr(_workers_site(), method)(*arguments)]
