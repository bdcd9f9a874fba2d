"""Calls to a Sheaf server, with its errors raised as Sheaf's own."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from copy import copy
from typing import Any, Self, TypeVar

import aiohttp
import msgspec
from yarl import URL

from sheaf.errors import BadInput, SheafError, Unavailable, error_for

T = TypeVar("T")


class ServerClient:
    def __init__(self, url: str, token: str, timeout: float = 60) -> None:
        if not url.startswith(("http://", "https://")):
            raise BadInput(f"A server's address starts with http:// or https://; {url!r} does not.")
        self.url = url.rstrip("/")
        self._timeout = aiohttp.ClientTimeout(sock_connect=min(timeout, 5), sock_read=timeout)
        self._headers = {"content-type": "application/json"}
        self._session = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {token}"} if token else {},
            cookie_jar=aiohttp.DummyCookieJar(),  # It may relay the requests of many users.
            read_bufsize=2**20,  # A line can be a whole document, and may be twice this long.
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._session.close()

    def patient(self) -> Self:
        """A client on the same connections that has no read timeout."""
        client = copy(self)
        client._timeout = aiohttp.ClientTimeout(sock_connect=self._timeout.sock_connect)
        return client

    def sending(self, headers: Mapping[str, str]) -> Self:
        """A client on the same connections that adds these headers, or replaces its own."""
        client = copy(self)
        client._headers = self._headers | {name.lower(): headers[name] for name in headers}
        return client

    async def call(
        self, method: str, path: str, kind: type[T], body: Any = None, **query: Any
    ) -> T:
        async with self.open(method, path, body, **query) as response:
            try:
                return msgspec.json.decode(await response.read() or b"null", type=kind)
            except msgspec.DecodeError:
                raise SheafError(f"{self.url} does not answer as a Sheaf server does.") from None

    async def lines(self, path: str, kind: type[T], **query: Any) -> AsyncIterator[T]:
        async with self.open("GET", path, **query) as response:
            async for line in response.content:
                yield msgspec.json.decode(line, type=kind)

    @asynccontextmanager
    async def open(
        self, method: str, path: str, body: Any = None, /, **query: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        params = {name: str(value) for name, value in query.items() if value is not None}
        data = None if body is None else msgspec.json.encode(body)
        async with self.exchange(method, self.url + path, data, params) as response:
            if response.status >= 300:
                raise error_for(response.status, await self._error_message(response))
            yield response

    @asynccontextmanager
    async def exchange(
        self,
        method: str,
        url: str | URL,
        data: bytes | None,
        params: Mapping[str, str] | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send a request, and give the answer whatever its status."""
        try:
            async with self._session.request(
                method,
                url,
                params=params,
                data=data,
                headers=self._headers,
                allow_redirects=False,
                timeout=self._timeout,
            ) as response:
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(
                f"Cannot reach the server at {self.url}: {cause_of(error)}."
            ) from error

    async def _error_message(self, response: aiohttp.ClientResponse) -> str:
        try:
            return str(msgspec.json.decode(await response.read())["detail"])
        except (msgspec.DecodeError, KeyError, TypeError):
            return f"{self.url} answered {response.status} {response.reason}."


def cause_of(error: Exception) -> str:
    return str(error).rstrip(".") or "it did not answer in time"
