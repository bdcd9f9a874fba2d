"""Decompression and proxies."""

import asyncio
import gzip

import pytest
from aiohttp import ThreadedResolver

from harvester.fetch.downloader import HttpDownloader
from harvester.visit import Request, Unanswered
from tests.support.host import Answer


async def download(url):
    downloader = HttpDownloader("", ThreadedResolver())
    try:
        return await downloader.download(Request(url), 30)
    finally:
        await downloader.close()


def test_a_compressed_page_is_asked_for_and_decompressed(host):
    host.pages["/café a"] = Answer(gzip.compress(b"fog"), headers={"Content-Encoding": "gzip"})
    assert asyncio.run(download(f"{host.url}/café a")).body == b"fog"
    assert "gzip" in host.log[0].headers["Accept-Encoding"]


def test_for_https_the_proxys_password_goes_with_the_request_for_a_tunnel(host, monkeypatch):
    heads = []

    async def refuse(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async def through_proxy():
        async with await asyncio.start_server(refuse, "127.0.0.1") as proxy:
            port = proxy.sockets[0].getsockname()[1]
            monkeypatch.setenv("https_proxy", f"http://a:b@127.0.0.1:{port}")
            monkeypatch.setenv("no_proxy", "")
            await download(f"https://127.0.0.1:{host.port}/")

    with pytest.raises(Unanswered, match="403"):
        asyncio.run(through_proxy())
    assert heads[0].startswith(b"CONNECT ") and b"Proxy-Authorization: Basic YTpi" in heads[0]
