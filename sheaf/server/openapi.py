"""Describes the API: request bodies that routes read themselves, and the page at /docs."""

import base64
import hashlib
import json
from collections.abc import Iterator
from html import escape
from typing import Any

import msgspec
from fastapi import FastAPI
from fastapi.responses import HTMLResponse

_STYLE = (
    ":root{color-scheme:light dark}body{font:1rem/1.5 system-ui;max-width:52rem;margin:auto;"
    "padding:1rem}h3{font:bold 1rem monospace;margin:2rem 0 0}pre{overflow:auto}"
)
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_POLICY = f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; frame-ancestors 'none'"


def body_of(kind: Any, media: str = "application/json", required: bool = True) -> dict[str, Any]:
    """The OpenAPI request body for a msgspec type, as a route's `openapi_extra`."""
    (schema,), named = msgspec.json.schema_components([kind], ref_template="{name}")

    def inlined(value: Any) -> Any:
        if isinstance(value, list):
            return [inlined(one) for one in value]
        if not isinstance(value, dict):
            return value
        if "$ref" in value:
            return inlined(named[value["$ref"]])
        return {key: inlined(one) for key, one in value.items() if key != "discriminator"}

    return {"requestBody": {"required": required, "content": {media: {"schema": inlined(schema)}}}}


def serve_docs(app: FastAPI, prefix: str) -> None:
    """Serve /docs without scripts. FastAPI's own page loads one from another host."""

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        page = (
            '<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">'
            f"<title>Sheaf's API</title><style>{_STYLE}</style><main><h1>Sheaf's API</h1>"
            f'<p><a href="{escape(prefix)}/openapi.json">As OpenAPI</a></p><h2>Routes</h2>'
            f"{''.join(_sections(app.openapi()['paths']))}</main></html>"
        )
        return HTMLResponse(page, headers={"Content-Security-Policy": _POLICY})


def _sections(paths: dict[str, Any]) -> Iterator[str]:
    for path, methods in sorted(paths.items()):
        for method, route in methods.items():
            needs = " Needs the token." if route.get("security") else ""
            yield f"<h3>{method.upper()} {escape(path)}</h3>"
            yield f"<p>{escape(route.get('description') or route['summary'] + '.')}{needs}</p><ul>"
            for one in route.get("parameters", ()):
                yield f"<li><code>{escape(one['name'])}</code> ({one['in']}) "
                yield f"{escape(one.get('description', ''))}</li>"
            yield "</ul>"
            for media, content in route.get("requestBody", {}).get("content", {}).items():
                schema = escape(json.dumps(content.get("schema", {}), indent=2))
                yield f"<details><summary>Body: {media}</summary><pre>{schema}</pre></details>"
