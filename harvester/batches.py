"""Keeps a spider's long work off the event loop, which also serves searches."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TypeVar

from sheaf.concurrency import iterate_in_thread

T = TypeVar("T")
_SECONDS = 0.1
_SMALL = 2**16


def in_thread(work: Iterator[T]) -> AsyncIterator[T]:
    return iterate_in_thread(work, _SECONDS)


async def offload_if_large(size: int, parse: Callable[..., T], *arguments: object) -> T:
    """A thread costs more than parsing a few kilobytes does."""
    return await asyncio.to_thread(parse, *arguments) if size > _SMALL else parse(*arguments)
