"""Returns freed memory to the system. glibc would otherwise keep each thread's peak for good."""

import asyncio
import ctypes

_EVERY_SECONDS = 10


async def keep_trimming() -> None:
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while trim:
        await asyncio.sleep(_EVERY_SECONDS)
        await asyncio.to_thread(trim, ctypes.c_size_t(0))
