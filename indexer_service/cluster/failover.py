"""Asking one replica of an index, and the next if that one fails."""

import random
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from indexer_service.cluster.directory import Directory
from rendezvous_service.challenge import Stranger
from rendezvous_service.contact import Contact
from sheaf.client import Client
from sheaf.errors import Unavailable

T = TypeVar("T")


async def ask_any(
    directory: Directory, replicas: Sequence[Contact], question: Callable[[Client], Awaitable[T]]
) -> T:
    """The replica that answered last goes first: it has seen this client's own writes."""
    urls = random.sample([contact.server for contact in replicas], len(replicas))
    urls.sort(key=lambda url: url not in directory.favourites)
    failures = []
    for url in urls:
        try:
            answer = await directory.ask(url, question)
        except Unavailable as error:
            directory.favourites.discard(url)
            failures.append(error if url in str(error) else Unavailable(f"{url}: {error}"))
        else:
            directory.favourites.add(url)
            return answer
    if not failures:
        raise Unavailable("The rendezvous lists no replica of the index.")
    kind = Stranger if all(isinstance(one, Stranger) for one in failures) else Unavailable
    raise kind(" ".join(map(str, failures)))
