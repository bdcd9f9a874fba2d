"""What members read from each other is understood or refused, whatever it is."""

import asyncio
import json
import re
import socket
from contextlib import closing, suppress
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from indexer_service.cluster import merging, snapshot
from indexer_service.cluster.kafka.cursor import TopicCursor, TopicDiverged
from indexer_service.cluster.kafka.topic import KafkaRecord, KafkaTopic
from indexer_service.search.model import SearchRequest
from indexer_service.storage.store import DocumentStore
from rendezvous_service import multicast
from rendezvous_service.client import discover
from rendezvous_service.contact import Contact
from rendezvous_service.known_indexes import KnownIndexes
from rendezvous_service.leases import LeaseTable
from sheaf import wire
from sheaf.errors import BadInput, SheafError, Unavailable
from tests.indexer_service.cluster.garbling import garbled, strung, values, words
from tests.indexer_service.cluster.rig import free_group
from tests.indexer_service.cluster.stranger import stranger
from tests.support.command import TOKEN
from tests.support.index_fixture import IndexFixture, post

EVENT = b'{"version":1,"operation_id":"a","operations":[{"type":"put","document":{"url":"u"}}]}'


@given(
    strung("http://", "/indexer", "?wsdl", "/v1/indexador"),
    st.dictionaries(st.sampled_from(["type", "index", "absent"]), values),
)
def test_a_contact_is_refused_or_outlives_a_restart(tmp_path_factory, url, attributes):
    path = tmp_path_factory.getbasetemp() / "roll.json"
    path.unlink(missing_ok=True)
    try:
        contact = wire.decode(json.dumps({"url": url, "attributes": attributes}).encode(), Contact)
    except BadInput:
        return
    LeaseTable(10, known_indexes=KnownIndexes(path)).register("id", contact)
    restarted = LeaseTable(10, known_indexes=KnownIndexes(path))
    missed = [lease.contact.server for lease in restarted.current(absent=True)]
    assert missed == [contact.server] * ("index" in attributes)
    for server in missed:
        restarted.retire(server)
    assert KnownIndexes(path).contacts == []


@given(garbled(b"rendezvous"))
def test_no_datagram_stops_the_answers(datagram):
    async def asked(group):
        answers = asyncio.Queue()
        async with multicast.answering(group, "the URL"):
            with socket.socket(type=socket.SOCK_DGRAM) as sock:
                interface = socket.inet_aton(group.interface)
                sock.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, interface)
                sock.sendto(datagram, (group.address, group.port))
            async with multicast.asking(group, answers.put_nowait):
                return await asyncio.wait_for(answers.get(), 60)

    assert asyncio.run(asked(multicast.group_for(free_group(), "127.0.0.1"))) == "the URL"


@pytest.fixture(scope="module")
def impostor():
    with stranger(lambda *_: server.answer) as server:
        yield server


@given(
    strung("/", "%", "?", "#", "[", "\\", ".."),
    st.sampled_from([200, 204, 302, 404, 500]),
    garbled(b'{"proof": "00ff"}', b'{"detail": "no"}', b"[" * 2000),
)
def test_no_answer_passes_the_challenge_by_chance(impostor, monkeypatch, path, status, body):
    async def found(group):
        async with multicast.answering(group, f"{impostor.url}/{path}/v1/contactos"):
            return await discover(group, TOKEN)

    monkeypatch.setattr("rendezvous_service.client._LISTENING", 0.01)
    impostor.answer = status, body
    with pytest.raises(Unavailable):
        asyncio.run(found(multicast.group_for(free_group(), "127.0.0.1")))


@given(garbled(EVENT, EVENT.replace(b":1,", b":2,"), b'{"operations":' + b"[" * 5000))
def test_a_record_is_applied_or_stops_the_replica_where_it_is(value):
    cursor = TopicCursor("log", 5, "last")
    try:
        event = cursor.advance(
            KafkaTopic("topic", "cluster", None, None), KafkaRecord(5, "log", value)
        )
    except TopicDiverged:
        assert cursor == TopicCursor("log", 5, "last")
    else:
        assert cursor == TopicCursor("log", 6, event.operation_id)


@pytest.fixture(scope="module")
def shelves(tmp_path_factory):
    """Two partial indexes, and one that holds the documents of both."""
    posts = [
        post(f"p{n}", f"tide {n}", author=f"Dock {n % 7}", date=f"{2000 + n % 9}-01-01T00:{n:02}")
        for n in range(40)
    ]
    with (
        IndexFixture(tmp_path_factory.mktemp("one")) as one,
        IndexFixture(tmp_path_factory.mktemp("other")) as other,
        IndexFixture(tmp_path_factory.mktemp("whole")) as whole,
    ):
        for indexer, share in (one, posts[:15]), (other, posts[15:]), (whole, posts):
            indexer.write(*share)
        yield one, other, whole


@given(
    st.builds(
        SearchRequest,
        q=st.sampled_from(["", "tide", "after:2004", "none"]),
        sort=st.sampled_from(["newest", "oldest"]),
        offset=st.integers(0, 45),
        limit=st.integers(0, 45),
        cursor=st.just("") | words,
        facets=st.booleans(),
    )
)
def test_partial_indexes_give_the_page_that_one_index_would(shelves, search):
    *parts, whole = shelves

    async def ask(one, request):
        return await asyncio.to_thread(one.do, one.index.search(request))

    indexes = {str(number): partial(ask, one) for number, one in enumerate(parts)}
    try:
        merged = asyncio.run(merging.search_all(search, indexes, {}))
    except BadInput:
        assert search.cursor
    else:
        wanted = whole.do(whole.index.search(search))
        assert (merged.total, merged.hits, merged.facets) == (
            wanted.total,
            wanted.hits,
            wanted.facets,
        )


@pytest.fixture(scope="module")
def sound(shelves):
    with snapshot.take(shelves[0].index.store) as file:
        return file.read()


@given(st.data())
def test_a_damaged_snapshot_is_refused_or_has_lost_no_document(shelves, sound, tmp_path, data):
    damaged = bytearray(sound)
    used = [byte.start() for byte in re.finditer(rb"[^\0]", sound)]
    for at, byte in data.draw(
        st.lists(st.tuples(st.sampled_from(used), st.integers(0, 255)), max_size=3)
    ):
        damaged[at] = byte
    for leftover in tmp_path.iterdir():
        leftover.unlink()
    (tmp_path / "store.db").write_bytes(
        damaged[: data.draw(st.none() | st.integers(0, len(sound)))]
    )
    with closing(DocumentStore(tmp_path / "store.db")) as copy, suppress(SheafError):
        snapshot.check(copy, "")
        assert [one for _, one in copy.written_after(0)] == [
            one for _, one in shelves[0].index.store.written_after(0)
        ]
