"""Logs the progress of a long build of the search index."""

import logging
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

T = TypeVar("T")
FIRST_AFTER, THEN_EVERY = 2, 10
log = logging.getLogger(__name__)


def reported(documents: Iterable[T], total: int) -> Iterator[T]:
    began = time.monotonic()
    due = began + FIRST_AFTER
    for done, document in enumerate(documents, 1):
        yield document
        if (now := time.monotonic()) >= due:
            due = now + THEN_EVERY
            left = timedelta(seconds=round((now - began) * (total - done) / done))
            log.info("Building the search index: %d of %d documents, %s left.", done, total, left)
