"""Pairs held removals and replacements with Sheaf's own copies, for a person to judge."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from harvester.sync.results import PlannedStep
from indexer_service.index import Index
from sheaf.document import Document
from sheaf.errors import Unavailable


class HeldDocuments(NamedTuple):
    total: int
    rows: list[tuple[PlannedStep, Document | None]]


async def held_documents(
    index: Index, steps: Sequence[PlannedStep], offset: int, limit: int
) -> HeldDocuments:
    distinct = list({step.id or step.url: step for step in steps}.values())
    shown, copies = distinct[offset : offset + limit], {}
    with suppress(Unavailable):  # The URLs alone are better than no page.
        if ids := [step.id for step in shown if step.id]:
            copies = {one.id: one for one in await index.documents(ids)}
    return HeldDocuments(len(distinct), [(step, copies.get(step.id)) for step in shown])
