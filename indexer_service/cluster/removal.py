"""Removing a document from every index that the rendezvous lists."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from urllib.parse import quote

import aiohttp
from yarl import URL

from indexer_service.cluster import soap_envelope
from indexer_service.cluster.directory import IndexDirectory, Indexes
from indexer_service.events import RemoveDocument, WriteRequest
from indexer_service.local import LocalIndex
from indexer_service.remote import RemoteIndex
from rendezvous_service.challenge import UntrustedServer, start_of, untrusted_session
from rendezvous_service.contact import Contact
from sheaf.client import cause_of
from sheaf.errors import SheafError, Unavailable

_FORWARD_TIMEOUT = 10
_MAX_ANSWER = 64 * 1024


class ClusterRemover:
    def __init__(self, index: LocalIndex, own_url: str, directory: IndexDirectory | None) -> None:
        self._index, self._own_url, self._directory = index, own_url, directory
        self._forwarded: set[tuple[str, str]] = set()

    async def remove(self, id: str, operation_id: str) -> bool:
        """Return whether any index had the document. Try them all before raising an error."""
        write = WriteRequest(operation_id=operation_id, operations=[RemoveDocument(id)])
        removed = (await self._index.write(write)).outcomes == ["removed"]
        if not (self._directory and self._directory.rendezvous.is_expected):
            return removed
        # Kafka already orders a replica's writes, so it need not wait for a dead rendezvous.
        is_replica = bool(self._index.store.state().log)
        if not (is_replica and self._directory.error):
            with suppress(SheafError):
                await self._directory.current()
        outage = self._directory.error
        others = self._others(self._directory.known).values()
        removed |= any(await _all([self._remove_from(replicas, id, write) for replicas in others]))
        if outage and (others or not is_replica) and not (removed and self._directory.known):
            raise Unavailable(f"{outage} Other indexers may hold the document.")
        return removed

    def _others(self, indexes: Indexes) -> Indexes:
        return {
            name: others
            for name, replicas in indexes.items()
            if name != self._index.name
            and (others := [one for one in replicas if one.server != self._own_url])
        }

    async def _remove_from(self, replicas: list[Contact], id: str, write: WriteRequest) -> bool:
        assert self._directory
        try:
            receipt = await self._directory.ask(
                replicas, lambda client: RemoteIndex(client).write_once(write)
            )
        except UntrustedServer:
            return await self._forward(replicas[0], id)
        return receipt.outcomes == ["removed"]

    async def _forward(self, contact: Contact, id: str) -> bool:
        """Forward a removal by plain REST or SOAP, without the token, to an untrusted indexer."""
        # That indexer may forward the removal back to this one: break the loop.
        if (key := (contact.server, id)) in self._forwarded:
            return False
        self._forwarded.add(key)
        try:
            async with untrusted_session(_FORWARD_TIMEOUT) as session:
                return await (_by_soap if contact.is_soap else _by_rest)(session, contact, id)
        except (aiohttp.ClientError, TimeoutError, ValueError, SheafError) as error:
            raise Unavailable(f"Cannot remove it at {contact.url}: {cause_of(error)}.") from error
        finally:
            self._forwarded.discard(key)


async def _by_rest(session: aiohttp.ClientSession, contact: Contact, id: str) -> bool:
    url = URL(f"{contact.server}/v1/indexador/{quote(id, safe='')}", encoded=True)
    async with session.delete(url, allow_redirects=False) as response:
        if response.status not in (204, 404):
            raise Unavailable(f"it answered {response.status}")
        return response.status == 204


async def _by_soap(session: aiohttp.ClientSession, contact: Contact, id: str) -> bool:
    async with session.post(
        f"{contact.server}/indexer",
        data=soap_envelope.message(soap_envelope.NAMESPACE, "remover", "arg0", [id]),
        headers={"Content-Type": soap_envelope.MEDIA_TYPE, "SOAPAction": '""'},
        allow_redirects=False,
    ) as response:
        if response.status != 200:
            raise Unavailable(f"it answered {response.status}")
        body = await start_of(response, _MAX_ANSWER)
    answer = soap_envelope.child(soap_envelope.content(body, response.charset), "return")
    if answer is None:
        raise Unavailable("its answer holds no result")
    return soap_envelope.text_of(answer).strip() in ("true", "1")


async def _all(removals: list[Awaitable[bool]]) -> list[bool]:
    results = await asyncio.gather(*removals, return_exceptions=True)
    for result in results:
        if isinstance(result, SheafError):
            raise Unavailable(f"{result} That indexer may still hold the document.")
        if isinstance(result, BaseException):
            raise result
    return [result is True for result in results]
