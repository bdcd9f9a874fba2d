"""A detached process that does slow upkeep on a store, and may outlive the one that starts it."""

import logging
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

log = logging.getLogger(__name__)


class BackgroundProcess:
    """Runs a module on a store's path, one run at a time, and waits a while after a failure."""

    def __init__(self, module: str, store: Path, retry_seconds: float, failure: str) -> None:
        self._command = [sys.executable, "-P", "-m", module, str(store)]
        self._retry_seconds, self._failure = retry_seconds, failure
        self._process: subprocess.Popen[bytes] | None = None
        self._not_before = 0.0

    def start_if(self, is_due: Callable[[], bool]) -> bool:
        """Gives whether a run was started."""
        if self._process and self._process.poll() is None:
            return False
        if self._process and self._process.returncode:
            log.warning(self._failure)
            self._not_before = time.monotonic() + self._retry_seconds
        self._process = None
        if time.monotonic() < self._not_before or not is_due():
            return False
        null = subprocess.DEVNULL
        self._process = subprocess.Popen(
            self._command, stdin=null, stdout=null, stderr=null, start_new_session=True
        )
        return True
