"""Which removals and replacements a run carries out, and which wait for a person."""

import re
from collections.abc import Sequence

from harvester.sync.items import Absence, ManifestEntry
from harvester.sync.manifest import Manifest
from harvester.sync.results import PlannedStep
from sheaf.attachments import body_of
from sheaf.document import Document
from sheaf.urlkeys import with_keys_hidden

HANDFUL = 5
HELD_SHARE = 0.1
_WORD = re.compile(r"\w+")
_COMPARED = 20_000


def is_replacement(old: Document, new: Document) -> bool:
    """Whether an update puts another document in the old one's place, rather than edits it."""
    closes = (
        (old.published and not new.published)
        or (new.hidden and not old.hidden)
        or (bool(new.audience) and new.audience != old.audience)
    )
    if old.preview or closes or body_of(old) == body_of(new):
        return False
    if old.message_id and new.message_id and old.message_id != new.message_id:
        return True
    if old.title != new.title and old.date != new.date:
        return True
    words = _words(old)
    return 2 * len(words & _words(new)) < len(words)


def to_hold(
    losses: list[ManifestEntry],
    documents: int,
    pending: Sequence[PlannedStep],
    shown: Sequence[PlannedStep],
    *,
    unjudged: int,
) -> list[ManifestEntry]:
    """Those of the absent and replaced documents that must wait.

    The source had `documents` before this run, the last run held `pending`, and the owner has
    confirmed `shown`. Of the pending ones, `unjudged` stay held without being among `losses`.
    """
    agreed, earlier = named_in(shown, losses), named_in(pending, losses)
    doubted = [entry for entry in losses if entry.id not in agreed]
    removals = sum(bool(entry.absence) for entry in doubted)
    if removals >= documents or len(doubted) > max(HANDFUL, documents * HELD_SHARE):
        return doubted
    # An earlier hold stands, however the source has grown, until some of its documents return.
    stands = earlier if len(earlier) + unjudged >= len(pending) else set()
    return [one for one in doubted if one.id in stands or one.absence == Absence.VOLUME_GONE]


def keep(manifest: Manifest, kept: Sequence[PlannedStep]) -> set[str]:
    """Call off the removals that the owner has refused. Gives the ids of documents that are back.

    A refused replacement stays set aside, so that no new parser lets it in as an edit.
    """
    losses = manifest.losses() if kept else []
    refused = named_in(kept, losses)
    with manifest.changing():
        for entry in losses:
            if entry.hash and entry.absence and entry.id in refused:
                manifest.mark_kept(entry)
    return {
        one.id
        for one in filter(None, (manifest.entry(step.id) for step in kept))
        if one.draft and not (one.id in refused or one.volume is None or one.struck or one.absence)
    }


def named_in(steps: Sequence[PlannedStep], entries: list[ManifestEntry]) -> set[str]:
    """The ids of the entries that the steps name. Steps in an old history have only a URL."""
    named = {(step.id or step.url, step.replaced) for step in steps}
    return {
        entry.id
        for entry in entries
        if not named.isdisjoint(
            (name, not entry.absence) for name in (entry.id, with_keys_hidden(entry.url))
        )
    }


def _words(document: Document) -> set[str]:
    return set(_WORD.findall(f"{document.title} {body_of(document)[:_COMPARED]}".casefold()))
