"""A DNS resolver that refuses private addresses for a once public name (DNS rebinding)."""

import ipaddress
import socket
from sqlite3 import Connection

from aiohttp import ThreadedResolver
from aiohttp.abc import AbstractResolver, ResolveResult

from harvester.visit import HostDown
from sheaf.database import transaction


def is_public(address: str) -> bool:
    parsed = ipaddress.ip_address(address)
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_global


class DnsResolver(AbstractResolver):
    def __init__(self, database: Connection) -> None:
        self._database = database
        self.resolver: AbstractResolver = ThreadedResolver()

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await self.resolver.resolve(host, port, family)
        public = [one for one in found if is_public(one["host"])]
        was_public = self._database.execute(
            "SELECT 1 FROM public WHERE name = ?", (host,)
        ).fetchone()
        if was_public and not public:
            raise HostDown(
                f"{host} was a public host and now leads to a private address: if it has really "
                "moved there, give its URL again with 'sheaf tasks change TASK --address URL'."
            )
        if public and not was_public:
            with transaction(self._database):
                self._database.execute("INSERT OR IGNORE INTO public VALUES (?)", (host,))
        return public or found

    async def leads_to_public(self, host: str) -> bool:
        try:
            return all(
                is_public(one["host"]) for one in await self.resolve(host, 0, socket.AF_UNSPEC)
            )
        except (OSError, UnicodeError, HostDown):
            return False

    async def judge_anew(self, host: str) -> None:
        """Forget that a name was public and resolve it again, since the user says it has moved."""
        with transaction(self._database):
            marked = self._database.execute("DELETE FROM public WHERE name = ?", (host,)).rowcount
        if marked:  # Requests on a connection that is still open would not resolve it again.
            await self.leads_to_public(host)

    async def close(self) -> None:
        await self.resolver.close()
