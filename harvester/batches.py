"""Keeps a spider's long work off the event loop, which also serves searches."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TypeVar

from sheaf.concurrency import in_turns

T = TypeVar("T")
_SECONDS = 0.1
_SMALL = 2**16


def in_thread(work: Iterator[T]) -> AsyncIterator[T]:
    return in_turns(work, _SECONDS)


async def aside(size: int, parse: Callable[..., T], *arguments: object) -> T:
    """A thread costs more than parsing a few kilobytes does."""
    return await asyncio.to_thread(parse, *arguments) if size > _SMALL else parse(*arguments)
