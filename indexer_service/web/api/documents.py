"""Writing documents in bulk."""

import asyncio
from typing import Annotated
from uuid import uuid4

import msgspec
from fastapi import APIRouter, Header, Request, Response

from indexer_service.events import (
    Operation,
    PutDocument,
    RemoveDocument,
    WriteReceipt,
    WriteRequest,
)
from indexer_service.portable import as_stored
from indexer_service.storage.store import DocumentStore
from indexer_service.web.access import index_of
from sheaf import wire
from sheaf.document import MAX_ID_LENGTH, Document, checked
from sheaf.errors import BadInput, SheafError, TooLarge
from sheaf.server import app as web
from sheaf.server.openapi import body_of, json_answer

MAX_BULK = 64 * 2**20
MAX_LINES = 200_000

router = APIRouter(tags=["documents"], dependencies=web.OWNER)


class _RemovalLine(msgspec.Struct, forbid_unknown_fields=True):
    remove: Annotated[str, msgspec.Meta(max_length=MAX_ID_LENGTH)]


class LineResult(msgspec.Struct, omit_defaults=True):
    line: int
    status: str
    id: str = ""
    error: str = ""
    cut: bool = False


class BulkReceipt(msgspec.Struct):
    position: int
    invalid: int
    results: list[LineResult]


@router.post(
    "/v1/documents",
    openapi_extra=body_of(Document, "application/x-ndjson"),
    responses=json_answer(BulkReceipt),
)
async def write_documents(
    request: Request, idempotency_key: Annotated[str | None, Header()] = None
) -> Response:
    """JSON Lines: a whole document to add or replace, or `{"remove": id}`. One result a line."""
    index = index_of(request)
    body = await web.read_body(request, MAX_BULK)
    operations, results = await asyncio.to_thread(_read, body, index.store)
    if not results:
        raise BadInput("The body is empty: send one JSON document a line.")
    if not operations:
        raise BadInput(f"Line {results[0].line}: {results[0].error}")
    write = WriteRequest(operation_id=idempotency_key or uuid4().hex, operations=operations)
    receipt = await index.write(write, is_checked=True)
    accepted = [result for result in results if not result.error]
    for result, outcome in zip(accepted, receipt.outcomes, strict=True):
        result.status = outcome
    invalid = len(results) - len(accepted)
    return web.answer(BulkReceipt(receipt.position, invalid, results))


@router.post(
    "/v1/operations", openapi_extra=body_of(WriteRequest), responses=json_answer(WriteReceipt)
)
async def write_operations(request: Request) -> Response:
    """The log's own operations, as harvesters send them."""
    write = await web.read_json(request, WriteRequest, MAX_BULK)
    return web.answer(await index_of(request).write(write))


def _read(body: bytes, store: DocumentStore) -> tuple[list[Operation], list[LineResult]]:
    if body.count(b"\n") > MAX_LINES:
        raise TooLarge(f"A request holds at most {MAX_LINES} lines.")
    operations: list[Operation] = []
    results = []
    for number, line in enumerate(body.splitlines(), 1):
        if not line.strip():
            continue
        try:
            operation, id, cut = _operation(line, store)
        except SheafError as error:
            results.append(LineResult(number, "invalid", error=str(error)))
        else:
            operations.append(operation)
            results.append(LineResult(number, "", id, cut=cut))
    return operations, results


def _operation(line: bytes, store: DocumentStore) -> tuple[Operation, str, bool]:
    if line[:32].lstrip(b"\xef\xbb\xbf \t{").startswith(b'"remove"'):
        id = wire.decode(line, _RemovalLine).remove
        return RemoveDocument(id), id, False
    document, cut = checked(as_stored(wire.decode(line, Document), store))
    return PutDocument(document), document.id, cut
