"""Maps from an archive's old paths to their new pages, for nginx and Apache."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote, unquote

from msgspec.structs import replace

from indexer_service.analysis.addresses import PageKind, WebAddress, is_in_forum, spellings
from indexer_service.analysis.keys import tag
from indexer_service.analysis.masking import masked
from indexer_service.engines.query_tree import Node, TagQuery, without
from indexer_service.search.duplicates import copies_of
from indexer_service.search.old_links import (
    attachment_at,
    is_gone,
    path_at,
    permalink,
    published,
    shown_pages,
)
from indexer_service.search.streaming import batches_of
from indexer_service.search.view import View
from sheaf.document import Document

_MOST_SOURCES = 100_000
_LONGEST_KEY = 900
_GUESSES = 7
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\ufffd]")
# Without `$`, quotes and backslashes, which the servers would read as syntax.
_URL_SIGNS = "%/:@?#&=+,!*()[]~"
_UNESCAPED_BY_APACHE = "$-_.+!*'(),:;@&=/~"


class OldPath(NamedTuple):
    kind: PageKind
    path: str
    """Decoded, as a web server compares it."""
    query: str
    target: str


class OldPaths:
    """Gives each old path once. Of two hosts' pages at one path, the first is kept."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._seen: set[int] = set()

    def of(self, document: Document) -> Iterator[OldPath]:
        """The paths that a document and its listings have had, with the path of Sheaf's page."""
        view = self._view
        for url in [document.url, *view.former_urls(document.id)]:
            for kind, address in shown_pages(view, replace(document, url=url)):
                if address.fragment or not self._is_new(address):
                    continue
                if kind == "attachment":
                    found = _of_attachment(view, document, address)
                    is_new = self._is_new
                    yield from (
                        old
                        for old in found
                        if "/*/" not in address.path
                        or is_new(address._replace(path=quote(old.path)))
                    )
                    continue
                is_own = kind == "document" and url == document.url
                target = permalink(document.id) if is_own else path_at(view, address)
                if not is_own and kind == "document" and target != permalink(document.id):
                    self._seen.remove(_hash(address))  # Another post has taken its number.
                    continue
                for path in spellings(kind, address.path) if target else ():
                    if path == address.path or self._is_new(address._replace(path=path)):
                        yield OldPath(kind, unquote(path), address.query, target or "")

    def _is_new(self, address: WebAddress) -> bool:
        known = len(self._seen)
        self._seen.add(_hash(address))
        return len(self._seen) > known


def _of_attachment(view: View, post: Document, address: WebAddress) -> Iterator[OldPath]:
    number, target = attachment_at(published(view, post), address)
    path, (before, star, after) = unquote(address.path), unquote(address.path).partition("/*/")
    name = path.rpartition("/")[2]
    if "=*" in address.query or masked(name) != name:
        return
    # HyperKitty numbers a file by its place among all parts, of which a few hold no file.
    paths = [f"{before}/{n}/{after}" for n in range(number, number + _GUESSES)] if star else [path]
    for one in paths:
        yield OldPath("attachment", one, address.query, target)


def redirects_for(view: View, query: Node, site_url: str) -> Iterator[OldPath]:
    """The old paths of the matches. A post with a copy in a live forum leads there."""
    sources = {name for name, _ in view.term_counts(query, "source", _MOST_SOURCES)}
    live = {name for name in view.records if _is_live_forum(view, name)}
    # Forums stay where they are, unless the map is for them alone.
    live = live if sources - live else live - sources
    staying = TagQuery(tuple(tag("source", name) for name in live))
    paths = OldPaths(view)
    for batch in batches_of(view, without(query, staying) if live else query):
        for document in batch.values():
            copies = copies_of(view, document) if live else []
            copy = next((one.url for one in copies if one.source in live), "")
            for old in paths.of(document):
                is_moved = old.kind in ("document", "thread") and is_in_forum(copy)
                target = copy if is_moved else site_url.rstrip("/") + old.target
                yield old._replace(target=quote(target, safe=_URL_SIGNS))


def nginx_map(redirects: Iterable[OldPath]) -> Iterator[str]:
    yield "map_hash_bucket_size 1024;\nmap_hash_max_size 262144;\nmap $uri $sheaf_by_path {\n"
    with_query = []
    for old in redirects:
        key = old.path + old.query
        if _CONTROLS.search(key) or len(key.encode()) > _LONGEST_KEY:
            yield f"# nginx cannot match the old path of {old.target[:_LONGEST_KEY]}\n"
            continue
        line = '"{}" "{}";\n'.format(re.sub(r'(["\\])', r"\\\1", key), old.target)
        if len(old.target) > 2 * _LONGEST_KEY:
            yield f"# The new URL is too long for nginx: {old.target[:_LONGEST_KEY]}\n"
        elif old.query:
            with_query.append(line)
        else:
            yield line
    yield "}\nmap $uri$is_args$args $sheaf_redirect {\ndefault $sheaf_by_path;\n"
    yield from with_query
    yield "}\n"


def apache_map(redirects: Iterable[OldPath]) -> Iterator[str]:
    """A `txt` RewriteMap, with paths as `int:escape` spells them."""
    for old in redirects:
        path = re.sub("%..", lambda code: code[0].lower(), quote(old.path, _UNESCAPED_BY_APACHE))
        yield f"{path}{quote(old.query, _URL_SIGNS + _UNESCAPED_BY_APACHE)} {old.target}\n"


def _is_live_forum(view: View, source: str) -> bool:
    first = view.documents(view.find(TagQuery((tag("source", source),)), 1, by="row").rows)
    return not is_gone(view, source) and any(is_in_forum(one.url) for one in first.values())


def _hash(address: WebAddress) -> int:
    # nginx ignores case, and refuses a map that has a key twice.
    return hash((unquote(address.path) + address.query).encode(errors="replace").lower())
