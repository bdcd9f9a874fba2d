"""The API as other programs use it: by its OpenAPI, from a page, and with the Python client."""

import asyncio
import re
import socket
import threading
from pathlib import Path

import httpx2
import pytest
from aiopenapi3 import OpenAPI
from starlette.responses import Response

from schedules.api import TaskAnswer
from sheaf.errors import BadInput, NotAuthorised, NotFound, Unavailable
from sheaf.search_client import SearchClient
from sheaf.server.cors import PublicCors
from tests.support.command import TOKEN, Sheaf, free_port
from tests.support.documents import CHAT

ODD_ID = "a/../b?c#%41 ž"
INTERNET = {"Origin": "https://page.example", "X-Forwarded-For": "1.2.3.4"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    sheaf, port = Sheaf(tmp_path_factory.mktemp("typed")), free_port()
    with sheaf.serve("up", "--public-url", f"http://127.0.0.1:{port}", port=port) as server:
        posts = [
            {
                "id": f"p{n}",
                "url": f"http://example.org/{n}",
                "title": "Fog signal",
                "text": "The fog signal stalls.\u2028Again.",
                "author": "North Station",
                "source": "keepers",
                "date": f"200{n}-01-02T03:04Z",
                "message_id": f"{n}@x",
                "references": ["0@x"][:n],
            }
            for n in range(5)
        ]
        server.add(CHAT | {"source": "keepers"})
        server.add(*posts, {"id": ODD_ID, "url": "http://example.org/draft", "published": False})
        yield server


@pytest.fixture(scope="module")
def description(server):
    return server.anonymous.get("/openapi.json").json()


def test_every_answer_of_every_route_is_described(description):
    for path, methods in description["paths"].items():
        for route in methods.values():
            assert len(route["responses"]) == 2 and "default" in route["responses"], path
            for status, answer in route["responses"].items():
                schemas = [one["schema"] for one in answer.get("content", {}).values()]
                assert all(schemas) and bool(schemas) == (status != "204"), path
    names = re.findall(r"#/components/schemas/([^']+)", str(description))
    assert set(names) == set(description["components"]["schemas"])


def test_a_generated_client_reads_every_json_answer(server, description, tmp_path):
    api = OpenAPI(f"{server.url}/openapi.json", description, session_factory=httpx2.Client)
    api.authenticate(token=TOKEN)

    def call(method, path, data=None, **parameters):
        return api.createRequest((path, method))(data=data, parameters=parameters)

    found = call("get", "/v1/search", q="fog", sort="oldest", limit=2, facets=True)
    assert (found.total, [hit.id for hit in found.hits]) == (5, ["p0", "p1"])
    assert [*found.hits[0].highlights[0]] == [4, 7]
    assert call("get", "/v1/threads/{id}", id="p1").posts[1].document.author == "North Station"
    (tmp_path / "note.txt").write_text("Lamp oil")
    task = call("post", "/v1/tasks", {"address": str(tmp_path), "name": "notes"})
    run = call("post", "/v1/tasks/{name}/runs", {}, name=task.name)
    assert call("get", "/v1/runs/{id}", id=run.id, wait=30).status == "complete"
    assert set(server.owner.get("/v1/tasks/notes").json()) == set(TaskAnswer.__struct_fields__)

    values = {"id": "p1", "message_id": "1@x", "name": "notes", "source": "notes"}
    values |= {"pesquisa": "fog", "nonce": "0" * 32, "prefix": "tasks/"}
    for path, methods in description["paths"].items():
        route = methods.get("get")
        if route and "application/json" in route["responses"]["200"]["content"]:
            needed = [one["name"] for one in route.get("parameters", []) if one.get("required")]
            given = {"id": run.id} if "runs/" in path else {name: values[name] for name in needed}
            given |= {"id": "chat"} if "conversations/" in path else {}
            assert call("get", path, **given) is not None, path


def allowed(server, path="/v1/search", method="GET", **headers):
    answer = server.anonymous.request(method, path, headers=INTERNET | headers)
    assert "access-control-allow-credentials" not in answer.headers
    return answer.headers.get("access-control-allow-origin")


def test_pages_may_read_the_public_routes_and_no_others(server, description):
    for number, (path, methods) in enumerate(description["paths"].items()):
        for method, route in methods.items():
            is_public = route["tags"] == ["search"] or path.endswith("/procurar")
            is_public |= (method, path) == ("get", "/oai")
            visitor = {"X-Forwarded-For": f"1.2.3.{number}"}
            assert allowed(server, path, method, **visitor) == ("*" if is_public else None), path
    assert allowed(server, "/") is allowed(server, method="OPTIONS") is None
    assert allowed(server, Authorization=f"Bearer {TOKEN}") is allowed(server, Cookie="a=b") is None


@pytest.mark.parametrize("address", ["127.0.0.1", "10.1.2.3", "100.64.0.1", "fd00::1", ""])
def test_no_page_reads_through_a_visitor_on_a_private_network(server, address):
    assert allowed(server, **{"X-Forwarded-For": address}) is None


@pytest.mark.parametrize("options", [[], ["--public-url", "https://a.example", "--no-cors"]])
def test_no_page_reads_a_server_that_is_not_public(sheaf, options):
    with sheaf.serve("up", *options) as server:
        assert allowed(server) is None


@pytest.mark.parametrize(("host", "origin"), [("a.example", "*"), ("[2a00::1]", None)])
def test_without_a_proxy_a_page_must_use_the_public_name(host, origin):
    """On a home network, IPv6 addresses are public ones."""
    app = PublicCors(Response(), "http://a.example")
    client = httpx2.AsyncClient(transport=httpx2.ASGITransport(app, client=("2a00::2", 1)))
    answer = asyncio.run(client.get(f"http://{host}/v1/search", headers={"Origin": "null"}))
    assert answer.headers.get("access-control-allow-origin") == origin


def test_the_python_client(server):
    archive, ids = SearchClient(server.url + "/"), [f"p{n}" for n in range(5)]
    assert archive.search("fog", facets=True)["facets"]["source"][0]["count"] == 5
    assert [one["id"] for one in archive.hits("fog", sort="oldest", limit=2, offset=1)] == ids[1:]
    assert [one["id"] for one in archive.documents("fog")] == ids
    assert [one["document"]["id"] for one in archive.thread("p3")] == ids
    assert "keepers" in [one["name"] for one in archive.sources()]
    assert SearchClient(server.url, TOKEN).document(ODD_ID)["id"] == ODD_ID
    with pytest.raises(NotFound):
        archive.document(ODD_ID)
    with pytest.raises(BadInput, match="limit"):
        archive.search(limit=-1)
    with pytest.raises(NotAuthorised):
        SearchClient(server.url, "wrong").sources()


def test_the_manuals_example_runs(server, capsys):
    example = re.search(r"```python\n(.*?)```", Path("docs/api.md").read_text(), re.S)[1]
    exec(example.replace("http://127.0.0.1:8700", server.url), {})
    assert capsys.readouterr().out.startswith("5\n2000-01-02T03:04:00Z Fog signal")


@pytest.mark.parametrize(
    "cut_off",
    [b"Content-Length: 9\r\n\r\n{}\n", b"Transfer-Encoding: chunked\r\n\r\n3\r\n{}\n\r\n"],
)
def test_the_client_waits_at_the_rate_limit_and_notices_an_export_that_breaks_off(cut_off):
    def answer():
        for text in (b"HTTP/1.1 429 Slow\r\n\r\n", b"HTTP/1.1 200 OK\r\n" + cut_off):
            with sock.accept()[0] as connection:
                connection.recv(4096)
                connection.sendall(text)

    with socket.create_server(("127.0.0.1", 0)) as sock:
        threading.Thread(target=answer, daemon=True).start()
        documents = SearchClient(f"http://127.0.0.1:{sock.getsockname()[1]}").documents()
        assert next(documents) == {}
        with pytest.raises(Unavailable):
            next(documents)
