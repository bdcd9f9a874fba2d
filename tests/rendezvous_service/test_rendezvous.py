import asyncio
import socket

import pytest

from rendezvous_service import multicast
from rendezvous_service.challenge import UntrustedServer
from rendezvous_service.client import discover
from rendezvous_service.contact import Contact
from rendezvous_service.leases import MAX_CONTACTS, LeaseTable
from sheaf.errors import BadInput, Conflict, NotFound, TooLarge
from tests.indexer_service.cluster.rig import ClusterRig, free_group
from tests.indexer_service.cluster.stranger import stranger
from tests.support.command import TOKEN, eventually

CONTACT = {"url": "http://127.0.0.1:9", "attributes": {"type": "soap", "weight": 2}}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with ClusterRig(tmp_path_factory.mktemp("rendezvous")) as rig:
        rig.start_rendezvous("--lease", 600).wait()
        yield rig


def test_the_three_calls_and_renewal(rig):
    owner, anonymous = rig.rendezvous.owner, rig.rendezvous.anonymous
    assert anonymous.get("/v1/contactos").json() == []
    assert owner.put("/v1/contactos/one").status_code == 404
    assert owner.post("/v1/contactos/one", json=CONTACT).status_code == 204
    assert owner.post("/v1/contactos/one", json={"url": "other"}).status_code == 409
    assert owner.put("/v1/contactos/one").status_code == 204
    for method in ("POST", "PUT", "DELETE"):
        assert anonymous.request(method, "/v1/contactos/one", json=CONTACT).status_code == 401
    assert anonymous.get("/v1/contactos").json() == [CONTACT]
    assert owner.delete("/v1/contactos/one").status_code == 204
    assert owner.delete("/v1/contactos/one").status_code == 404


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 400),
        (b"null", 400),
        (b'{"url": " "}', 400),
        (b'{"url": "u", "attributes": []}', 400),
        (b'{"url": "u", "attributes": {"a": %s}}' % (b"[" * 900 + b"]" * 900), 400),
        (b'{"url": "%s"}' % (b"u" * 20_000), 413),
    ],
    ids=range(6),
)
def test_a_bad_contact_is_refused(rig, body, status):
    assert rig.rendezvous.owner.post("/v1/contactos/bad", content=body).status_code == status
    assert rig.listed() == set()


def test_a_lease_runs_out_unless_it_is_renewed():
    now = 0
    leases = LeaseTable(10, lambda: now)
    for id in ("silent", "renewed", "repeated"):
        leases.register(id, Contact(id))
    now = 9.9
    leases.renew("renewed")
    with pytest.raises(Conflict):
        leases.register("repeated", Contact("ignored"))
    assert len(leases.current()) == 3
    now = 10
    assert [lease.contact.url for lease in leases.current()] == ["renewed", "repeated"]
    with pytest.raises(NotFound):
        leases.renew("silent")
    with pytest.raises(TooLarge):
        for number in range(MAX_CONTACTS):
            leases.register(str(number), Contact("u"))


def test_an_index_is_absent_only_when_it_has_no_replica_left():
    def absent():
        return [one.contact.url for one in leases.current(absent=True) if one.contact.is_absent]

    now = 0
    leases = LeaseTable(10, lambda: now)
    leases.register("plain", Contact("plain"))
    for name in "abc":
        leases.register(name, Contact(name, {"index": "shared"}))
    leases.deregister("c")
    leases.deregister("b", returning=True)
    assert absent() == []
    with pytest.raises(NotFound):
        leases.retire("a")
    now = 10
    assert (absent(), leases.current()) == (["b"], [])
    leases.register("b", Contact("b", {"index": "migrated"}))
    assert absent() == []


def test_a_multicast_is_answered_with_the_bare_url(rig):
    address, port = rig.group.split(":")
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.settimeout(30)
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton("127.0.0.1"))
        sock.sendto(b"rendezvous", (address, int(port)))
        assert sock.recv(1000).decode() == f"{rig.rendezvous.url}/v1/contactos"


@pytest.mark.parametrize("typed", ["", "239.255.20.17", "127.0.0.1:6969", "239.0.0.1:0", "a:b"])
def test_a_bad_group_is_refused(typed):
    with pytest.raises(BadInput):
        multicast.group_for(typed, "127.0.0.1")


def test_an_impostor_gets_no_token_even_by_relaying_the_challenge(rig):
    def relay(method, path, body):
        return 200, rig.rendezvous.anonymous.get(path).content

    async def find(group):
        group = multicast.group_for(group, "127.0.0.1")
        async with multicast.answering(group, f"{impostor.url}/v1/contactos"):
            return await discover(group, TOKEN)

    with stranger(relay) as impostor:
        with pytest.raises(UntrustedServer, match="failed the challenge"):
            asyncio.run(find(free_group()))
        assert asyncio.run(find(rig.group)) == rig.rendezvous.url
        rig.rendezvous.owner.post("/v1/contactos/impostor", json={"url": impostor.url})
        refusal = rig.client.run("search", "word", status=1).stderr
        rig.rendezvous.owner.delete("/v1/contactos/impostor")
    assert f"{impostor.url} failed the challenge" in refusal
    assert all(request.startswith("GET /v1/challenge?") for request in impostor.heard)
    assert TOKEN not in "".join(impostor.heard)


def test_the_challenge_signs_nothing_but_a_nonce(rig):
    assert rig.rendezvous.anonymous.get("/v1/challenge?nonce=session").status_code == 400


def test_an_indexer_registers_again_after_a_restart_and_deregisters(rig):
    indexer = rig.start("indexer")
    rig.await_listed(indexer)
    rig.rendezvous.kill()
    rig.rendezvous.start()
    rig.await_listed(indexer)
    indexer.kill()
    indexer.start()
    eventually(lambda: indexer.log.read_text().count("Registered") == 3, 120)
    indexer.process.terminate()
    assert indexer.process.wait(30) == 0
    assert rig.listed() == set()
