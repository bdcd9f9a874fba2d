"""Answers 503 while a server opens its index, which takes long if the index must be rebuilt."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import TypeVar

from sheaf_cli.serving.listener import HttpListener
from sheaf_cli.terminal import say

T = TypeVar("T")
BRIEF = 5
"""Seconds for which requests wait before the server begins to answer 503."""
_REFUSAL = "Sheaf is bringing its search index up to date, and serves once that is done."


@asynccontextmanager
async def opening(
    listener: HttpListener, index: AbstractAsyncContextManager[T]
) -> AsyncIterator[T]:
    async with AsyncExitStack() as stack:
        refusing = asyncio.create_task(_refuse(listener))
        try:
            opened = await stack.enter_async_context(index)
        finally:
            refusing.cancel()
            await asyncio.gather(refusing, return_exceptions=True)
        yield opened


async def _refuse(listener: HttpListener) -> None:
    from starlette.responses import JSONResponse

    await asyncio.sleep(BRIEF)
    say(f"{_REFUSAL} Until then it answers 503.")
    refusal = JSONResponse({"detail": _REFUSAL}, 503, {"Retry-After": "10", "Connection": "close"})
    # A copy of the socket, since uvicorn closes it on exit.
    with listener.sock.dup() as sock:
        async with replace(listener, guarded_app=refusal, sock=sock).serving():
            await asyncio.Future()
