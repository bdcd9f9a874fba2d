"""One HTTP server on one port."""

import asyncio
import errno
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

from sheaf.errors import BadInput, SheafError
from sheaf.folder import DataFolder, Part
from sheaf.pinned_libraries import require_pinned
from sheaf_cli import terminal

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from schedules.local import LocalAdmin
    from sheaf.server.app import ServerApp

_EVERY_INTERFACE = ("0.0.0.0", "::", "")


@dataclass
class ListenOptions:
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1"
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8700
    public_url: Annotated[
        str | None,
        Option(metavar="URL", help="How others reach this server, if not by its host and port."),
    ] = None
    no_auth: Annotated[
        bool,
        Option("--no-auth", help="Open the contact, indexador and SOAP interfaces to all."),
    ] = False

    no_cors: Annotated[
        bool, Option("--no-cors", help="Let no page of another site read the public API.")
    ] = False
    rate_limit: Annotated[
        float, Option(min=0, help="Requests a second for each visitor from elsewhere; 0 for any.")
    ] = 10
    trusted_proxy: Annotated[
        str, Option(metavar="ADDRESSES", help="Whose X-Forwarded-For to believe, with commas.")
    ] = "127.0.0.1,::1"
    log_json: Annotated[bool, Option("--log-json", help="Log one JSON object a line.")] = False

    @contextmanager
    def bound(self, folder: DataFolder) -> Iterator["HttpListener"]:
        """Bind the port and make the app. Call it first, to report a busy port at once."""
        import uvicorn

        require_pinned(uvicorn)  # Before the imports below, which use its internals.
        from sheaf.server.admission import AdmissionControl
        from sheaf.server.app import ServerApp, ServerSettings
        from sheaf.server.cors import PublicCors
        from sheaf_cli.serving.metrics import serve_metrics

        if self.public_url and not self.public_url.startswith(("http://", "https://")):
            raise BadInput("--public-url must start with http:// or https://.")
        terminal.log_as(json=self.log_json)
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            sock = socket.create_server((self.host, self.port), family=family, backlog=2048)
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise SheafError(
                    f"Port {self.port} is in use: choose another with --port."
                ) from None
            cause = (
                os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
            )
            raise SheafError(f"Cannot listen on {self.host}:{self.port}: {cause}.") from None
        with sock:
            port, everywhere = sock.getsockname()[1], self.host in _EVERY_INTERFACE
            loopback = "::1" if family == socket.AF_INET6 else "127.0.0.1"
            local_url = _url(loopback if everywhere else self.host, port)
            url = self.public_url or (_url(socket.gethostname(), port) if everywhere else local_url)
            server = ServerSettings(url.rstrip("/"), folder.token, self.no_auth)
            app = ServerApp(server)
            admission = AdmissionControl(app, server, self.rate_limit, self.public_url)
            is_open = self.public_url and not self.no_cors
            guarded = PublicCors(admission, server.url) if is_open else admission
            listener = HttpListener(
                app, guarded, sock, folder, server.url, local_url, self.trusted_proxy
            )
            serve_metrics(app, admission.answers, lambda: listener.admin)
            yield listener


@dataclass
class HttpListener:
    """A bound socket and the app to serve on it."""

    app: "ServerApp"
    guarded_app: "ASGIApp"
    sock: socket.socket
    folder: DataFolder
    url: str
    local_url: str
    trusted_proxy: str
    admin: "LocalAdmin | None" = None
    """Set if this server runs tasks. Looking that up in `app` would import the harvester."""

    @asynccontextmanager
    async def serving(self, *parts: Part) -> AsyncIterator[None]:
        """Serve, and record the URL in the data folder for commands. Exit awaits open requests."""
        import uvicorn

        from sheaf.memory import keep_trimming
        from sheaf.server.protocol import BoundedProtocol

        config = uvicorn.Config(
            self.guarded_app,
            interface="asgi3",
            http=BoundedProtocol,
            ws="none",
            forwarded_allow_ips=self.trusted_proxy,
            log_config=None,
            log_level="warning",
            access_log=False,
            lifespan="off",
            server_header=False,
            timeout_graceful_shutdown=10,
            timeout_keep_alive=30,
        )
        server = uvicorn.Server(config)
        server.capture_signals = nullcontext  # type: ignore[method-assign,assignment]
        task = asyncio.create_task(server.serve([self.sock]))
        trimming = asyncio.create_task(keep_trimming())
        try:
            while not server.started:
                if (await asyncio.wait([task], timeout=0.002))[0]:
                    raise SheafError(f"The server could not start: {task.exception()}.")
            for part in parts:
                self.folder.announce(part, self.local_url)
            yield
        finally:
            trimming.cancel()
            server.should_exit = True
            await task
            await self.app.closing.aclose()


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
