"""The owner's token, and lesser tokens that are stored only as fingerprints."""

import hashlib
import hmac
import secrets

MEMBER_HEADER = "Sheaf-Member"
"""Marks a request that one member of a cluster makes for its client, and that goes no further."""


def new_token() -> str:
    return secrets.token_hex(24)


def fingerprint(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def same_token(given: str, expected: str) -> bool:
    return hmac.compare_digest(fingerprint(given), fingerprint(expected))


def proof(token: str, message: str) -> str:
    """An HMAC of the message, which proves knowledge of the token without revealing it."""
    return hmac.new(token.encode(), message.encode(errors="replace"), "sha256").hexdigest()


def member_proof(token: str) -> str:
    """The value of `MEMBER_HEADER`. It grants no access to anything."""
    return proof(token, MEMBER_HEADER)
