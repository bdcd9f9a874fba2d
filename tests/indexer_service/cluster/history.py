"""Checks that what clients saw fits one serial order. It knows nothing of Kafka or the store.

Each id is checked alone, which is enough: linearizability holds for a whole if it holds for
each part. A write that was lost or applied twice leaves some later answer without an order.
"""

from collections import defaultdict
from dataclasses import dataclass

_IMPOSSIBLE = object()


@dataclass(frozen=True)
class Call:
    client: str
    kind: str
    """add, remove or read."""
    id: str
    url: str | None
    """What an add wrote, or what a read found."""
    status: int
    start: float
    """When it was first sent, and `end` when its last retry was answered."""
    end: float


def violations(history):
    """The ids whose calls fit no order, each with its calls."""
    by_id = defaultdict(list)
    for call in history:
        by_id[call.id].append(call)
    return {id: calls for id, calls in by_id.items() if not _has_order(calls)}


def _has_order(calls):
    """Tries every interleaving that keeps each client's own order and does not reverse time."""
    by_client = defaultdict(list)
    for call in sorted(calls, key=lambda call: call.end):
        by_client[call.client].append(call)
    lanes = list(by_client.values())
    untried = [((0,) * len(lanes), None)]
    seen = set(untried)
    while untried:
        places, held = untried.pop()
        heads = {n: lanes[n][place] for n, place in enumerate(places) if place < len(lanes[n])}
        if not heads:
            return True
        first_end = min(call.end for call in heads.values())
        for n, call in heads.items():
            if call.start <= first_end and (after := _step(held, call)) is not _IMPOSSIBLE:
                state = (*places[:n], places[n] + 1, *places[n + 1 :]), after
                if state not in seen:
                    seen.add(state)
                    untried.append(state)
    return False


def _step(held, call):
    match call.kind, call.status, held is not None:
        case "add", 204, False:
            return call.url
        case "remove", 204, True:
            return None
        case ("add", 409, True) | ("remove", 404, False):
            return held
        case "read", 200, _ if call.url == held:
            return held
    return _IMPOSSIBLE
