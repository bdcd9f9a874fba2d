"""Passes a client's request on to another member of the cluster, with the client's own rights."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from yarl import URL

from sheaf.client import ServerClient
from sheaf.server import app as web
from sheaf.tokens import MEMBER_HEADER, member_proof

SITE_HEADER = "Sheaf-Site"
"""The URL at which the client asked. A relayed page makes its links for that one."""
_PASSED_ON = ("accept", "content-type", "origin", "range", "sec-fetch-site")
_HOP_BY_HOP = (b"connection", b"keep-alive", b"transfer-encoding", b"date")


def as_client_of(request: Request, member: ServerClient) -> ServerClient:
    """The member's client, with the request's credentials in place of the owner's token."""
    server = web.server_of(request)
    headers = {name: request.headers.get(name, "") for name in ("authorization", "cookie")}
    return member.sending({**headers, MEMBER_HEADER: member_proof(server.token)})


async def relayed(request: Request, member: ServerClient, body: bytes = b"") -> Response:
    """The member's answer to the request, as a stream."""
    headers = {name: value for name, value in request.headers.items() if name in _PASSED_ON}
    headers |= {SITE_HEADER: web.server_of(request).url, "Accept-Encoding": "identity"}
    if headers.get("origin", "").partition("://")[2] == request.headers.get("host", "?"):
        headers.setdefault("sec-fetch-site", "same-origin")  # The member goes by another name.
    path, query = (request.scope[part].decode("latin-1") for part in ("raw_path", "query_string"))
    url = URL(f"{member.url}{path}?{query}", encoded=True)
    client = as_client_of(request, member).sending(headers)
    async with AsyncExitStack() as stack:
        answer = await stack.enter_async_context(client.exchange(request.method, url, body or None))
        if answer.status >= 300:  # The caller may drop it unread.
            response = Response(await answer.read(), answer.status)
        else:
            connection = stack.pop_all()

            async def chunks() -> AsyncIterator[bytes]:
                async with connection:
                    async for chunk in answer.content.iter_any():
                        yield chunk

            response = StreamingResponse(chunks(), answer.status)
    lowered = ((name.lower(), value) for name, value in answer.raw_headers)
    response.raw_headers = [header for header in lowered if header[0] not in _HOP_BY_HOP]
    return response
