"""Ctrl-C and SIGTERM cancel a command, which may then finish what it has begun."""

import asyncio
import os
import signal
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import uvloop


def run_until_signalled(command: Coroutine[Any, Any, int | None]) -> int | None:
    async def main() -> int | None:
        task, loop = asyncio.create_task(command), asyncio.get_running_loop()

        def stop() -> None:
            task.cancel()
            # Exiting is safe at any point, so a second signal ends the process at once.
            for number in (signal.SIGINT, signal.SIGTERM):
                loop.add_signal_handler(number, os._exit, 1)

        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stop)
        try:
            return await task
        except asyncio.CancelledError:
            return 1

    return uvloop.run(main())


async def until_signalled() -> None:
    with suppress(asyncio.CancelledError):
        await asyncio.Event().wait()
    forgive_cancellation()


def forgive_cancellation() -> None:
    """Clear the task's cancellation, so that timeouts and task groups work during shutdown."""
    if task := asyncio.current_task():
        task.uncancel()
