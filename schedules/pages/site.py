"""Adds the admin pages to an app: replicas always, tasks and runs if the server has them."""

from fastapi import Request, Response

from indexer_service.cluster.overview import replicas
from indexer_service.local import LocalIndex
from indexer_service.web.pages.layout import page_router, redirect, render
from schedules.pages.guard import admin_router
from sheaf.server.app import ServerApp

without_search = page_router()
without_tasks = admin_router()


def serve_admin_pages(app: ServerApp, *, has_tasks: bool) -> None:
    router = admin_router()

    @router.get("/replicas")
    async def replicas_page(request: Request) -> Response:
        views = await replicas(app)
        return render(request, "admin/replicas.html", replicas=views, has_tasks=has_tasks)

    app.include_router(router)
    if not app.optional_part(LocalIndex):
        app.include_router(without_search)
    if has_tasks:
        from schedules.pages import runs, tasks  # Late, so that an indexer loads no harvester.

        app.include_router(tasks.router)
        app.include_router(runs.router)
    else:
        app.include_router(without_tasks)


@without_search.get("/")
async def to_admin(request: Request) -> Response:
    return redirect(request, "/admin")


@without_tasks.get("")
async def to_replicas(request: Request) -> Response:
    return redirect(request, "/admin/replicas")
