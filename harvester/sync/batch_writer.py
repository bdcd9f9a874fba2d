"""Decides on a batch of changes, sends its writes, and records what the index has confirmed."""

import asyncio
from collections.abc import AsyncIterator
from typing import Literal

from harvester.sync.holds import is_replacement
from harvester.sync.items import (
    Draft,
    FromPreview,
)
from harvester.sync.keeper import OriginalKeeper
from harvester.sync.manifest import Manifest
from harvester.sync.outbox import Outbox
from harvester.sync.pending import Change, Removal
from harvester.sync.results import PlannedStep, RunResult
from indexer_service.events import Operation, PutDocument, RemoveDocument
from indexer_service.index import Index
from sheaf.document import Document, canonical, content_hash

LOOKUP_SIZE = 500

Decision = Literal["add", "update", "unchanged", "replace"]


def decide(draft: Draft, hash: str, old_hash: str | None, old: Document | None) -> Decision:
    """What a draft means for the index, which holds `old` with `old_hash` under the draft's id."""
    if not old_hash:
        return "add"
    if hash == old_hash or isinstance(draft.origin, FromPreview):  # A page outranks a preview.
        return "unchanged"
    if draft.may_replace and old and is_replacement(old, draft.document):
        return "replace"
    return "update"


def _final_hash(draft: Draft) -> str:
    is_as_drafted = draft.has_own_keywords or not draft.document.keywords
    return draft.hash if draft.hash and is_as_drafted else content_hash(canonical(draft.document))


async def indexed_documents(index: Index, ids: list[str]) -> AsyncIterator[Document]:
    for start in range(0, len(ids), LOOKUP_SIZE):
        for document in await index.documents(ids[start : start + LOOKUP_SIZE]):
            yield document


class BatchWriter:
    def __init__(
        self,
        manifest: Manifest,
        index: Index,
        outbox: Outbox,
        result: RunResult,
        keeper: OriginalKeeper,
        *,
        is_replay: bool,
        dry_run: bool,
    ) -> None:
        self._manifest, self._index, self._outbox = manifest, index, outbox
        self._result, self._keeper = result, keeper
        self._is_replay, self._dry_run = is_replay, dry_run
        self._counted: set[str] = set()
        """The ids that this run has counted as updated, or added before their final form."""

    async def write(self, batch: list[Change]) -> None:
        drafts = [one for one in batch if isinstance(one, Draft)]
        suspects = [one.document.id for one in drafts if one.may_replace or self._is_replay]
        indexed = {
            document.id: document async for document in indexed_documents(self._index, suspects)
        }
        decisions: dict[int, tuple[Decision, str]] = {}
        writes: dict[int, Operation] = {}
        hashes = self._manifest.hashes_of([one.document.id for one in drafts])
        for number, change in enumerate(batch):
            if isinstance(change, Removal):
                writes[number] = RemoveDocument(change.entry.id)
            elif isinstance(change, Draft):
                id, hash = change.document.id, _final_hash(change)
                old_hash = hashes.get(id)
                decision = decide(change, hash, old_hash, indexed.get(id))
                old = indexed.get(id)
                if self._is_replay and change.origin and old_hash and old and self._outranks(old):
                    if hash != old_hash:
                        self._keeper.outdated(id)
                        batch[number] = change._replace(made_from=None)
                    decision, hash = "unchanged", old_hash
                decisions[number] = decision, hash
                if decision in ("add", "update"):
                    writes[number], hashes[id] = PutDocument(change.document), hash
            if number % 100 == 99:
                await asyncio.sleep(0)  # The event loop also serves searches.
        outcomes = dict(zip(writes, await self._outbox.send([*writes.values()]), strict=True))
        for number, change in enumerate(batch):
            if isinstance(change, Removal):
                self._keeper.removed(change.entry.id)
            elif isinstance(change, Draft):
                self._keep(change, decisions[number][0], outcomes.get(number) == "erased")
        await self._keeper.save()
        with self._manifest.changing():
            for number, change in enumerate(batch):
                if isinstance(change, Removal):
                    self._save_removal(change)
                elif not isinstance(change, Draft):
                    change()
                elif outcomes.get(number) == "erased":
                    self._manifest.mark_erased(change)
                else:
                    self._save_draft(change, *decisions[number])

    def _outranks(self, indexed: Document) -> bool:
        """Whether a document stays in spite of a capture, which may predate an edit."""
        if self._keeper.is_reparse:
            return indexed.hidden or not indexed.published or bool(indexed.audience)
        return not indexed.preview

    def _keep(self, draft: Draft, decision: Decision, is_erased: bool) -> None:
        keeper = self._keeper
        if is_erased:
            keeper.refused(draft.document, draft.made_from)
        elif decision == "replace":
            keeper.set_aside(draft.document, draft.made_from)
        elif decision != "unchanged":
            keeper.written(draft.document, draft.made_from)
        elif not isinstance(draft.origin, FromPreview):
            keeper.unchanged(draft.document, draft.made_from)

    def _save_draft(self, draft: Draft, decision: Decision, hash: str) -> None:
        document = draft.document
        if decision == "replace":
            self._manifest.set_replacement_aside(draft)
        elif decision != "unchanged":
            self._manifest.mark_indexed(draft, hash)
            self.count("added" if decision == "add" else "updated", document.id, document.url)
            if document.preview or document.attachments:
                self._counted.add(document.id)
        elif not isinstance(draft.origin, FromPreview):
            self._manifest.mark_indexed(draft, hash)

    def _save_removal(self, removal: Removal) -> None:
        entry = removal.entry
        if not removal.is_withdrawn_preview:
            self._manifest.mark_removed(entry)
            self.count("removed", entry.id, entry.url or entry.id)
            return
        self._manifest.mark_unindexed(entry.id)
        if entry.hash and entry.id in self._counted:  # This run added it.
            self._counted.remove(entry.id)
            self._result.added -= 1
        elif entry.hash:
            self.count("removed", entry.id, entry.url)

    def count(self, action: Literal["added", "updated", "removed"], id: str, url: str) -> None:
        if action == "updated":
            if id in self._counted:
                return
            self._counted.add(id)
        setattr(self._result, action, getattr(self._result, action) + 1)
        if self._dry_run:
            self._result.plan.append(PlannedStep(action, url))
