"""The SDK's own client, against the real command and the real server."""

import asyncio
import json
import subprocess
import sys

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from indexer_service.events import AdmitReader, ReaderAccount
from indexer_service.web.mcp.server import MAX_BODY
from sheaf.tokens import fingerprint
from tests.support.command import TOKEN, Sheaf
from tests.support.index_fixture import IndexFixture, post, record

READER = "a-readers-token"
ODD_ID = "a/../b?c#%41 ž"
CALLS = {
    "search": {"query": "pump", "sort": "oldest"},
    "read_thread": {"id": ODD_ID},
    "read_document": {"id": ODD_ID},
    "read_chat": {"id": "chat"},
    "list_sources": {},
    "count": {"query": "pump", "by": "source"},
}
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


def stocked(path):
    with IndexFixture(path, opensearch=None) as indexer:
        indexer.write(
            record("closed", "staff"),
            AdmitReader(ReaderAccount("staff", fingerprint(READER), ("staff",))),
            post(ODD_ID, "The pump: ask desk@hidden.example", source="dev", message_id="1@x"),
            post("chat", "<north> pump", source="irc", extra={"speakers": ["north"]}),
            post("secret", "pump secret", source="closed", references=["1@x"]),
            post("draft", "pump secret", source="dev", published=False),
        )
    return Sheaf(path)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return stocked(tmp_path_factory.mktemp("folder"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with stocked(tmp_path_factory.mktemp("served")).serve("up") as server:
        yield server


def stdio(sheaf, *arguments):
    return StdioServerParameters(
        command=sheaf.program, args=["mcp", *arguments], env=sheaf.environment, cwd=sheaf.data
    )


async def every_tool(transport, **options):
    async with Client(transport, **options) as client:
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == list(CALLS)
        assert all(tool.annotations.read_only_hint and tool.description for tool in tools)
        results = {name: await client.call_tool(name, CALLS[name]) for name in CALLS}
        missing = await client.call_tool("read_document", {"id": "nothing"})
    assert missing.is_error and "no such document" in missing.content[0].text
    assert not any(result.is_error for result in results.values()), results
    return {name: json.loads(result.content[0].text) for name, result in results.items()}


def check_a_visitors(answers):
    assert {hit["id"] for hit in answers["search"]["hits"]} == {ODD_ID, "chat"}
    assert [one["id"] for one in answers["read_thread"]["posts"]] == [ODD_ID]
    assert answers["read_document"]["quoted"]["text"] == "The pump: ask desk@…"
    assert answers["read_chat"]["conversations"][0]["quoted"]["text"] == "<north> pump"
    assert [one["name"] for one in answers["list_sources"]["sources"]] == ["dev", "irc"]
    assert [row["count"] for row in answers["count"]["rows"]] == [1, 1]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_every_tool_over_http(server, mode):
    answers = asyncio.run(every_tool(f"{server.url}/mcp", mode=mode))
    check_a_visitors(answers)
    assert "The pump" in server.anonymous.get(answers["read_document"]["permalink"]).text
    assert "Traceback" not in server.log.read_text()


def test_stdio_on_a_folder_is_a_visitor_although_it_has_the_token(folder):
    check_a_visitors(asyncio.run(every_tool(stdio(folder))))


def test_stdio_on_a_server_answers_as_its_route_does(folder, server):
    relayed = asyncio.run(every_tool(stdio(folder, "--server", server.url)))
    assert relayed == asyncio.run(every_tool(f"{server.url}/mcp"))


def test_stdio_shows_more_when_asked(folder, server):
    async def totals():
        asked = [("--reader-token", READER), ("--as-owner", "--server", server.url)]
        return await asyncio.gather(*(every_tool(stdio(folder, *one)) for one in asked))

    assert [answers["count"]["total"] for answers in asyncio.run(totals())] == [3, 4]


@pytest.mark.parametrize(("token", "total"), [(READER, 3), (TOKEN, 4)])
def test_a_token_shows_more_over_http(server, token, total):
    async def answers():
        async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}) as client:
            return await every_tool(streamable_http_client(f"{server.url}/mcp", http_client=client))

    assert asyncio.run(answers())["count"]["total"] == total


def test_the_route_has_the_servers_guards(server):
    def status(body=PING, **headers):
        return server.anonymous.post("/mcp", json=body, headers=headers).status_code

    assert status() == status(Origin=server.url) == 200
    assert status(Authorization="Bearer wrong") == 401
    assert status(Origin="http://other.example", Host="other.example") == 403
    assert status({**PING, "params": {"padding": "x" * MAX_BODY}}) == 413
    assert server.anonymous.get("/mcp").status_code == 405
    assert any(status(**{"X-Forwarded-For": "192.0.2.1"}) == 429 for _ in range(2000))


def test_only_this_command_needs_the_extra_and_it_names_it(folder):
    script = (
        "import sys; sys.modules['mcp'] = None\n"
        "import indexer_service.web.app; from sheaf_cli.main import main; main()"
    )
    command = [sys.executable, "-c", script, "mcp"]
    done = subprocess.run(command, env=folder.environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "MCP needs an extra: run pip install 'sheaf[mcp]'.\n"
