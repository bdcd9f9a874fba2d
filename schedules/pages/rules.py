"""The admin pages that erase, hide and show documents, each after showing its plan."""

from functools import partial
from typing import Literal

from fastapi import Request, Response

from indexer_service.rules import AffectedDocument, RulePlan, RuleRequest, check_matched
from indexer_service.web.pages.forms import Form, lines_in, read_owners_form
from indexer_service.web.pages.layout import redirect, render
from indexer_service.web.pages.template_filters import segment
from schedules.pages.guard import admin_router, managed_index
from schedules.pages.jobs import Outcome, PageJob, in_background, jobs_of
from sheaf.errors import BadInput, SheafError

_ALIAS = "alias-"
Hiding = Literal["hide", "unhide"]

router = admin_router()


@router.get("/erase")
async def erase_page(request: Request, post: str = "") -> Response:
    return _erase_form({"posts": post}, request)


@router.post("/erase")
async def plan_erasure(request: Request) -> Response:
    form, index = await read_owners_form(request), await managed_index(request)
    aliases = [form.pop(name) for name in [*form] if name.startswith(_ALIAS)]
    form["authors"] = "\n".join([*lines_in(form.get("authors", "")), *aliases])
    job = PageJob("Making the plan", "Erase", partial(_erase_form, form), can_stop=True)

    async def work() -> Outcome:
        posts, authors = lines_in(form.get("posts", "")), lines_in(form["authors"])
        if not (posts or authors):
            raise BadInput("Name at least one post or author.")
        named = RuleRequest(action="forget", posts=posts, authors=authors, quotes="quotes" in form)
        plan = await index.plan_rules(named)
        check_matched(named, plan, allowed="unmatched" in form)
        erased = await index.apply_rules(plan.rules, dry_run=True)
        job.value = plan
        return partial(
            render, template="admin/erase_plan.html", form=form, plan=plan, erased=erased, job=job
        )

    return await in_background(request, job, work, form)


@router.post("/erase/confirm")
async def erase(request: Request) -> Response:
    form, index = await read_owners_form(request), await managed_index(request)
    plan = jobs_of(request).value(form.get("job", ""), RulePlan)

    async def work() -> Outcome:
        erased = await index.apply_rules(plan.rules, dry_run=False)
        jobs_of(request).drop_ended()
        parts = sum(bool(one.part) for one in erased)
        return partial(render, template="admin/erased.html", whole=len(erased) - parts, parts=parts)

    return await in_background(request, PageJob("Erasing", "Erase"), work, form)


@router.get("/hide")
async def hide_page(request: Request, q: str = "") -> Response:
    """The plan for hiding a query's matches, or without a query all that is hidden."""
    index = await managed_index(request)

    async def affected(action: Hiding) -> list[AffectedDocument]:
        plan = await index.plan_rules(RuleRequest(action=action, query=q))
        return await index.apply_rules(plan.rules, dry_run=True)

    async def work() -> Outcome:
        shown, hidden = await affected("hide") if q.strip() else [], await affected("unhide")
        return partial(render, template="admin/hide.html", q=q, shown=shown, hidden=hidden)

    job = PageJob("Finding the documents", "Hide", partial(_hide_form, q), can_stop=True)
    return await in_background(request, job, work)


@router.post("/hide/{action}")
async def set_hidden(request: Request, action: Hiding) -> Response:
    """Hide or show a query's matches or one post, and go back to where the button was."""
    form, index = await read_owners_form(request), await managed_index(request)
    q, post = form.get("q", ""), form.get("post", "")
    path = f"/documents/{segment(post)}" if "from_post" in form else f"/admin/hide?q={segment(q)}"

    async def work() -> Outcome:
        named = RuleRequest(action=action, query="" if post else q, posts=[post] if post else [])
        await index.apply_rules((await index.plan_rules(named)).rules, dry_run=False)
        return partial(redirect, path=path)

    job = PageJob("Changing who sees the documents", "Hide", partial(_hide_form, q))
    return await in_background(request, job, work, form)


def _erase_form(form: Form, request: Request, error: SheafError | None = None) -> Response:
    status = error.status if error else 200
    return render(request, "admin/erase.html", status, form=form, problem=str(error or ""))


def _hide_form(q: str, request: Request, error: SheafError) -> Response:
    return render(request, "admin/hide.html", error.status, q=q, problem=str(error))
