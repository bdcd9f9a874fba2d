"""The contact server's HTTP interface, and the challenge that every member answers."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from msgspec import Struct

from rendezvous_service.challenge import CHALLENGE_PATH, NONCE_PATTERN, answer_for
from rendezvous_service.contact import CONTACTS_PATH, LEASE_HEADER, UPTIME_HEADER, Contact, Lease
from rendezvous_service.leases import LeaseTable
from sheaf.errors import BadInput
from sheaf.server import app as web
from sheaf.server.openapi import json_answer

MAX_CONTACT = 16 * 1024
Id = Annotated[str, Path(min_length=1, max_length=1024)]

challenge_router = APIRouter(tags=["cluster"])
_router = APIRouter(tags=["contacts"])
_ONE = CONTACTS_PATH + "/{id:path}"


class ChallengeAnswer(Struct):
    proof: str


def serve_contacts(app: web.ServerApp, leases: LeaseTable) -> None:
    app.add_parts(leases)
    app.include_router(_router)


@challenge_router.get(CHALLENGE_PATH, responses=json_answer(ChallengeAnswer))
async def challenge(
    request: Request, nonce: Annotated[str, Query(pattern=NONCE_PATTERN)]
) -> Response:
    """HMAC-SHA256(token, nonce + this server's URL), as proof that the server holds the token."""
    server = web.server_of(request)
    return web.answer(ChallengeAnswer(answer_for(server.token, nonce, server.url)))


@_router.get(CONTACTS_PATH, responses=json_answer(list[Contact]))
async def contacts(request: Request, absent: bool = False) -> Response:
    """Every contact with a current lease; with `absent`, also expected indexes that are down."""
    leases = _leases(request)
    listed = [lease.contact for lease in leases.current(absent=absent)]
    return web.answer(listed, headers={UPTIME_HEADER: f"{leases.uptime:.3f}"})


@_router.get("/v1/leases", dependencies=web.OWNER, responses=json_answer(list[Lease]))
async def current_leases(request: Request, absent: bool = False) -> Response:
    """Every contact, with the seconds left of its lease."""
    return web.answer(_leases(request).current(absent=absent))


@_router.delete("/v1/leases", status_code=204, dependencies=web.OWNER)
async def retire(request: Request, url: str) -> None:
    """Stop expecting the absent indexer at `url` and its documents; 404 if there is none."""
    _leases(request).retire(url.rstrip("/"))


@_router.post(_ONE, status_code=204, dependencies=web.OWNER_UNLESS_NO_AUTH)
async def register(request: Request, id: Id) -> Response:
    """Register `{url, attributes{}}`; 409 if the id is taken, which renews its lease."""
    contact = await web.read_json(request, Contact, MAX_CONTACT)
    if not contact.url.strip():
        raise BadInput("A contact needs a url.")
    _leases(request).register(id, contact)
    return _granted(request)


@_router.put(_ONE, status_code=204, dependencies=web.OWNER_UNLESS_NO_AUTH)
async def renew(request: Request, id: Id) -> Response:
    """Renew a lease; 404 if it has run out."""
    _leases(request).renew(id)
    return _granted(request)


@_router.delete(_ONE, status_code=204, dependencies=web.OWNER_UNLESS_NO_AUTH)
async def deregister(request: Request, id: Id, returning: bool = False) -> None:
    """Remove a contact; 404 if there is none. With `returning`, its index stays expected."""
    _leases(request).deregister(id, returning=returning)


def _leases(request: Request) -> LeaseTable:
    return web.app_of(request).part(LeaseTable)


def _granted(request: Request) -> Response:
    return Response(status_code=204, headers={LEASE_HEADER: f"{_leases(request).seconds:g}"})
