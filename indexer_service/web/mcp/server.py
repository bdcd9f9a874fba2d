"""The tools on the official SDK, over stdio and over HTTP."""

import inspect
import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Receive, Scope, Send

from indexer_service.web.mcp.answers import MAX_ANSWER, NOTICE, short
from indexer_service.web.mcp.archives import ReadableArchive
from indexer_service.web.mcp.tools import TOOLS, call_tool
from sheaf.errors import SheafError

MAX_BODY = 128 * 1024
_ARCHIVE = "sheaf.archive"
_INSTRUCTIONS = (
    "A read-only archive of mailing lists, chats and catalogues. Search first, then read a hit's "
    "thread or chat. Cite a document by its `permalink`, or else by its `url`. An answer is JSON "
    f"of at most {MAX_ANSWER} characters. {NOTICE}"
)

Context = ServerRequestContext[Any, Any]
OpenArchive = AbstractAsyncContextManager[ReadableArchive]

# The SDK logs each request, and warns of each bad one.
logging.getLogger("mcp").setLevel(logging.ERROR)


async def serve_stdio(open_archive: Callable[[], OpenArchive]) -> None:
    server = _server(lambda _: open_archive())
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


async def serve_request(
    archive: ReadableArchive, scope: Scope, receive: Receive, send: Send
) -> None:
    """Answer one HTTP request. No session outlives it, so any replica can answer the next."""
    manager = StreamableHTTPSessionManager(
        _http_server(), json_response=True, stateless=True, max_request_body_size=MAX_BODY
    )
    async with manager.run():
        await manager.handle_request({**scope, _ARCHIVE: archive}, receive, send)


@cache
def _http_server() -> Server[Any]:
    def archive_of(context: Context) -> OpenArchive:
        assert context.request
        return nullcontext(context.request.scope[_ARCHIVE])

    return _server(archive_of)


def _server(archive_of: Callable[[Context], OpenArchive]) -> Server[Any]:
    tools = {name: _described(name) for name in TOOLS}

    async def list_tools(context: Context, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(tools.values()))

    async def call(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in tools:
            raise MCPError(types.INVALID_PARAMS, f"The tools are {', '.join(tools)}.")
        try:
            async with archive_of(context) as archive:
                text, failed = await call_tool(archive, params.name, params.arguments or {}), False
        except SheafError as error:
            text, failed = short(str(error), 1000), True
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

    return Server(
        "sheaf",
        version=version("sheaf"),
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call,
        get_tool_input_schema=lambda name: tools[name].input_schema if name in tools else None,
    )


def _described(name: str) -> types.Tool:
    _, schemas = msgspec.json.schema_components([TOOLS[name]])
    [schema] = schemas.values()
    del schema["title"]
    return types.Tool(
        name=name,
        description=inspect.cleandoc(schema.pop("description")),
        input_schema=schema,
        annotations=types.ToolAnnotations(read_only_hint=True),
    )
