"""Anyone can answer a multicast, so a discovered server gets the token only if it has it."""

import asyncio
import secrets

import aiohttp
import msgspec

from sheaf.client import Client
from sheaf.errors import SheafError, Unavailable
from sheaf.tokens import proof, same_token

CHALLENGE_PATH = "/v1/challenge"
# Its fixed form keeps callers from having any other message signed.
NONCE_PATTERN = "^[0-9a-f]{32}$"
_PATIENCE = 5
_MAX_ANSWER = 1024


class Stranger(Unavailable):
    """A server that answers, but does not show that it holds the token."""


def answer_for(token: str, nonce: str, url: str) -> str:
    # With the URL in it, an answer is of no use to a server that relays the question.
    return proof(token, nonce + url)


async def challenge(url: str, token: str) -> None:
    nonce = secrets.token_hex(16)
    try:
        async with (
            asyncio.timeout(_PATIENCE),
            Client(url, "") as client,
            client.open("GET", CHALLENGE_PATH, nonce=nonce) as response,
        ):
            answer = await start_of(response, _MAX_ANSWER)
            given = msgspec.json.decode(answer, type=dict[str, str])["proof"]
    except TimeoutError:
        raise Unavailable(f"The server at {url} did not answer in time.") from None
    except Unavailable:
        raise
    except (SheafError, ValueError, KeyError, msgspec.DecodeError):
        given = ""
    if not same_token(given, answer_for(token, nonce, url)):
        raise Stranger(
            f"The server at {url} failed the challenge: it has another token, "
            "or another --public-url."
        )


async def start_of(response: aiohttp.ClientResponse, size: int) -> bytes:
    """A stranger's answer may have no end."""
    try:
        return await response.content.readexactly(size)
    except asyncio.IncompleteReadError as whole:
        return whole.partial
