"""Runs a page's slow work in the background, so that the owner sees progress within seconds."""

import asyncio
import contextvars
import secrets
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, TypeVar

from fastapi import Request, Response

from indexer_service.web.pages.forms import Form, read_owners_form
from indexer_service.web.pages.layout import redirect, render
from schedules.pages.guard import admin_router
from sheaf.errors import NotFound, SheafError
from sheaf.server.app import app_of

WAIT = 1.5
"""Seconds that a request waits for its job, before it shows progress instead."""
LIFETIME = 1800
_MOST = 50
T = TypeVar("T")
Outcome = Callable[[Request], Response]
Work = Callable[[], Coroutine[Any, Any, Outcome]]
Refusal = Callable[[Request, SheafError], Response]

router = admin_router()


@dataclass(eq=False)
class PageJob:
    title: str
    tab: str
    refusal: Refusal | None = None
    """Draws the form again with an error. Without it, the error gets a page of its own."""
    can_stop: bool = False
    status: Callable[[], str] = str
    value: object = None
    """What the outcome's own form acts on, such as a plan."""
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    began: float = field(default_factory=time.monotonic)
    key: object = None
    work: asyncio.Task[Outcome] = field(init=False)

    def answer(self, request: Request) -> Response:
        try:
            if self.work.cancelled():
                raise _Stopped("You stopped it, and nothing was changed.")
            return self.work.result()(request)
        except SheafError as error:
            if not self.refusal:
                raise
            return self.refusal(request, error)


class _Stopped(SheafError):
    status = 200


class PageJobs:
    def __init__(self) -> None:
        self._jobs: dict[str, PageJob] = {}

    def start(self, job: PageJob, work: Work) -> PageJob:
        """Start the job, or give the one under way that has its key, as after a double click."""
        for other in self._jobs.values():
            if other.key == job.key and not other.work.done():
                return other
        for old in [one for one in self._jobs.values() if one.work.done()][:-_MOST]:
            self._drop(old.id)
        # A context of its own, or the work would end when this request's client has left.
        job.work = asyncio.create_task(work(), context=contextvars.Context())
        job.work.add_done_callback(lambda _: self._expire(job))
        self._jobs[job.id] = job
        return job

    def job(self, id: str) -> PageJob:
        if id not in self._jobs:
            raise NotFound("That step is out of date, and nothing more was done: begin it again.")
        return self._jobs[id]

    def value(self, id: str, kind: type[T]) -> T:
        value = self.job(id).value
        if not isinstance(value, kind):
            raise NotFound("That step has not ended yet.")
        return value

    def drop_ended(self) -> None:
        """Forget all outcomes, since they may show what has just been erased."""
        for job in [one for one in self._jobs.values() if one.work.done()]:
            self._drop(job.id)

    async def close(self) -> None:
        works = [job.work for job in self._jobs.values()]
        for work in works:
            work.cancel()
        await asyncio.gather(*works, return_exceptions=True)

    def _expire(self, job: PageJob) -> None:
        if not job.work.cancelled():
            job.work.exception()  # Or asyncio would log an error that nobody came back to see.
        asyncio.get_running_loop().call_later(LIFETIME, self._drop, job.id)

    def _drop(self, id: str) -> None:
        self._jobs.pop(id, None)


def jobs_of(request: Request) -> PageJobs:
    return app_of(request).part(PageJobs)


async def in_background(
    request: Request, job: PageJob, work: Work, form: Form | None = None
) -> Response:
    """Answer with the work's outcome if it comes soon, and else with the job's own page."""
    job.key = (request.method, str(request.url), form)
    job = jobs_of(request).start(job, work)
    await asyncio.wait([job.work], timeout=WAIT)
    # An outcome with a next step gets an address, so that Back and Reload can return to it.
    if job.work.done() and job.value is None:
        return job.answer(request)
    return redirect(request, f"/admin/jobs/{job.id}")


@router.get("/jobs/{id}")
async def job_page(request: Request, id: str) -> Response:
    job = jobs_of(request).job(id)
    if job.work.done():
        return job.answer(request)
    return render(request, "admin/job.html", job=job, seconds=int(time.monotonic() - job.began))


@router.post("/jobs/{id}/stop")
async def stop(request: Request, id: str) -> Response:
    await read_owners_form(request)
    if (job := jobs_of(request).job(id)).can_stop:
        job.work.cancel()
        await asyncio.wait([job.work])
    return redirect(request, f"/admin/jobs/{job.id}")
