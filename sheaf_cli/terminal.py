"""Results go to standard output and all else to standard error. Harvested text stays text."""

import json
import logging
import re
import signal
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from sheaf.dates import iso_at
from sheaf.urlkeys import with_keys_hidden

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """The text with control characters replaced, so that a terminal cannot act on them."""
    return _CONTROLS.sub(" ", text).encode(errors="replace").decode()


class _LogHandler(logging.Handler):
    as_json = False

    def emit(self, record: logging.LogRecord) -> None:
        # A command's own messages, such as the login link, keep their keys.
        shown = str if record.name == "sheaf" else with_keys_hidden
        if self.as_json:
            entry = {"time": iso_at(record.created), "level": record.levelname.lower()}
            entry |= {"logger": record.name, "message": shown(self.format(record))}
            lines = [json.dumps(entry | getattr(record, "fields", {}))]
        else:
            lines = self.format(record).split("\n") if record.exc_info else [record.getMessage()]
            lines = [*map(shown, lines)]
        with suppress(OSError):  # A full disk or a closed pipe must not stop the work.
            print(*map(harmless, lines), sep="\n", file=sys.stderr, flush=True)


def log_as(*, json: bool) -> None:
    handler = _LogHandler()
    handler.as_json = json
    logging.basicConfig(format="%(message)s", level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)


def say(message: str) -> None:
    logging.getLogger("sheaf").info("%s", message)


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def agrees(question: str) -> bool:
    """Asks the user at the terminal. Only a typed yes counts."""
    print(f"{harmless(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    # The event loop would put off Ctrl-C until a line had been typed.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return sys.stdin.readline().strip().lower() in ("y", "yes")
    except KeyboardInterrupt:
        return False
    finally:
        signal.signal(signal.SIGINT, handler)


def show(line: str) -> None:
    encoding = sys.stdout.encoding
    print(harmless(line).encode(encoding, "replace").decode(encoding), flush=True)


def show_json(value: Any) -> None:
    text = msgspec.json.encode(value).decode()
    sys.stdout.buffer.write(_CONTROLS.sub(lambda c: f"\\u{ord(c[0]):04x}", text).encode() + b"\n")
    sys.stdout.flush()


def show_table(rows: Iterable[Sequence[object]]) -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        show("  ".join(map(str.ljust, row, widths)).rstrip())
