"""ASGI middleware that lets pages of other sites read what anybody on the internet can."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sheaf.server.visitors import address_in, host_in

_PUBLIC_READS = (
    "/oai",
    "/openapi.json",
    "/v1/search",
    "/v1/count",
    "/v1/export",
    "/v1/sources",
    "/v1/documents/",
    "/v1/messages/",
    "/v1/threads/",
    "/v1/conversations/",
    "/v1/originals/",
    "/v1/attachments/",
    "/v1/citations/",
    "/v1/indexador/procurar",
)


class PublicCors:
    """Allows any origin, but only for a visitor who came from the internet to the public URL.

    A page runs inside its reader's network. If every answer allowed it, any site could read an
    archive that is served only on loopback or a private network.
    """

    def __init__(self, app: ASGIApp, public_url: str) -> None:
        self._app = app
        self._host = urlsplit(public_url).hostname

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def allowing(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Access-Control-Allow-Origin"] = "*"
                headers["Access-Control-Expose-Headers"] = "Retry-After, Content-Disposition"
                # Or a shared cache could give this answer to a visitor from the private network.
                headers["Cache-Control"] = "private, no-store"
            await send(message)

        await self._app(scope, receive, allowing if self._allows(scope) else send)

    def _allows(self, scope: Scope) -> bool:
        if scope.get("method") != "GET" or not scope["path"].startswith(_PUBLIC_READS):
            return False
        headers = Headers(scope=scope)
        if "origin" not in headers or "authorization" in headers or "cookie" in headers:
            return False
        # Uvicorn has put a trusted proxy's X-Forwarded-For here.
        visitor = address_in(scope["client"][0]) if scope["client"] else None
        # A proxy may replace the Host, and then has chosen this server by its name itself.
        is_named = "x-forwarded-for" in headers or host_in(headers.get("host", "")) == self._host
        return bool(visitor and visitor.is_global) and is_named
