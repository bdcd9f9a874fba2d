"""Adds the admin pages to an app. Those for tasks and runs need a server that has tasks."""

from fastapi import Request, Response

from indexer_service.cluster.overview import replicas
from indexer_service.local import LocalIndex
from indexer_service.web.pages.layout import PageLayout, page_router, redirect, render
from schedules.pages import jobs, names, rules, storage, tokens
from schedules.pages.guard import admin_router
from schedules.pages.task_form import FormInput
from schedules.pages.wording import FILTERS
from sheaf.server.app import ServerApp, app_of

router = admin_router()
without_search = page_router()
without_tasks = admin_router()


def serve_admin_pages(app: ServerApp, disk: storage.ServerDisk, *, has_tasks: bool) -> None:
    page_jobs, templates = jobs.PageJobs(), app.part(PageLayout).templates
    app.add_parts(page_jobs, disk)
    app.closing.push_async_callback(page_jobs.close)
    templates.globals |= {"has_tasks": has_tasks, "form_input": FormInput}
    templates.filters |= {one.__name__: one for one in FILTERS}
    app.include_router(router)
    for pages in (jobs, rules, names, tokens, storage):
        app.include_router(pages.router)
    if not app.optional_part(LocalIndex):
        app.include_router(without_search)
    if has_tasks:
        # Late, so that an indexer loads no harvester.
        from schedules.pages import adding, editing, holds, kick_tokens, runs, tasks

        for pages in (adding, editing, holds, kick_tokens, runs, tasks):
            app.include_router(pages.router)
    else:
        app.include_router(without_tasks)


@router.get("/replicas")
async def replicas_page(request: Request) -> Response:
    return render(request, "admin/replicas.html", replicas=await replicas(app_of(request)))


@without_search.get("/")
async def to_admin(request: Request) -> Response:
    return redirect(request, "/admin")


@without_tasks.get("")
async def to_replicas(request: Request) -> Response:
    return redirect(request, "/admin/replicas")
