"""A task's validation mode, applied to each record on its way to becoming a document."""

from functools import cached_property
from pathlib import Path

from lxml import etree
from msgspec import Struct

from harvester.records.record import MetadataRecord
from harvester.records.xml import Element
from harvester.records.xsd import XsdSchemas
from harvester.spider import Failure, Found, Rejected
from harvester.task import Task
from sheaf.document import Document
from sheaf.errors import BadInput

_ISO = ("id", "title", "abstract", "date")
_REQUIRED = {
    "dc": ("title", "identifiers"),
    "iso19139": _ISO,
    "iso19115-3": _ISO,
    "datacite": ("id", "title", "creators", "publisher", "date"),
    "mods": ("title",),
    "marcxml": ("id", "title"),
}


class RecordSettings(Struct, forbid_unknown_fields=True):
    """A task's settings for the validation of records."""

    schemas: str = ""
    """The folder of XSD files for the validation mode xsd."""

    def __post_init__(self) -> None:
        if self.schemas and not Path(self.schemas).is_absolute():
            raise ValueError("The setting schemas needs the folder's full path")


class RecordValidator:
    def __init__(self, task: Task) -> None:
        self._mode = task.validation
        self._folder = task.settings.get("schemas", "")

    @cached_property
    def _schemas(self) -> XsdSchemas:
        if not self._folder:
            raise BadInput(
                "The validation mode xsd needs a folder of XSD files: --setting schemas=FOLDER."
            )
        return XsdSchemas(Path(self._folder))

    def require(self, **fields: object) -> None:
        if self._mode != "none" and (missing := [name for name in fields if not fields[name]]):
            raise _invalid(f"It lacks required fields: {', '.join(missing)}.")

    def document(self, element: Element, record: MetadataRecord, url: str) -> Document:
        if record.is_blank:
            raise Rejected("The record has no title, text or identifier.", "ignored", lasting=True)
        if self._mode != "none":
            self.require(**{name: getattr(record, name) for name in _REQUIRED[record.schema]})
        if self._mode == "xsd" and (fault := self._schemas.fault_in(element)):
            raise _invalid(fault)
        return record.document(etree.tostring(element, encoding="unicode", with_tail=False), url)

    def report(
        self, key: str, element: Element, record: MetadataRecord, url: str
    ) -> Found | Failure:
        try:
            return Found(key, self.document(element, record, url))
        except Rejected as error:
            return refusal(key, url, error)


def refusal(key: str, url: str, error: Rejected) -> Failure:
    """The report for an invalid record. It came whole, so fetching it again would not help."""
    return Failure(url, str(error), error.counter, key, lasting=True)


def _invalid(reason: str) -> Rejected:
    return Rejected(reason, "does_not_validate", lasting=True)
