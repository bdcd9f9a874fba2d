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

from sheaf.errors import SheafError
from sheaf.folder import DataFolder, Part

if TYPE_CHECKING:
    from fastapi import FastAPI

_EVERY_INTERFACE = ("0.0.0.0", "::", "")


@dataclass
class Listening:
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

    @contextmanager
    def bound(self, folder: DataFolder) -> Iterator["Listener"]:
        """Takes the port first of all, so that a busy one is reported before any work is done."""
        from sheaf.web import Server, create_app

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
            server = Server(url.rstrip("/"), folder.token, self.no_auth)
            yield Listener(create_app(server), sock, folder, server.url, local_url)


@dataclass
class Listener:
    app: "FastAPI"
    sock: socket.socket
    folder: DataFolder
    url: str
    local_url: str

    @asynccontextmanager
    async def serving(self, *parts: Part) -> AsyncIterator[None]:
        """Answer requests, and let commands on the data folder know. On exit it drains."""
        import uvicorn

        config = uvicorn.Config(
            self.app,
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
        try:
            while not server.started:
                if (await asyncio.wait([task], timeout=0.002))[0]:
                    raise SheafError(f"The server could not start: {task.exception()}.")
            for part in parts:
                self.folder.announce(part, self.local_url)
            yield
        finally:
            server.should_exit = True
            await task


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
