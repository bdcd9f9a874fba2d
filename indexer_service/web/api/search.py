"""Searching, reading and exporting, for anyone. A token shows more."""

import mimetypes
import re
from typing import Annotated, Any
from urllib.parse import parse_qsl

import msgspec
from fastapi import APIRouter, Query, Request, Response

from indexer_service.search import citations
from indexer_service.search.exports import MEDIA_TYPES, escaped_record
from indexer_service.search.model import (
    DocumentThread,
    Format,
    FoundDocument,
    Match,
    SearchRequest,
    SearchResults,
    SourceSummary,
)
from indexer_service.search.threads import MAX_POSTS
from indexer_service.web.access import index_of, viewer_of
from indexer_service.web.coverage import RequestCoverage
from sheaf import wire
from sheaf.errors import NotFound
from sheaf.fields import RAW, RAW_TYPE
from sheaf.server import app as web
from sheaf.server.openapi import file_answer, json_answer

router = APIRouter(tags=["search"])

# An answer depends on who asks, and a source can be closed at any time.
_UNCACHED = {"Cache-Control": "private, no-store"}
_ORIGINAL_TYPES = re.compile(r"(?:text|application|message)/[\w.+-]{1,80}", re.A)


def query_parameters(kind: type[msgspec.Struct]) -> dict[str, Any]:
    """The query parameters for OpenAPI. FastAPI's own parsing would be slower than a search."""
    _, schemas = msgspec.json.schema_components([kind])
    return {
        "parameters": [
            {"name": name, "in": "query", "description": schema["description"], "schema": schema}
            for name, schema in schemas[kind.__name__]["properties"].items()
        ]
    }


@router.get(
    "/v1/search",
    openapi_extra=query_parameters(SearchRequest),
    responses=json_answer(SearchResults),
)
async def search(request: Request) -> Response:
    """Documents that match `q`, best first, as `{total, hits, next}`."""
    given = parse_qsl(request.scope["query_string"].decode("latin-1"), keep_blank_values=True)
    asked = wire.convert(dict(given), SearchRequest)
    results = await RequestCoverage(request).search_as_json(asked)
    return Response(results, headers=_UNCACHED, media_type="application/json")


@router.get("/v1/export", responses=file_answer(*MEDIA_TYPES.values()))
async def export(
    request: Request,
    q: str = "",
    format: Format = "jsonl",
    match: Match = "all",
    threads: bool = False,
    lines: bool = False,
) -> Response:
    """Every document that matches `q`, oldest first. `threads` adds their whole threads.

    With `lines`, CSV and Parquet have a row for each line of a chat.
    """
    chunks = await index_of(request).searcher.download(
        q, format, viewer_of(request), match=match, threads=threads, lines=lines
    )
    name = f"sheaf.{'txt' if format == 'raw' else format}"
    return await web.streamed(
        RequestCoverage(request).export(chunks), MEDIA_TYPES[format], saved_as(name)
    )


@router.get("/v1/sources", responses=json_answer(list[SourceSummary]))
async def sources(request: Request) -> Response:
    """Each source, with its number of documents and their first and last date."""
    return uncached_answer(await RequestCoverage(request).sources())


@router.get("/v1/documents/{id:path}", responses=json_answer(FoundDocument))
async def document(request: Request, id: str) -> Response:
    """A document, and where else it is held."""
    return uncached_answer(await index_of(request).searcher.document(id, viewer_of(request)))


@router.get("/v1/messages/{message_id:path}", responses=json_answer(FoundDocument))
async def message(request: Request, message_id: str) -> Response:
    """The post with a Message-ID, given with or without its angle brackets."""
    return uncached_answer(await index_of(request).searcher.message(message_id, viewer_of(request)))


@router.get("/v1/threads/{id:path}", responses=json_answer(DocumentThread))
async def thread(
    request: Request,
    id: str,
    offset: Annotated[int | None, Query(ge=0, le=2**31)] = None,
    limit: Annotated[int, Query(ge=1, le=MAX_POSTS)] = MAX_POSTS,
) -> Response:
    """A page of a post's thread in reading order: without `offset`, the one that holds the post."""
    return uncached_answer(
        await index_of(request).searcher.thread(id, viewer_of(request), offset, limit)
    )


@router.get(
    "/v1/originals/{id:path}", responses=file_answer("application/xml", "text/plain", "*/*")
)
async def original(request: Request, id: str) -> Response:
    """A record as its catalogue gave it. With a token, also a post's kept mail or page."""
    searcher, viewer = index_of(request).searcher, viewer_of(request)
    found = await searcher.document(id, viewer)
    if not (raw := RAW.values(found.document)):
        if not (kept := await searcher.original(id, viewer)):
            more = (
                "and no mail or page of it is kept"
                if viewer.is_known
                else "and a kept mail or page needs a token"
            )
            raise NotFound(f"That document has no original record, {more}.")
        declared = _ORIGINAL_TYPES.match(kept[1])
        kind = declared[0] if declared else "application/octet-stream"
        name = f"original{mimetypes.guess_extension(kind) or ''}"
        return Response(kept[0], headers={"Content-Type": kind, **saved_as(name)})
    declared = _ORIGINAL_TYPES.match("".join(RAW_TYPE.values(found.document)))
    media_type = declared[0] if declared else "text/plain"
    ending = next((one for one in ("xml", "json") if media_type.endswith(one)), "txt")
    record = escaped_record(raw[0], found.document)
    return Response(record, media_type=media_type, headers=saved_as(f"record.{ending}"))


@router.get(
    "/v1/citations/{id:path}",
    responses=file_answer(*(media_type for _, media_type, _ in citations.WRITERS.values())),
)
async def citation(
    request: Request, id: str, format: citations.CitationFormat = "text"
) -> Response:
    """A citation of a record, post or other document."""
    searcher, viewer = index_of(request).searcher, viewer_of(request)
    document = (await searcher.document(id, viewer)).document
    write, media_type, ending = citations.WRITERS[format]

    def answer() -> Response:
        details = citations.shown_details(document, viewer.is_known)
        cited = citations.citation_of(document, details, web.app_of(request).settings.url)
        headers = saved_as(f"{cited.key}.{ending}")
        return Response(write(cited), headers=headers, media_type=f"{media_type}; charset=utf-8")

    return await searcher.run(viewer, answer)


def uncached_answer(content: Any) -> Response:
    response = web.answer(content)
    response.headers.update(_UNCACHED)
    return response


def saved_as(name: str) -> dict[str, str]:
    """Headers that make a browser save the answer, so that it never runs harvested markup."""
    return {
        "Content-Disposition": f'attachment; filename="{name}"',
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
        **_UNCACHED,
    }
