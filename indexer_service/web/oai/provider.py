"""The six verbs of OAI-PMH, answered from a visitor's view and the store's list of changes."""

import re
import time
from collections.abc import Sequence
from urllib.parse import quote, unquote, urlsplit

from msgspec.structs import replace

from indexer_service.engines.base import SnapshotOutdated
from indexer_service.search.view import View
from indexer_service.storage.changes import PublicChange, change_of, changes_after, shown_sources
from indexer_service.storage.record_formats import DUBLIN_CORE, FORMATS
from indexer_service.storage.store import DocumentStore
from indexer_service.web.oai.arguments import (
    TOKEN,
    ListCursor,
    OaiError,
    checked_arguments,
    datestamp,
)
from indexer_service.web.oai.metadata import XSI, elements, escaped, metadata_of

PAGE_ITEMS = 200
PAGE_CHARACTERS = 1_000_000
"""A page ends with the record that takes it past this size."""
_OAI = "http://www.openarchives.org/OAI/2.0/"
_IDENTIFIER = re.compile("sheaf:([0-9a-f]{32})")


class OaiProvider:
    def __init__(self, store: DocumentStore, site_url: str, admin_email: str) -> None:
        self._store, self._site_url, self._admin_email = store, site_url, admin_email
        self._base_url = f"{site_url}/oai"

    def answer(self, view: View, pairs: Sequence[tuple[str, str]]) -> str:
        now, arguments = time.time(), {}
        try:
            arguments = checked_arguments(pairs)
            body = "<{0}>{1}</{0}>".format(arguments["verb"], self._body(view, arguments))
        except OaiError as error:
            body = f'<error code="{error.code}">{escaped(str(error))}</error>'
            if error.code == "badArgument":  # The protocol forbids repeating these arguments.
                arguments = {}
        attributes = "".join(f' {name}="{escaped(value)}"' for name, value in arguments.items())
        return (
            f'<?xml version="1.0" encoding="UTF-8"?>\n<OAI-PMH xmlns="{_OAI}" {XSI} '
            f'xsi:schemaLocation="{_OAI} {_OAI}OAI-PMH.xsd">'
            f"<responseDate>{datestamp(now)}</responseDate>"
            f"<request{attributes}>{escaped(self._base_url)}</request>{body}</OAI-PMH>\n"
        )

    def _body(self, view: View, arguments: dict[str, str]) -> str:
        match arguments["verb"]:
            case "Identify":
                return self._identify()
            case "ListMetadataFormats":
                return self._formats(arguments.get("identifier"))
            case "ListSets":
                return self._sets(arguments)
            case "GetRecord":
                change, prefix = self._change(arguments["identifier"]), arguments["metadataPrefix"]
                if prefix not in (DUBLIN_CORE, change.format):
                    raise OaiError("cannotDisseminateFormat", "The record lacks that format.")
                return self._record(view, change, prefix)
            case _:
                return self._list(view, arguments)

    def _identify(self) -> str:
        return elements(
            ("repositoryName", f"Sheaf at {urlsplit(self._site_url).netloc}"),
            ("baseURL", self._base_url),
            ("protocolVersion", "2.0"),
            ("adminEmail", self._admin_email),
            ("earliestDatestamp", datestamp(0)),
            ("deletedRecord", "persistent"),
            ("granularity", "YYYY-MM-DDThh:mm:ssZ"),
        )

    def _formats(self, identifier: str | None) -> str:
        prefixes = {DUBLIN_CORE, self._change(identifier).format} if identifier else FORMATS
        described = (
            elements(("metadataPrefix", prefix), ("schema", schema), ("metadataNamespace", name))
            for prefix, (name, schema) in FORMATS.items()
            if prefix in prefixes
        )
        return "".join(f"<metadataFormat>{one}</metadataFormat>" for one in described)

    def _sets(self, arguments: dict[str, str]) -> str:
        if TOKEN in arguments:
            raise OaiError("badResumptionToken", "The list of sets has no tokens.")
        return "".join(
            f"<set>{elements(('setSpec', _set_spec(name)), ('setName', name))}</set>"
            for name in self._sources()
        )

    def _sources(self) -> list[str]:
        if not (names := shown_sources(self._store)):
            raise OaiError("noSetHierarchy", "No public document has a source.")
        return names

    def _list(self, view: View, arguments: dict[str, str]) -> str:
        cursor = ListCursor.of(arguments)
        if cursor.prefix not in FORMATS:
            code = "badResumptionToken" if TOKEN in arguments else "cannotDisseminateFormat"
            raise OaiError(code, "ListMetadataFormats does not list that format.")
        source = unquote(cursor.set_spec.replace("~", "%")) if cursor.set_spec else None
        after = cursor.time, cursor.key
        changes = changes_after(
            self._store, after, cursor.until, source, cursor.prefix, PAGE_ITEMS + 1
        )
        if not changes:
            if source:
                self._sources()
            raise OaiError("noRecordsMatch", "No record matches.")
        items, size, has_records = list[str](), 0, arguments["verb"] == "ListRecords"
        for one in changes[:PAGE_ITEMS]:
            items.append(self._record(view, one, cursor.prefix) if has_records else _header(one))
            if (size := size + len(items[-1])) > PAGE_CHARACTERS:
                break
        if len(items) < len(changes):
            last = changes[len(items) - 1]
            items.append(elements((TOKEN, replace(cursor, time=last.time, key=last.key).token())))
        elif TOKEN in arguments:
            items.append(f"<{TOKEN}/>")
        return "\n".join(items)

    def _change(self, identifier: str) -> PublicChange:
        found = _IDENTIFIER.fullmatch(identifier)
        if not (change := change_of(self._store, bytes.fromhex(found[1])) if found else None):
            raise OaiError("idDoesNotExist", "There is no such record, or it is not public.")
        return change

    def _record(self, view: View, change: PublicChange, prefix: str) -> str:
        if change.row is not None:
            if not (document := view.remaining([change.row]).get(change.row)):
                raise SnapshotOutdated
            if metadata := metadata_of(view.shown(document), prefix, self._site_url):
                return f"<record>{_header(change)}<metadata>{metadata}</metadata></record>"
        return f"<record>{_header(change._replace(row=None))}</record>"


def _header(change: PublicChange) -> str:
    status = ' status="deleted"' if change.row is None else ""
    content = elements(
        ("identifier", f"sheaf:{change.key.hex()}"),
        ("datestamp", datestamp(change.time)),
        ("setSpec", _set_spec(change.source)),
    )
    return f"<header{status}>{content}</header>"


def _set_spec(source: str) -> str:
    """A source's name, percent-encoded with tildes, since a setSpec cannot hold a percent sign."""
    return quote(source, safe="").replace("~", "%7E").replace("%", "~")
