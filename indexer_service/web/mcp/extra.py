"""Whether the MCP SDK is installed."""

from importlib.util import find_spec

from sheaf.errors import SheafError


class McpNotInstalled(SheafError):
    status = 501


def check_extra() -> None:
    if not find_spec("mcp"):
        raise McpNotInstalled("MCP needs an extra: run pip install 'sheaf[mcp]'.")
