"""Results go to standard output and all else to standard error. Harvested text stays text."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Without anything that a terminal would obey."""
    return _CONTROLS.sub(" ", text).encode(errors="replace").decode()


def say(message: str) -> None:
    print(harmless(message), file=sys.stderr, flush=True)


def show(line: str) -> None:
    print(harmless(line), flush=True)


def show_json(value: Any) -> None:
    text = msgspec.json.encode(value).decode()
    sys.stdout.buffer.write(_CONTROLS.sub(lambda c: f"\\u{ord(c[0]):04x}", text).encode() + b"\n")
    sys.stdout.flush()


def show_table(rows: Iterable[Sequence[object]]) -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        show("  ".join(map(str.ljust, row, widths)).rstrip())
