"""The mailmap, for the owner."""

from fastapi import APIRouter, Request, Response
from msgspec import Struct

from indexer_service.analysis.mailmap import MAX_MAILMAP
from indexer_service.index import set_mailmap
from indexer_service.web.access import index_of
from sheaf.server import app as web
from sheaf.server.openapi import body_of, json_answer

router = APIRouter(tags=["people"], dependencies=web.OWNER)


class MailmapFile(Struct, forbid_unknown_fields=True):
    text: str


@router.get("/v1/mailmap", responses=json_answer(MailmapFile))
async def mailmap(request: Request) -> Response:
    """The corrections to names and addresses, in the format of git's .mailmap."""
    return web.answer(MailmapFile(await index_of(request).mailmap()))


@router.put("/v1/mailmap", openapi_extra=body_of(MailmapFile), responses=json_answer(MailmapFile))
async def replace_mailmap(request: Request) -> Response:
    """Replace the mailmap. Answers with what is kept: no line about an erased author is."""
    asked = await web.read_json(request, MailmapFile, 6 * MAX_MAILMAP)
    await set_mailmap(index_of(request), asked.text)
    return await mailmap(request)
