"""Sends single requests with aiohttp, within the limits of size and time."""

import re
import ssl
import urllib.request
from collections.abc import Iterable
from importlib.metadata import version
from io import BytesIO

import aiohttp
from aiohttp.abc import AbstractResolver
from yarl import URL

from harvester.fetch import bot_checks
from harvester.fetch.robots import AGENT
from harvester.fetch.scope import origin_of
from harvester.fetch.scratch import ScratchFile
from harvester.visit import MAX_PAGE, FetchFailed, Oversized, Page, Request, Unanswered, Unreachable

USER_AGENT = f"{AGENT}/{version('sheaf')} (archive search harvester; Scrapy)"
MAX_DOWNLOAD = 16 * 2**30
DOWNLOAD_PATIENCE = 60
"""A download to a file may take this many times the task's timeout."""
_PLAIN_URL = re.compile(r"[A-Za-z0-9:/._-]+")
"""Such a URL needs no normalising."""


class HttpDownloader:
    """Downloads what the gate lets through. Its connections stay open between runs."""

    def __init__(self, ca_file: str, resolver: AbstractResolver) -> None:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_default_certs()
        if ca_file:
            tls.load_verify_locations(ca_file)
        self._proxies = urllib.request.getproxies()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(resolver=resolver, ssl=tls, limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Content-Type"),
        )

    async def download(self, request: Request, timeout: float) -> Page:
        scratch = None
        if request.to_file:
            scratch = ScratchFile(request.url, MAX_DOWNLOAD, _over(MAX_DOWNLOAD))
            timeout *= DOWNLOAD_PATIENCE
        try:
            return await self._download(request, timeout, scratch)
        except BaseException as error:
            if scratch:
                scratch.close()
            if isinstance(error, FetchFailed) or not isinstance(error, Exception):
                raise
            raise _explained(error, request.url, timeout, scratch) from error

    async def close(self) -> None:
        await self._session.close()

    async def _download(
        self, request: Request, timeout: float, scratch: ScratchFile | None
    ) -> Page:
        url = URL(request.url, encoded=bool(_PLAIN_URL.fullmatch(request.url)))
        headers, for_proxy = {"User-Agent": USER_AGENT}, None
        if scratch or "Range" in request.headers:
            headers["Accept-Encoding"] = "identity"
        headers |= {name.title(): value for name, value in request.headers.items()}
        if url.scheme == "https" and "Proxy-Authorization" in headers:
            # Inside the tunnel, the header would reach the source and not the proxy.
            for_proxy = {"Proxy-Authorization": headers.pop("Proxy-Authorization")}
        async with self._session.request(
            request.method,
            url,
            data=request.body or None,
            headers=headers,
            timeout=aiohttp.ClientTimeout(total=timeout),
            allow_redirects=False,
            auto_decompress=not scratch,
            proxy=self._proxy_for(url, request.proxy),
            proxy_headers=for_proxy,
        ) as response:
            body = await _read(response, request, scratch)
        if scratch:
            scratch.rewind()
        file = scratch.path if scratch else None
        return Page(
            request.url, response.status, by_name(response.raw_headers), body, file, scratch
        )

    def _proxy_for(self, url: URL, chosen: str) -> str | None:
        if not chosen:
            chosen = self._proxies.get(url.scheme, "")
            if not chosen or urllib.request.proxy_bypass(url.raw_host or ""):
                return None
        return chosen if "://" in chosen else f"http://{chosen}"


async def _read(
    response: aiohttp.ClientResponse, request: Request, scratch: ScratchFile | None
) -> bytes:
    """The body, unless it goes to `scratch`. Reading stops after `request.first` bytes, if set."""
    body, size, announced, first = BytesIO(), 0, response.content_length or 0, request.first
    if scratch and response.status >= 300:
        first = bot_checks.LOOK  # No more of an error is ever read.
    elif scratch and not first:
        scratch.expect(announced)
    while scratch or max(size, announced) <= MAX_PAGE:
        if 0 < first <= size or not (chunk := await response.content.readany()):
            return body.getvalue()
        (scratch or body).write(chunk)
        size += len(chunk)
    raise FetchFailed(f"{request.url} {_over(MAX_PAGE)}.")


def by_name(raw: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    """Headers as a page has them. The values of a repeated one are lines."""
    headers: dict[str, str] = {}
    for name, value in raw:
        key, text = name.decode("latin-1").lower(), value.decode("latin-1")
        headers[key] = f"{headers[key]}\n{text}" if key in headers else text
    return headers


def _over(limit: int) -> str:
    return f"is over the limit of {limit // 2**20} MiB"


def _explained(
    error: Exception, url: str, timeout: float, scratch: ScratchFile | None
) -> FetchFailed:
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return FetchFailed(
            f"The certificate of {url} cannot be verified: if you trust its issuer, "
            "name the issuer's certificate in the task's ca_file (--ca-file)."
        )
    host = origin_of(url)
    match error:
        case TimeoutError() if scratch and scratch.size:
            return Oversized(
                f"The download of {url} did not end within {timeout:g} s: "
                "if the file is large or the host slow, raise the task's timeout (--timeout)."
            )
        case TimeoutError():
            return Unreachable(
                f"{url} did not answer within {timeout:g} s: "
                "if the host is slow, raise the task's timeout (--timeout)."
            )
        case aiohttp.ClientConnectorDNSError():
            return Unreachable(f"The host name of {host} is unknown: check its spelling.")
        case aiohttp.ClientConnectorSSLError():
            return Unreachable(
                f"{host} does not answer in HTTPS: "
                "if the host has only plain HTTP, start the address with http://."
            )
        case aiohttp.ClientConnectorError():
            return Unreachable(
                f"Cannot connect to {host}, which is down or unreachable: "
                "check the host's name and port, or try again later."
            )
        case aiohttp.ClientPayloadError():
            return Unanswered(f"The answer from {url} was cut off.")
    cause = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
    return Unanswered(f"Fetching {url} failed: {cause}.")
