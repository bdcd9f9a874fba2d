"""What an MCP search adds to the same REST search, on a running server.

python -m benchmarks.assistants http://127.0.0.1:8700 'connection refused' timeout
"""

import argparse
import json
import statistics
import time
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

ROUNDS = 100
HANDSHAKE, STATELESS = "2025-11-25", "2026-07-28"


def rest_request(query):
    return "GET", f"/v1/search?{urlencode({'q': query})}", None, {}


def mcp_request(query, version):
    params = {"name": "search", "arguments": {"query": query}}
    headers = {"Content-Type": "application/json", "Accept": "application/json"}
    headers["MCP-Protocol-Version"] = version
    if version == STATELESS:
        headers |= {"Mcp-Method": "tools/call", "Mcp-Name": "search"}
        params["_meta"] = {
            "io.modelcontextprotocol/protocolVersion": version,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return "POST", "/mcp", json.dumps(body).encode(), headers


def milliseconds(connection, request):
    began = time.perf_counter()
    connection.request(*request)
    body = connection.getresponse().read()
    taken = time.perf_counter() - began
    assert b"snippet" in body or b"permalink" in body, body
    return taken * 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("queries", nargs="+", help="Each must have hits.")
    arguments = parser.parse_args()
    connection = HTTPConnection(urlsplit(arguments.url).netloc)
    times = {"REST": [], HANDSHAKE: [], STATELESS: []}
    for query in arguments.queries * ROUNDS:
        for name, taken in times.items():
            request = rest_request(query) if name == "REST" else mcp_request(query, name)
            taken.append(milliseconds(connection, request))
    for name, taken in times.items():
        added = statistics.median(a - b for a, b in zip(taken, times["REST"], strict=True))
        print(f"{name}: median {statistics.median(taken):.1f} ms, which adds {added:.1f} ms")


if __name__ == "__main__":
    main()
