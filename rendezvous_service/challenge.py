"""The challenge: a discovered server must prove that it knows the token before it is trusted."""

import asyncio
import secrets

import aiohttp
import msgspec

from sheaf.client import cause_of
from sheaf.errors import Unavailable, error_for
from sheaf.tokens import proof, same_token

CHALLENGE_PATH = "/v1/challenge"
# A fixed form, so that callers cannot get any other message signed.
NONCE_PATTERN = "^[0-9a-f]{32}$"
_TIMEOUT = 5
_MAX_ANSWER = 1024


class UntrustedServer(Unavailable):
    """A server that answers, but does not show that it holds the token."""


def answer_for(token: str, nonce: str, url: str) -> str:
    # The URL is signed too, so that another server cannot relay the challenge.
    return proof(token, nonce + url)


async def challenge(url: str, token: str) -> None:
    nonce = secrets.token_hex(16)
    try:
        async with (
            untrusted_session(_TIMEOUT) as session,
            session.get(f"{url}{CHALLENGE_PATH}?nonce={nonce}", allow_redirects=False) as response,
        ):
            if isinstance(error_for(response.status, ""), Unavailable):
                raise Unavailable(f"The server at {url} answered {response.status}.")
            answer = await start_of(response, _MAX_ANSWER)
        given = msgspec.json.decode(answer, type=dict[str, str])["proof"]
    except (ValueError, KeyError, msgspec.DecodeError, aiohttp.NonHttpUrlClientError):
        given = ""
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Unavailable(f"Cannot reach the server at {url}: {cause_of(error)}.") from error
    if not same_token(given, answer_for(token, nonce, url)):
        raise UntrustedServer(
            f"The server at {url} failed the challenge: it has another token, "
            "or another --public-url."
        )


def untrusted_session(seconds: float) -> aiohttp.ClientSession:
    """A session for untrusted servers, which sends no token and decompresses nothing."""
    return aiohttp.ClientSession(
        headers={"Accept-Encoding": "identity"},
        auto_decompress=False,
        timeout=aiohttp.ClientTimeout(total=seconds),
    )


async def start_of(response: aiohttp.ClientResponse, size: int) -> bytes:
    """The first `size` bytes of a body. An untrusted server's answer may be endless."""
    try:
        return await response.content.readexactly(size)
    except asyncio.IncompleteReadError as whole:
        return whole.partial
