"""Erasing and hiding, for the owner's commands."""

from fastapi import APIRouter, Request, Response

from indexer_service.rules import AffectedDocument, RulePlan, RuleRequest, RuleSet
from indexer_service.storage.redacted import Redactions
from indexer_service.web.access import index_of
from indexer_service.web.api.documents import MAX_BULK
from sheaf.server import app as web
from sheaf.server.openapi import body_of, json_answer

router = APIRouter(tags=["rules"], dependencies=web.OWNER)


@router.post("/v1/rules/plan", openapi_extra=body_of(RuleRequest), responses=json_answer(RulePlan))
async def plan_rules(request: Request) -> Response:
    """The rules that would erase, hide or show what is named. Nothing changes."""
    return web.answer(await index_of(request).plan_rules(await web.read_json(request, RuleRequest)))


@router.post(
    "/v1/rules", openapi_extra=body_of(RuleSet), responses=json_answer(list[AffectedDocument])
)
async def apply_rules(request: Request, dry_run: bool = False) -> Response:
    """Apply the `rules` of a plan. Answers with the documents that they change."""
    rules = await web.read_json(request, RuleSet, MAX_BULK)
    return web.answer(await index_of(request).apply_rules(rules, dry_run=dry_run))


@router.get("/v1/erased", responses=json_answer(dict[str, int]))
async def erased_counts(request: Request) -> Response:
    """How many documents were erased from each source."""
    return web.answer(await index_of(request).erased_counts())


@router.get("/v1/erased/ids", responses=json_answer(list[str]))
async def erased_ids(request: Request, source: str) -> Response:
    """The ids that were erased from a source, so that its task can drop what it knows of them."""
    return web.answer(await index_of(request).erased_ids(source))


@router.get("/v1/erased/parts", responses=json_answer(Redactions))
async def redactions(request: Request) -> Response:
    """By source and id, the documents that lost lines or names, with their files' hashes."""
    return web.answer(await index_of(request).redactions())
