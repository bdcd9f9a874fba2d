"""Tasks, runs and kicks over HTTP."""

from typing import Annotated, TypeVar

from fastapi import APIRouter, Query, Request, Response
from msgspec import Struct

from harvester.sync.results import Kick, RunOptions, RunResult
from harvester.task import Task
from harvester.task_store import KickToken
from schedules.local import LocalAdmin
from schedules.model import AuditResult, EditNote, Fields, KickReceipt, SiteKick
from schedules.routing import covers, task_for
from sheaf import wire
from sheaf.errors import NotAuthorised
from sheaf.server import app as web
from sheaf.server.openapi import body_of, json_answer
from sheaf.tokens import fingerprint

MAX_KICK = 64 * 1024
T = TypeVar("T")
_Limit = Annotated[int, Query(ge=1, le=10_000)]

tasks = APIRouter(prefix="/v1", tags=["tasks"], dependencies=web.OWNER)
kicks = APIRouter(prefix="/v1", tags=["kicks"])


class _TaskRequest(Struct):
    source: str
    fields: Fields = {}
    order: RunOptions = RunOptions()


class TaskAnswer(Task, kw_only=True):
    """A task's fields with its credentials hidden, and how its runs stand."""

    status: str
    is_public: bool
    hidden: bool
    running: RunResult | None
    last_run: RunResult | None
    last_complete: str | None
    next_run: str | None
    trouble: str
    kept: int
    """The documents that the source has lost or replaced, and that the owner keeps."""
    notes: list[EditNote]
    """After a change: which parts of it have no effect, and why."""


def serve_tasks(app: web.ServerApp) -> None:
    """Add the routes, which need a `LocalAdmin` among the app's parts."""
    app.include_router(tasks)
    app.include_router(kicks)


def admin_of(request: Request) -> LocalAdmin:
    return web.app_of(request).part(LocalAdmin)


@tasks.get("/tasks", responses=json_answer(list[TaskAnswer]))
async def list_tasks(request: Request) -> Response:
    """Every task, with its status and last run."""
    return web.answer(await admin_of(request).tasks())


@tasks.post(
    "/tasks", status_code=201, openapi_extra=body_of(Task), responses=json_answer(TaskAnswer, 201)
)
async def add_task(request: Request) -> Response:
    """Add a task. Only `address` is required."""
    return web.answer(await admin_of(request).add(await web.read_json(request, Fields)), 201)


@tasks.put("/tasks", openapi_extra=body_of(_TaskRequest), responses=json_answer(TaskAnswer))
async def ensure_task(request: Request) -> Response:
    """`{source, fields}`: change the task with that name or address, or else add it."""
    wanted = await web.read_json(request, _TaskRequest)
    return web.answer(await admin_of(request).ensure(wanted.source, wanted.fields))


@tasks.get("/tasks/{name}", responses=json_answer(TaskAnswer))
async def show_task(request: Request, name: str) -> Response:
    return web.answer(await admin_of(request).task(name))


@tasks.patch("/tasks/{name}", openapi_extra=body_of(Fields), responses=json_answer(TaskAnswer))
async def change_task(request: Request, name: str) -> Response:
    """Change the given fields. `state` pauses, freezes and resumes."""
    return web.answer(await admin_of(request).change(name, await web.read_json(request, Fields)))


@tasks.get("/tasks/{name}/documents", responses=json_answer(int))
async def count_documents(request: Request, name: str) -> Response:
    """The number of the task's documents."""
    return web.answer(await admin_of(request).documents(name))


@tasks.delete("/tasks/{name}", status_code=204)
async def remove_task(request: Request, name: str) -> None:
    """Remove a task and its documents."""
    await admin_of(request).remove(name)


@tasks.post(
    "/tasks/{name}/runs",
    status_code=202,
    openapi_extra=body_of(RunOptions, required=False),
    responses=json_answer(RunResult, 202),
)
async def start_run(request: Request, name: str) -> Response:
    """Start a run. The body may ask for a full or dry run, or decide on a hold."""
    options = await _optional(request, RunOptions)
    return web.answer(await admin_of(request).start(name, options), 202)


