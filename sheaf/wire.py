"""JSON from outside, read into checked types."""

from typing import Any, TypeVar

import msgspec

from sheaf.errors import BadInput

T = TypeVar("T")


def decode(data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadInput(f"{error}.") from None
    except RecursionError:
        raise BadInput("The JSON nests too deeply.") from None


def convert(values: Any, kind: type[T]) -> T:
    """Convert form, query or option values, in which numbers and booleans arrive as text."""
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"{error}.") from None
