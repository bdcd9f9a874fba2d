import hashlib
import shutil
import subprocess
from pathlib import Path

import pytest
import zeep
from lxml import etree

from tests.support.command import TOKEN, Sheaf
from tests.support.needs import need

HERE = Path(__file__).parent
JAXWS = HERE.parents[3] / ".cache" / "jaxws"
SOAP = "http://schemas.xmlsoap.org/soap/envelope/"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Sheaf(tmp_path_factory.mktemp("soap")).serve("up") as server:
        yield server


@pytest.fixture(scope="module")
def service(server):
    client = zeep.Client(f"{server.url}/indexer?wsdl")
    client.transport.session.headers["Authorization"] = f"Bearer {TOKEN}"
    return client.bind("IndexerService", "ImplPort")


def md5(url):
    return hashlib.md5(url.encode()).hexdigest().upper()


def wrapped(call, header=""):
    return f'<S:Envelope xmlns:S="{SOAP}">{header}<S:Body>{call}</S:Body></S:Envelope>'


def procurar(words, namespace="http://soap.api/"):
    return f'<n:procurar xmlns:n="{namespace}"><arg0>{words}</arg0></n:procurar>'


def found(response):
    return [one.text for one in etree.fromstring(response.content).iter("return")]


def test_one_process_is_its_own_first_contact(server):
    assert [one["url"] for one in server.anonymous.get("/v1/contactos").json()] == [server.url]


def test_zeep(service, server):
    urls = ["http://example.org/?a=1&b=<2>", "http://example.org/2"]
    assert [service.adicionar({"url": u, "keywords": ["x", "Y"]}) for u in urls] == [True, True]
    assert service.adicionar({"url": urls[0], "keywords": []}) is False
    assert sorted(service.procurar("x+y")) == sorted(urls)
    assert service.procurar("x+none") == service.procurar("") == []
    assert service.remover(md5(urls[0])) is True
    assert service.remover(md5(urls[0])) is False
    assert server.owner.delete(f"/v1/indexador/{md5(urls[1])}").status_code == 204


@pytest.mark.parametrize(
    ("operation", "argument", "message"),
    [
        ("procurar", None, "palavras is null"),
        ("adicionar", None, "doc is null"),
        ("remover", None, "id is null"),
        ("adicionar", {"keywords": ["x"]}, "url is null"),
    ],
)
def test_null_is_an_invalid_argument(service, operation, argument, message):
    with pytest.raises(zeep.exceptions.Fault, match=message) as raised:
        service[operation](argument)
    path = "{http://soap.api/}InvalidArgumentException/message"
    assert raised.value.detail.findtext(path) == message


def test_a_client_generated_by_jax_ws(server, tmp_path):
    need(JAXWS.is_dir() and shutil.which("javac"), "run .ci/setup/kafka.sh for the JAX-WS tools")
    java = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{JAXWS}/*:{tmp_path}"]
    wsimport = ["com.sun.tools.ws.WsImport", "-quiet", "-p", "generated", "-d", tmp_path]
    subprocess.run([*java, *wsimport, f"{server.url}/indexer?wsdl"], check=True)
    url = "http://example.org/java"
    caller = [HERE / "jaxws" / "Caller.java", TOKEN, url, md5(url)]
    lines = subprocess.check_output([*java, *caller], text=True).splitlines()
    assert lines == ["true", "false", f"[{url}]", "true", "false", "[]", "doc is null"]


def test_the_answer_is_in_the_callers_namespace_whatever_the_charset(server):
    server.add({"url": "http://example.org/\x01", "keywords": ["ação"]})
    response = server.anonymous.post(
        "/indexer",
        content=wrapped(procurar("ação", "urn:other")).encode("latin-1"),
        headers={"Content-Type": "text/xml; charset=ISO-8859-1"},
    )
    assert etree.fromstring(response.content)[0][0].tag == "{urn:other}procurarResponse"
    assert found(response) == ["http://example.org/%01"]


def test_a_long_answer_is_streamed_whole(server):
    urls = [f"http://example.org/{number}?a&b={'c' * 2000}" for number in range(600)]
    server.add(*({"url": url, "keywords": ["flood"]} for url in urls))
    response = server.anonymous.post("/indexer", content=wrapped(procurar("flood")))
    assert sorted(found(response)) == sorted(urls)
    assert "content-length" not in response.headers


def test_without_the_token_nothing_is_written_and_nothing_private_is_found(server):
    server.add({"id": "p", "url": "private", "text": "hushed", "audience": ["staff"]})
    for call in (
        "<remover><arg0>p</arg0></remover>",
        "<adicionar><arg0><url>u</url></arg0></adicionar>",
    ):
        assert server.anonymous.post("/indexer", content=wrapped(call)).status_code == 401
    assert found(server.anonymous.post("/indexer", content=wrapped(procurar("hushed")))) == []
    assert found(server.owner.post("/indexer", content=wrapped(procurar("hushed")))) == ["private"]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("", "Client"),
        ("<a>", "Client"),
        ("<a>" * 5000 + "</a>" * 5000, "Client"),
        (wrapped(""), "Client"),
        (wrapped("<unknown/>"), "Client"),
        ('<!DOCTYPE a [<!ENTITY e "x">]>' + wrapped(procurar("&e;")), "Client"),
        ('<Envelope xmlns="http://www.w3.org/2003/05/soap-envelope"/>', "VersionMismatch"),
        (
            wrapped(procurar("x"), '<S:Header><h S:mustUnderstand="1"/></S:Header>'),
            "MustUnderstand",
        ),
    ],
    ids=range(8),
)
def test_a_bad_message_gets_a_fault(server, body, code):
    response = server.owner.post("/indexer", content=body)
    assert response.status_code == 500
    assert etree.fromstring(response.content).findtext(".//faultcode") == f"S:{code}"