@tasks.get("/tasks/{name}/runs", responses=json_answer(list[RunResult]))
async def task_history(request: Request, name: str, limit: _Limit = 50) -> Response:
    return web.answer(await admin_of(request).history(name, limit))


@tasks.post("/tasks/{name}/cancel", responses=json_answer(int))
async def cancel_runs(request: Request, name: str) -> Response:
    """Stop the task's runs. Answers with their number."""
    return web.answer(await admin_of(request).cancel(name))


@tasks.post("/tasks/{name}/audit", responses=json_answer(AuditResult))
async def audit_task(request: Request, name: str, repair: bool = False) -> Response:
    """Compare the manifest with the index."""
    return web.answer(await admin_of(request).audit(name, repair))


@tasks.get("/runs", responses=json_answer(list[RunResult]))
async def history(request: Request, limit: _Limit = 50) -> Response:
    """The latest runs of all tasks."""
    return web.answer(await admin_of(request).history(None, limit))


@tasks.post(
    "/runs",
    status_code=202,
    openapi_extra=body_of(_TaskRequest),
    responses=json_answer(RunResult, 202),
)
async def rehearse(request: Request) -> Response:
    """`{source, fields, order}`: start a dry run, which makes or changes no task."""
    wanted = await web.read_json(request, _TaskRequest)
    result = await admin_of(request).dry_run(wanted.source, wanted.fields, wanted.order)
    return web.answer(result, 202)


@tasks.get("/runs/{id}", responses=json_answer(RunResult))
async def show_run(
    request: Request, id: str, wait: Annotated[float, Query(ge=0, le=30)] = 0
) -> Response:
    """A run's result, or its progress if it has not ended within `wait` seconds."""
    return web.answer(await admin_of(request).result(id, wait))


@tasks.get("/kick-tokens", responses=json_answer(list[KickToken]))
async def list_kick_tokens(request: Request) -> Response:
    return web.answer(await admin_of(request).kick_tokens())


@tasks.post(
    "/kick-tokens",
    status_code=201,
    openapi_extra=body_of(KickToken),
    responses=json_answer(str, 201),
)
async def issue_kick_token(request: Request) -> Response:
    """`{name, task}` or `{name, site}`. The answer is the token, which is not stored."""
    token = await web.read_json(request, KickToken)
    return web.answer(await admin_of(request).issue_kick_token(token), 201)


@tasks.delete("/kick-tokens/{name}", status_code=204)
async def revoke_kick_token(request: Request, name: str) -> None:
    await admin_of(request).revoke_kick_token(name)


@kicks.post(
    "/tasks/{name}/kick",
    status_code=202,
    openapi_extra=body_of(Kick, required=False),
    responses=json_answer(KickReceipt, 202),
)
async def kick_task(request: Request, name: str) -> Response:
    """Look for new posts now. The optional body is `{url, message_id}`."""
    return await _kick(request, name)


@kicks.post(
    "/kick",
    status_code=202,
    openapi_extra=body_of(SiteKick),
    responses=json_answer(KickReceipt, 202),
)
async def kick_site(request: Request) -> Response:
    """Kick the task that `archive`, `url` or `list_id` belongs to."""
    return await _kick(request, None)


async def _kick(request: Request, name: str | None) -> Response:
    admin, token = admin_of(request), None
    refusal = NotAuthorised("This needs the server's token, or a kick token for the task.")
    if not web.is_owner(request) and not (
        token := admin.task_store.kick_token(fingerprint(web.bearer(request)))
    ):
        raise refusal
    kick = await _optional(request, SiteKick)
    if token and name is None:
        covered = [task for task in admin.task_store.tasks() if covers(token, task)]
        name = task_for(kick, covered).name
    if token and not (
        name and name in admin.task_store and covers(token, admin.task_store.task(name))
    ):
        raise refusal
    return web.answer(await admin.kick(name, kick), 202)


async def _optional(request: Request, kind: type[T]) -> T:
    return wire.decode((await web.read_body(request, MAX_KICK)).strip() or b"{}", kind)
