"""The table of identities, and the mailmap that corrects it.

A row counts an identity's live documents that have one source and one audience, so that each
viewer's persons come from the documents that the viewer may see.
"""

import base64
import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Literal

from indexer_service.analysis.identities import Identity, identities_of
from indexer_service.analysis.joining import KnownIdentity, group_keys
from indexer_service.analysis.keys import number_for
from indexer_service.analysis.mailmap import Correction, Mailmap, identities_in, parsed_mailmap
from indexer_service.analysis.masking import masked_address
from indexer_service.storage.erasure import author_mark, preview_author_mark, unaddressed_mark
from indexer_service.storage.store import DocumentStore
from sheaf.document import PUBLIC, Document

Column = Literal["key", "mailbox", "full_name", "shown_name", "pseudonym"]
Admits = Callable[[str, list[str]], bool]
"""Whether a viewer may see documents with this source and audience."""
_RowKey = tuple[Identity, str, str]
_EVERYONE, _NOBODY = json.dumps([PUBLIC]), "[]"
_ROW = "key = ? AND source = ? AND audience = ?"
_INSERT = f"INSERT INTO identities VALUES ({', '.join('?' * 13)})"
_LOWER = "UPDATE identities SET pseudonym = min(pseudonym, ?)"
_SELECT = """
    SELECT source, audience, key, name, address, proper_name, proper_address, mailbox, full_name,
        since, pseudonym, documents FROM identities WHERE"""


class IdentityRecorder:
    """Records the net effect of one event, so that an edit keeps its author's pseudonym."""

    def __init__(self, store: DocumentStore) -> None:
        self._store = store
        self._execute = store.database.execute
        self._added: defaultdict[_RowKey, list[str]] = defaultdict(list)
        self._removed: Counter[_RowKey] = Counter()
        self._mailmap: Mailmap | None = None

    def note_added(self, document: Document) -> None:
        for identity in identities_of(document):
            self._added[identity, document.source, _audience(document)].append(document.id)

    def note_removed(self, document: Document) -> None:
        for identity in identities_of(document):
            self._removed[identity, document.source, _audience(document)] += 1

    def save(self, position: int) -> None:
        """Write what was noted. Position 0 is for what was stored before identities were."""
        for row in self._added.keys() | self._removed.keys():
            (identity, *place), ids = row, self._added[row]
            key, change = (identity.key, *place), len(ids) - self._removed[row]
            counting = f"UPDATE identities SET documents = documents + ? WHERE {_ROW}"
            if not self._execute(counting, (change, *key)).rowcount and change > 0:
                first = position, _pseudonym(ids[0], identity)
                self._execute(_INSERT, (*key, change, *first, *identity, *self._derived(identity)))
            elif change < 0:
                self._execute(f"DELETE FROM identities WHERE {_ROW} AND documents <= 0", key)
            if ids and not position:
                # A replica that replays old events must equal one that was migrated.
                lowest = min(_pseudonym(id, identity) for id in ids)
                self._execute(f"{_LOWER} WHERE {_ROW} AND since = 0", (lowest, *key))
        self._added.clear()
        self._removed.clear()

    def set_mailmap(self, text: str) -> bool:
        """Replace the mailmap, less the lines that name an erased author. False if it had any."""
        lines = [(line, _marks(line)) for line in text.split("\n")]
        barred = self._store.barred(mark for _, marks in lines for mark in marks)
        text = "\n".join(line for line, marks in lines if barred.isdisjoint(marks))
        if text != mailmap_of(self._store):
            self._correct(text)
        return not barred

    def _correct(self, text: str) -> None:
        self._execute("UPDATE mailmap SET text = ?", (text,))
        self._mailmap = mailmap = parsed_mailmap(text)
        query = "SELECT DISTINCT key, name, address, proper_name, proper_address FROM identities"
        for key, name, address, *corrected in self._execute(query).fetchall():
            if mailmap.correction(identity := Identity(name, address)) != tuple(corrected):
                self._execute(
                    "UPDATE identities SET (proper_name, proper_address, mailbox, full_name, "
                    "shown_name) = (?, ?, ?, ?, ?) WHERE key = ?",
                    (*self._derived(identity), key),
                )

    def _derived(self, identity: Identity) -> tuple[str | int | None, ...]:
        self._mailmap = self._mailmap or parsed_mailmap(mailmap_of(self._store))
        corrected = self._mailmap.correction(identity)
        return *corrected, *group_keys(identity, corrected), number_for(identity.shown_name)


def mailmap_of(store: DocumentStore) -> str:
    return str(store.database.execute("SELECT text FROM mailmap").fetchone()[0])


def rewrite_identities(store: DocumentStore) -> None:
    """Write the table anew, since a page that was split may keep a copy of an erased name."""
    rows = store.database.execute("SELECT * FROM identities").fetchall()
    store.database.execute("DELETE FROM identities")
    store.database.executemany(_INSERT, rows)


def identities_with(
    store: DocumentStore, admits: Admits, column: Column, values: Iterable[int | str]
) -> list[KnownIdentity]:
    condition = f"{column} IN (SELECT value FROM json_each(?))"
    return _known(store, admits, condition, json.dumps([*values]))


def corrected_identities(store: DocumentStore, admits: Admits) -> list[KnownIdentity]:
    return _known(store, admits, "proper_name || proper_address != ''")


def _known(store: DocumentStore, admits: Admits, where: str, *values: str) -> list[KnownIdentity]:
    found: dict[int, KnownIdentity] = {}
    for source, audience, key, *row in store.database.execute(
        f"{_SELECT} {where}", values
    ).fetchall():
        if not admits(source, [PUBLIC] if audience == _EVERYONE else json.loads(audience)):
            continue
        name, address, proper_name, proper_address, mailbox, full_name, *first, documents = row
        if known := found.get(key):
            known.pseudonym = min(known.pseudonym, tuple(first))
            known.documents += documents
            known.sources.add(source)
        else:
            names = Identity(name, address), Correction(proper_name, proper_address)
            found[key] = KnownIdentity(
                key, *names, mailbox, full_name, tuple(first), documents, {source}
            )
    return [found[key] for key in sorted(found)]


def _audience(document: Document) -> str:
    if document.hidden or not document.published:
        return _NOBODY
    is_for_all = not document.audience or PUBLIC in document.audience
    return _EVERYONE if is_for_all else json.dumps(sorted(document.audience))


def _pseudonym(id: str, identity: Identity) -> str:
    """A hash of only what a visitor sees of a document, so it confirms no guess at an address."""
    shown = f"{id}\n{identity.shown_name}\n{masked_address(identity.address)}"
    return "p" + base64.b32encode(hashlib.sha256(shown.encode()).digest()[:10]).decode().lower()


def _marks(line: str) -> list[str]:
    """The marks that a rule on one of a line's authors has."""
    named = [*identities_in(line)]
    marks = [author_mark(part) for one in named for part in one if part]
    marks += [unaddressed_mark(one.name) for one in named if not one.address]
    if not any(one.name for one in named[1:]):
        # The line is about whole addresses, and an author who was erased by name may have had one.
        marks += [preview_author_mark(one.address) for one in named]
    return marks
