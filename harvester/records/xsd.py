"""XSD validation against a folder of schemas, with no other file or host ever asked."""

from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from lxml import etree

from harvester.records.xml import Element, find, namespace_of, parser, strict
from sheaf.errors import BadInput

_XSD = "http://www.w3.org/2001/XMLSchema"


class XsdSchemas:
    """The XSDs in a folder, by which records are validated."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._files = sorted(self._folder.rglob("*.xsd"))
        self._compiled: dict[tuple[str, ...], etree.XMLSchema] = {}
        roots = [(root, path) for path in self._files if (root := _read(path)) is not None]
        # A namespace that is spread over many files is entered by the one that includes most.
        roots.sort(key=lambda pair: len(find(pair[0], "include")))
        self._entries = {root.get("targetNamespace", ""): path for root, path in roots}
        if not self._entries:
            raise BadInput(
                f"The folder {folder}, which the setting schemas names, has no XSD file."
            )

    def fault_in(self, element: Element) -> str:
        own = namespace_of(element)
        if own not in self._entries:
            return f"{self._folder} has no XSD for the namespace {own!r:.200}."
        others = {namespace_of(one) for one in element.iter("{*}*")} & self._entries.keys()
        namespaces = (own, *sorted(others - {own}))
        if namespaces not in self._compiled:
            self._compiled[namespaces] = self._compile(namespaces)
        schema = self._compiled[namespaces]
        if schema.validate(element):
            return ""
        return f"It breaks its XSD: {next(iter(schema.error_log)).message[:400].rstrip('.')}."

    def _compile(self, namespaces: tuple[str, ...]) -> etree.XMLSchema:
        reader = parser()
        reader.resolvers.add(_FolderResolver(self._files))
        root = etree.fromstring(f'<schema xmlns="{_XSD}" targetNamespace="urn:sheaf"/>', reader)
        for namespace in namespaces:
            location = self._entries[namespace].as_uri()
            imported = etree.SubElement(root, f"{{{_XSD}}}import", schemaLocation=location)
            if namespace:
                imported.set("namespace", namespace)
        try:
            return etree.XMLSchema(root)
        except etree.XMLSchemaParseError as error:
            raise BadInput(
                f"The XSD {self._entries[namespaces[0]]} is faulty, or imports one that "
                f"{self._folder} lacks or has in two versions: {str(error)[:300].rstrip('.')}."
            ) from None


class _FolderResolver(etree.Resolver):
    """Answers each import with the file whose path ends most like its location."""

    def __init__(self, files: list[Path]) -> None:
        super().__init__()
        self._files = files

    def resolve(self, url: str | None, public_id: str | None, context: Any, /) -> Any:
        path = self._find(url or "")
        root = _read(path) if path else None
        if path is None or root is None:
            return self.resolve_string(b"<absent/>", context)
        # libxml2 reads a file twice, and then fails, if it is reached under two locations.
        for reference in root.iterfind("*[@schemaLocation]"):
            if found := self._find(urljoin(path.as_uri(), reference.get("schemaLocation"))):
                reference.set("schemaLocation", found.as_uri())
        return self.resolve_string(etree.tostring(root), context, base_url=path.as_uri())

    def _find(self, url: str) -> Path | None:
        wanted = Path(unquote(urlsplit(url).path))
        namesakes = [path for path in self._files if path.name == wanted.name]
        return max(namesakes, key=lambda path: _shared_tail(path, wanted), default=None)


def _shared_tail(one: Path, other: Path) -> list[bool]:
    return [a == b for a, b in zip(reversed(one.parts), reversed(other.parts), strict=False)]


def _read(path: Path) -> Element | None:
    try:
        return strict(path.read_bytes())
    except OSError as error:
        raise BadInput(f"Cannot read the schema {path}: {error.strerror}.") from None
