"""Puts on an app those admin pages that its parts allow."""

from fastapi import FastAPI, Request, Response

from indexer_service.cluster.overview import replicas
from indexer_service.web.pages.layout import page_router, redirect, render
from schedules.pages.guard import admin_router

router = admin_router()
without_search = page_router()
without_tasks = admin_router()


def serve_admin_pages(app: FastAPI) -> None:
    app.include_router(router)
    if not hasattr(app.state, "index"):
        app.include_router(without_search)
    if hasattr(app.state, "admin"):
        # Here, so that an indexer does not load the harvester.
        from schedules.pages import runs, tasks

        app.include_router(tasks.router)
        app.include_router(runs.router)
    else:
        app.include_router(without_tasks)


@router.get("/replicas")
async def replicas_page(request: Request) -> Response:
    views = await replicas(request.app)
    has_tasks = hasattr(request.app.state, "admin")
    return render(request, "admin/replicas.html", replicas=views, has_tasks=has_tasks)


@without_search.get("/")
async def to_admin(request: Request) -> Response:
    return redirect(request, "/admin")


@without_tasks.get("")
async def to_replicas(request: Request) -> Response:
    return redirect(request, "/admin/replicas")
