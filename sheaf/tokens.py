"""The owner's token, and lesser tokens that are stored only as fingerprints."""

import hashlib
import hmac
import secrets


def new_token() -> str:
    return secrets.token_hex(24)


def fingerprint(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def same_token(given: str, expected: str) -> bool:
    return hmac.compare_digest(fingerprint(given), fingerprint(expected))


def proof(token: str, message: str) -> str:
    """An HMAC of the message, which proves knowledge of the token without revealing it."""
    return hmac.new(token.encode(), message.encode(errors="replace"), "sha256").hexdigest()
