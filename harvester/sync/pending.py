"""A run's writes from the aligner's decision on: each is booked once the index confirms it."""

from collections import Counter
from functools import partial
from typing import Any

from harvester.sync.holds import is_replacement
from harvester.sync.manifest import Absence, ErasureStage, Manifest, ManifestEntry
from harvester.sync.outbox import DraftPut, Outbox
from harvester.sync.results import PlannedStep, RunResult
from harvester.visit import PriorityLevel
from indexer_service.events import Outcome, PutDocument, RemoveDocument
from sheaf.document import Document, canonical, content_hash


def hash_of(document: Document) -> str:
    return content_hash(canonical(document))


class PendingWrites:
    def __init__(
        self, manifest: Manifest, outbox: Outbox, result: RunResult, dry_run: bool
    ) -> None:
        self._manifest, self._outbox = manifest, outbox
        self._result, self._dry_run = result, dry_run
        self._unconfirmed: dict[str, str] = {}
        self._drafts: Counter[str] = Counter()
        self._counted: set[str] = set()
        """Ids for which a further write in this run is no further update."""

    def __contains__(self, id: str) -> bool:
        """Whether a document with this id is on its way."""
        return id in self._drafts

    async def remove(self, entry: ManifestEntry) -> None:
        await self._outbox.send(
            RemoveDocument(entry.id), partial(self._removed, entry), urgent=False
        )

    async def withdraw(self, entry: ManifestEntry) -> None:
        def confirmed(_: Outcome) -> None:
            self._manifest.save(entry.id, hash=None, preview=None)
            if not entry.hash:  # The index had refused it.
                return
            if entry.id in self._counted:
                self._counted.remove(entry.id)
                self._result.added -= 1
            else:
                self.count("removed", entry.id, entry.url)

        await self._outbox.send(RemoveDocument(entry.id), confirmed, urgent=False)

    async def put(
        self,
        document: Document,
        columns: dict[str, Any],
        urgent: bool,
        read: ManifestEntry | None = None,
        draft: str | None = None,
        *,
        compares: bool = False,
    ) -> None:
        """With `compares`, a replacement is set aside until the run knows how many there are."""
        id, old_hash, new_hash, waits = document.id, None, None, False
        self._drafts[id] += 1

        def decide(former: Document | None) -> PutDocument | None:
            nonlocal old_hash, new_hash, waits
            old_hash, new_hash = self._latest_hash(id), hash_of(document)
            if read and document.preview and old_hash:  # A preview never replaces a page.
                new_hash = old_hash
                columns.clear()
            elif compares and old_hash and former and is_replacement(former, document):
                new_hash, waits = old_hash, True
            self._unconfirmed[id] = new_hash
            return None if new_hash == old_hash else PutDocument(document)

        def confirmed(outcome: Outcome) -> None:
            self._unconfirmed.pop(id, None)
            self._drafts[id] -= 1
            if not self._drafts[id]:
                del self._drafts[id]
            if waits:
                self._save(id, columns, read, replacement=canonical(document), draft=None)
                return
            if outcome == "erased" and document.preview:  # Its page decides.
                self._save(id, columns, read, hash=None)
                return
            if outcome == "erased":
                self._save(id, columns, read, hash=None, draft=draft, erased=ErasureStage.REFUSED)
                return
            self._save(id, columns, read, hash=new_hash, draft=None if document.preview else draft)
            if new_hash != old_hash:
                self.count("updated" if old_hash else "added", id, document.url)
                if document.preview:
                    self._counted.add(id)

        await self._outbox.send(DraftPut(document, decide, compares), confirmed, urgent)

    def _latest_hash(self, id: str) -> str | None:
        return self._unconfirmed.get(id) or self._manifest.hash_of(id)

    async def settle(self, id: str, columns: dict[str, Any], read: ManifestEntry | None) -> None:
        if columns:
            await self._outbox.send(None, lambda _: self._save(id, columns, read), urgent=False)

    def _save(
        self, id: str, columns: dict[str, Any], read: ManifestEntry | None, **sure: Any
    ) -> None:
        """`columns` describe the item as it was `read`, and are void if it was relisted since."""
        now = self._manifest.entry(id) if read else None
        if read and not (now and now.is_listed and (now.url, now.row) == (read.url, read.row)):
            columns = {"due": now.due or PriorityLevel.NEW} if now and now.listed else {}
        if columns or sure:
            self._manifest.save(id, **(columns | sure))

    def count(self, action: str, id: str, url: str) -> None:
        if action == "updated":
            if id in self._counted:
                return
            self._counted.add(id)
        setattr(self._result, action, getattr(self._result, action) + 1)
        if self._dry_run:
            self._result.plan.append(PlannedStep(action, url))

    def _removed(self, entry: ManifestEntry, _: Outcome) -> None:
        self.count("removed", entry.id, entry.url or entry.id)
        if entry.absence == Absence.GONE:
            self._manifest.save(entry.id, hash=None, absence=None, replacement=None, due=None)
        else:
            self._manifest.delete(entry.id)
