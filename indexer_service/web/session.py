"""The owner's session cookie and login link. Neither contains the owner's token."""

import secrets
import time

from fastapi import Request

from sheaf.server import app as web
from sheaf.tokens import fingerprint, proof, same_token

OWNER_COOKIE = "sheaf_owner"
SESSION_SECONDS = 12 * 3600
TICKET_SECONDS = 3600
_CLOCK_SKEW = 300


def new_session(token: str, seconds: int = SESSION_SECONDS) -> str:
    """A cookie value. It is signed, not stored, so it works after a restart and on any replica."""
    claim = f"{int(time.time()) + seconds}.{secrets.token_hex(12)}"
    return f"{claim}.{_signature(token, 'session', claim)}"


def has_owner_session(request: Request) -> bool:
    claim, _, signature = request.cookies.get(OWNER_COOKIE, "").rpartition(".")
    return (
        bool(claim)
        and same_token(signature, _signature(web.server_of(request).token, "session", claim))
        # The upper limit refuses a session that was made while the clock was far ahead.
        and 0 < int(claim.partition(".")[0]) - time.time() <= SESSION_SECONDS + _CLOCK_SKEW
    )


def form_key(request: Request) -> str:
    """The CSRF token, which shows that a form came from a page of this session."""
    return _signature(web.server_of(request).token, "form", request.cookies.get(OWNER_COOKIE, ""))


def _signature(token: str, purpose: str, message: str) -> str:
    # Not keyed by the token itself: servers sign anybody's challenge with that.
    return proof(fingerprint(f"{purpose}\n{token}"), message)


class LoginTickets:
    """The tickets in login links. Each works once, so one found in a log later is worthless."""

    def __init__(self) -> None:
        self._deadlines: dict[str, float] = {}

    def issue(self, seconds: int = TICKET_SECONDS) -> str:
        ticket = secrets.token_hex(16)
        self._deadlines[fingerprint(ticket)] = time.time() + seconds
        return ticket

    def redeem(self, ticket: str) -> bool:
        return time.time() < self._deadlines.pop(fingerprint(ticket), 0)
