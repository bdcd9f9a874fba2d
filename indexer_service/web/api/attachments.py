"""Downloads of attachments, for whoever may see their post."""

import re
from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from indexer_service.search.attachments import KeptFiles
from indexer_service.web.access import index_of, viewer_of
from indexer_service.web.api.search import saved_as
from sheaf.server.openapi import file_answer

_UNTYPED = "application/octet-stream"

router = APIRouter(tags=["search"])


@router.get("/v1/attachments/{id:path}/{number}", responses=file_answer(_UNTYPED))
async def attachment(request: Request, id: str, number: int) -> Response:
    """One of a post's attachments, counted from 1. Visitors get text with addresses masked."""
    index = index_of(request)
    name, content = await index.searcher.ask(
        viewer_of(request), lambda view: KeptFiles(view, index.replica.originals).named(id, number)
    )
    name = re.split(r"[/\\]", name)[-1] or "attachment"
    headers = saved_as(re.sub(r"[^\w .+-]", "_", name, flags=re.A))
    headers["Content-Disposition"] += f"; filename*=UTF-8''{quote(name, '', errors='replace')}"
    return Response(content, media_type=_UNTYPED, headers=headers)
