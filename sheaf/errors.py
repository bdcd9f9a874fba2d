"""Errors that a user can act on. Each message is one sentence that names the cause."""

from typing import ClassVar

from sheaf.urlkeys import with_keys_hidden


class SheafError(Exception):
    """The base of all such errors, with the HTTP status and exit code that report it."""

    status = 500
    exit_code = 1
    headers: ClassVar[dict[str, str]] = {}

    def __str__(self) -> str:
        return with_keys_hidden(super().__str__())


class BadInput(SheafError):
    status = 400
    exit_code = 2


class NotAuthorised(SheafError):
    status = 401
    headers: ClassVar = {"WWW-Authenticate": "Bearer"}


class NotFound(SheafError):
    status = 404


class Conflict(SheafError):
    status = 409


class TooLarge(SheafError):
    status = 413


class RequestAbandoned(SheafError):
    """The client has disconnected. The status, which is nginx's, shows only in metrics."""

    status = 499


class Unavailable(SheafError):
    """Try again later. For a write, the outcome is unknown."""

    status = 503
    headers: ClassVar = {"Retry-After": "1"}


def error_for(status: int, message: str) -> SheafError:
    """The error that a server meant by an HTTP status."""
    if status in (429, 502, 504):
        return Unavailable(message)
    kinds = (BadInput, NotAuthorised, NotFound, Conflict, TooLarge, Unavailable)
    return next((kind for kind in kinds if kind.status == status), SheafError)(message)
