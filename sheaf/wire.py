"""JSON from outside, read into checked types."""

import re
from typing import Any, TypeVar

import msgspec

from sheaf.errors import BadInput

T = TypeVar("T")


def decode(data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"), type=kind)
    except msgspec.ValidationError as error:
        raise _refusal(error, kind) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        place = re.search(r"\(byte (\d+)\)", str(error))
        fault = f"has a mistake near byte {place[1]}" if place else "is cut off, or is not UTF-8"
        raise BadInput(f"The JSON {fault}.") from None
    except RecursionError:
        raise BadInput("The JSON nests too deeply.") from None


def convert(values: Any, kind: type[T]) -> T:
    """Convert form, query or option values, in which numbers and booleans arrive as text."""
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        raise _refusal(error, kind) from None


def _refusal(error: msgspec.ValidationError, kind: Any) -> BadInput:
    from sheaf.refusals import msgspec_refusal  # Slow to load, and seldom needed.

    return BadInput(msgspec_refusal(str(error), kind))
