"""Describes the API: the bodies and answers of routes, and the page at /docs."""

import base64
import hashlib
import json
from collections.abc import Iterator
from functools import cache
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
_JSON = "application/json"
_REFERENCE = "#/components/schemas/{name}"

Responses = dict[int | str, dict[str, Any]]


class ErrorAnswer(msgspec.Struct):
    """Why a request failed, in one sentence."""

    detail: str


def json_answer(kind: Any, status: int = 200) -> Responses:
    """The OpenAPI answer for a msgspec type, as a route's `responses`."""
    return {status: {"content": {_JSON: {"schema": _schema(kind)}}}}


def file_answer(*media_types: str) -> Responses:
    """The OpenAPI answer that is a file of one of these types, as a route's `responses`."""
    schema = {"type": "string", "format": "binary"}
    return {200: {"content": {one.partition(";")[0]: {"schema": schema} for one in media_types}}}


def _schema(kind: Any) -> dict[str, Any]:
    """A type's schema. Its `$defs` become the API's components in `_complete`."""
    (schema,), named = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
    return {**_loosened(schema), "$defs": _loosened(named)}


def _complete(api: dict[str, Any]) -> dict[str, Any]:
    """Name the answers' types, and replace FastAPI's default answers, which Sheaf never gives."""
    error = json_answer(ErrorAnswer)[200]
    named: dict[str, Any] = {}
    for route in (route for methods in api["paths"].values() for route in methods.values()):
        answers = route["responses"]
        answers.pop("422", None)
        answers["default"] = {"description": "An error, with a 4xx or 5xx status.", **error}
        for content in (answer.get("content", {}) for answer in answers.values()):
            if content.get(_JSON) == {"schema": {}}:
                del content[_JSON]
            for one in content.values():
                named |= one["schema"].pop("$defs", {})
    api.setdefault("components", {})["schemas"] = named
    api.setdefault("servers", [{"url": "/"}])  # The default, which some generators need stated.
    return api


def _loosened(schema: Any) -> Any:
    """Allow more fields, so that a generated client still reads the answers of a later release.

    A pair of one type becomes a list of two, which more generators understand than a tuple.
    """
    if isinstance(schema, list):
        return [_loosened(one) for one in schema]
    if not isinstance(schema, dict):
        return schema
    if (members := schema.get("prefixItems")) and all(one == members[0] for one in members):
        schema = {key: one for key, one in schema.items() if key != "prefixItems"}
        schema["items"] = members[0]
    closed = ("additionalProperties", False)
    return {key: _loosened(one) for key, one in schema.items() if (key, one) != closed}


def body_of(kind: Any, media: str = _JSON, required: bool = True) -> dict[str, Any]:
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
    generated = app.openapi
    app.openapi = cache(lambda: _complete(generated()))  # type: ignore[method-assign]

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        page = (
            '<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">'
            f"<title>Sheaf's API</title><style>{_STYLE}</style><main><h1>Sheaf's API</h1>"
            f'<p><a href="{escape(prefix)}/openapi.json">As OpenAPI</a></p><h2>Routes</h2>'
            f"{''.join(_sections(app.openapi()['paths']))}<h2>Types</h2>"
            f"{''.join(_details(*one) for one in app.openapi()['components']['schemas'].items())}"
            "</main></html>"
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
                yield _details(f"Body: {media}", content.get("schema", {}))
            for status, answer in route["responses"].items():
                for media, content in answer.get("content", {}).items() if status.isdigit() else ():
                    yield _details(f"Answer {status}: {media}", content["schema"])


def _details(summary: str, schema: Any) -> str:
    text = escape(json.dumps(schema, indent=2))
    return f"<details><summary>{escape(summary)}</summary><pre>{text}</pre></details>"
