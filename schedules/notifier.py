"""Tells a command or a webhook, once, that a task is held, keeps failing or has recovered."""

import asyncio
import logging
import os
import re
import shlex
from contextlib import suppress

import aiohttp
import msgspec

from harvester.sync.results import RunResult
from harvester.task import is_url
from harvester.task_store import TaskStore
from schedules.health import error_of
from sheaf.errors import BadInput

TIMEOUT = 20
_SECRET = re.compile(r"SHEAF_\w*(TOKEN|PASSWORD|HEADER)")
log = logging.getLogger(__name__)


class Notifier:
    def __init__(self, task_store: TaskStore, target: str) -> None:
        self._task_store = task_store
        self._target = target
        try:
            self._command = [] if is_url(target) else shlex.split(target)
        except ValueError as error:
            raise BadInput(f"Cannot read the notify command: {error}.") from None

    async def after_run(self, result: RunResult) -> None:
        task = self._task_store.task(result.task)
        task_state = self._task_store.task_state(result.task)
        event, sentence = error_of(task, task_state, result)
        if event == task_state.told or not (event or result.status == "complete"):
            return
        notice = {
            "event": event or "recovered",
            "task": task.name,
            "text": f"{task.name}: {sentence or 'It has recovered.'}",
            "run": msgspec.structs.replace(result, errors=result.errors[:10], plan=[]),
        }
        try:
            async with asyncio.timeout(TIMEOUT):
                await (self._call if self._command else self._post)(msgspec.json.encode(notice))
        except (OSError, ValueError, aiohttp.ClientError) as error:
            # A webhook's URL is a secret, and the error's text would hold it.
            cause = getattr(error, "strerror", None) or type(error).__name__
            log.warning("%s: notifying failed (%s); the next run tries again.", task.name, cause)
        else:
            self._task_store.amend(task.name, told=event)

    async def _post(self, notice: bytes) -> None:
        headers = {"Content-Type": "application/json"}
        async with (
            aiohttp.ClientSession(trust_env=True, headers=headers) as session,
            session.post(self._target, data=notice, allow_redirects=False) as response,
        ):
            if response.status >= 300:
                raise OSError(0, f"it answered {response.status}")

    async def _call(self, notice: bytes) -> None:
        """Run the command without a shell, with the notice on its standard input."""
        environment = {name: value for name, value in os.environ.items() if not _SECRET.match(name)}
        process = await asyncio.create_subprocess_exec(
            *self._command, stdin=asyncio.subprocess.PIPE, stdout=2, env=environment
        )
        try:
            await process.communicate(notice + b"\n")
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        if process.returncode:
            raise OSError(0, f"exit status {process.returncode}")
