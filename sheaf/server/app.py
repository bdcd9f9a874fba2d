"""The app of every Sheaf server, with error answers, token checks and limits on bodies."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

import msgspec
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.models import HTTPBearer
from fastapi.responses import StreamingResponse
from fastapi.security.base import SecurityBase
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.types import Receive, Scope, Send

from sheaf import wire
from sheaf.errors import BadInput, NotAuthorised, RequestAbandoned, SheafError, TooLarge
from sheaf.refusals import pydantic_refusal
from sheaf.server.openapi import serve_docs
from sheaf.tokens import MEMBER_HEADER, member_proof, same_token

MAX_BODY = 4 * 2**20
_SHORT = 2**20
T = TypeVar("T")
Endpoint = Callable[[Request], Awaitable[Response]]


@dataclass(frozen=True)
class ServerSettings:
    url: str
    """The address at which others reach this server."""
    token: str
    no_auth: bool = False
    """Opens the contact, indexador and SOAP interfaces to clients without the token."""


class ServerApp(FastAPI):
    """A FastAPI app with its settings and its parts, such as an index or a lease table.

    Parts are looked up by class, so that this package need not import the packages above it.
    """

    def __init__(self, settings: ServerSettings) -> None:
        prefix = urlsplit(settings.url).path  # A proxy strips it, so only links need it.
        servers = [{"url": prefix}] if prefix else None
        super().__init__(
            title="Sheaf", version=version("sheaf"), docs_url=None, redoc_url=None, servers=servers
        )
        self.settings = settings
        self.closing = AsyncExitStack()
        """What must end once the last request has, and before the parts close."""
        self._parts: dict[type, Any] = {}
        self._shortcuts: dict[str, Endpoint] = {}
        serve_docs(self, prefix)
        self.add_exception_handler(SheafError, _refuse)
        self.add_exception_handler(RequestValidationError, _refuse)

    def add_shortcut(self, path: str, endpoint: Endpoint) -> None:
        """Answer GET of a path without FastAPI's layers, which take as long as a search does."""
        self._shortcuts[path] = endpoint

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "GET" or not (endpoint := self._shortcuts.get(scope["path"])):
            return await super().__call__(scope, receive, send)
        scope["app"], request = self, Request(scope)
        try:
            response = await endpoint(request)
        except SheafError as error:
            response = await _refuse(request, error)
        return await response(scope, receive, send)

    def add_parts(self, *parts: object) -> None:
        self._parts |= {type(part): part for part in parts}

    def part(self, kind: type[T]) -> T:
        return cast(T, self._parts[kind])

    def optional_part(self, kind: type[T]) -> T | None:
        return self._parts.get(kind)


def app_of(request: Request) -> ServerApp:
    return cast(ServerApp, request.app)


def server_of(request: Request) -> ServerSettings:
    return app_of(request).settings


def bearer(request: HTTPConnection) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def is_owner(request: Request) -> bool:
    token = bearer(request)
    return bool(token) and same_token(token, server_of(request).token)


def is_relayed(request: HTTPConnection, token: str) -> bool:
    given = request.headers.get(MEMBER_HEADER)
    return bool(given and same_token(given, member_proof(token)))


class _NeedsToken(SecurityBase):
    """A route dependency that requires the owner's token. --no-auth lifts a `waivable` one."""

    def __init__(self, *, waivable: bool) -> None:
        self.model = HTTPBearer()
        self.scheme_name = "token"
        self._waivable = waivable

    async def __call__(self, request: Request) -> None:
        # Never for a browser, or any web page could write to a server on its reader's network.
        is_waived = (
            self._waivable and server_of(request).no_auth and "origin" not in request.headers
        )
        if not (is_owner(request) or is_waived):
            raise NotAuthorised("This needs the server's token, sent as 'Authorization: Bearer'.")


OWNER = [Depends(_NeedsToken(waivable=False))]
OWNER_UNLESS_NO_AUTH = [Depends(_NeedsToken(waivable=True))]


async def read_body(request: Request, limit: int = MAX_BODY) -> bytes:
    too_large = TooLarge(f"The request's body is over the limit of {limit // 1024} KiB.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    chunks: list[bytes] = []
    try:
        async for chunk in request.stream():
            chunks.append(chunk)
            if (limit := limit - len(chunk)) < 0:
                raise too_large
    except ClientDisconnect:
        raise BadInput("The request's body was cut off.") from None
    return b"".join(chunks)


async def read_json(request: Request, kind: type[T], limit: int = MAX_BODY) -> T:
    return wire.decode(await read_body(request, limit), kind)


def answer(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(content), status, headers, "application/json")


async def streamed(
    chunks: AsyncIterator[bytes], media_type: str, headers: dict[str, str] | None = None
) -> Response:
    """Stream a long answer. A short one is buffered, so that it has a length or an error status."""
    start = bytearray()
    async for chunk in chunks:
        start += chunk
        if len(start) > _SHORT:
            break
    else:
        return Response(bytes(start), headers=headers, media_type=media_type)

    async def whole() -> AsyncIterator[bytes]:
        yield bytes(start)
        with suppress(RequestAbandoned):
            async for chunk in chunks:
                yield chunk

    return StreamingResponse(whole(), headers=headers, media_type=media_type)


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = BadInput(pydantic_refusal(error.errors()[0]))
    assert isinstance(error, SheafError)
    return answer({"detail": str(error)}, error.status, error.headers)
