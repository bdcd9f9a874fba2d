"""Finding the rendezvous: the word "rendezvous" goes to a group, and its URL comes back."""

import asyncio
import socket
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from ipaddress import IPv4Address
from typing import Any

from sheaf.errors import BadInput, Unavailable

QUESTION = b"rendezvous"
_IP_MULTICAST_ALL = 49  # A Linux option that the socket module does not define.


@dataclass(frozen=True)
class MulticastGroup:
    address: str
    port: int
    interface: str

    def __str__(self) -> str:
        return f"{self.address}:{self.port}"


def group_for(typed: str, host: str) -> MulticastGroup | None:
    """Reads GROUP:PORT, GROUP:PORT@INTERFACE or "off". The interface defaults to the host's."""
    if typed.strip().lower() == "off":
        return None
    where, _, interface = typed.strip().partition("@")
    address, _, port = where.partition(":")
    try:
        if IPv4Address(address).is_multicast and 0 < int(port) < 2**16:
            return MulticastGroup(address, int(port), _interface_of(interface or host))
    except ValueError:
        pass
    raise BadInput("--multicast takes a group and port such as 239.255.20.17:6969, or off.")


def _interface_of(host: str) -> str:
    if ":" in host:
        return "0.0.0.0" if host == "::" else "127.0.0.1"
    try:
        return socket.gethostbyname(host)
    except OSError:
        raise BadInput(f"Cannot multicast from {host}: it has no IPv4 address.") from None


@asynccontextmanager
async def answering(group: MulticastGroup, url: str) -> AsyncIterator[None]:
    def listen(sock: socket.socket) -> None:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if sys.platform == "linux":
            # Otherwise the socket gets the group's datagrams from every interface.
            sock.setsockopt(socket.IPPROTO_IP, _IP_MULTICAST_ALL, 0)
        sock.bind((group.address, group.port))
        membership = socket.inet_aton(group.address) + socket.inet_aton(group.interface)
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)

    def answer(data: bytes, sender: Any) -> None:
        if data.strip() == QUESTION:
            transport.sendto(url.encode(), sender)

    async with _endpoint(group, listen, answer) as transport:
        yield


@asynccontextmanager
async def asking(group: MulticastGroup, heard: Callable[[str], None]) -> AsyncIterator[None]:
    """Send one discovery datagram, and pass each answer to `heard` until the block ends."""

    def ask(sock: socket.socket) -> None:
        sock.bind((group.interface, 0))
        interface = socket.inet_aton(group.interface)
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, interface)
        sock.sendto(QUESTION, (group.address, group.port))

    async with _endpoint(group, ask, lambda data, _: heard(data.decode(errors="replace").strip())):
        yield


@asynccontextmanager
async def _endpoint(
    group: MulticastGroup,
    prepare: Callable[[socket.socket], None],
    receive: Callable[[bytes, Any], None],
) -> AsyncIterator[asyncio.DatagramTransport]:
    class Receiver(asyncio.DatagramProtocol):
        def datagram_received(self, data: bytes, addr: Any) -> None:
            receive(data, addr)

    with ExitStack() as unless_handed_over:
        sock = unless_handed_over.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        try:
            prepare(sock)
        except OSError as error:
            raise Unavailable(
                f"Cannot use the multicast group {group} on {group.interface}: {error.strerror}."
            ) from None
        unless_handed_over.pop_all()
    transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(Receiver, sock=sock)
    try:
        yield transport
    finally:
        transport.close()
