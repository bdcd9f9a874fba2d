"""What `itertools` lacks in Python 3.11."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def batched(items: Iterable[T], size: int) -> Iterator[tuple[T, ...]]:
    each = iter(items)
    return iter(lambda: tuple(islice(each, size)), ())
