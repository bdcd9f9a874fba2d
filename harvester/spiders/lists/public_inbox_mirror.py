"""A public-inbox v2 on disk, read from its git history."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import msgspec

from harvester.batches import in_thread
from harvester.mail.message import document_of
from harvester.spider import End, Failure, Found, Report, Spider, Tombstone, Volume
from harvester.spiders.lists.epochs import EpochRepository, epochs_in
from harvester.spiders.lists.mailbox import quoted
from harvester.spiders.lists.public_inbox import link_files
from harvester.visit import FetchFailed, Probe, Visit


class PublicInboxMirrorSpider(Spider):
    kind = "public-inbox-v2"
    version = 2
    rank = 22

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        epochs = epochs_in(Path(probe.task.address)) if probe.task.is_local else []
        try:
            holds_mail = await asyncio.to_thread(any, map(EpochRepository.holds_mail, epochs))
        except FetchFailed:
            if epochs[0].path.name == ".git":  # Any folder may be kept in git.
                return None
            raise
        return probe.url if holds_mail else None

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        known = msgspec.json.decode(state or "{}", type=dict[str, str])
        async for report in in_thread(self._reports(known)):
            yield report

    def _reports(self, known: dict[str, str]) -> Iterator[Report]:
        """List all epochs as one volume, since a later epoch can delete an earlier one's mail."""
        epochs = {epoch.path.name: epoch for epoch in epochs_in(Path(self.task.address))}
        heads = {name: head for name, epoch in epochs.items() if (head := epoch.head())}
        if not heads:
            raise FetchFailed(f"{self.task.address} holds no git repository with mail.")
        if not all(
            name in heads and epochs[name].continues(old, heads[name])
            for name, old in known.items()
        ):
            known = {}
        settled: set[int] = set()
        for name, head in heads.items():
            with epochs[name].blobs() as blobs:
                for blob, time, is_deletion in epochs[name].changes(known.get(name, ""), head):
                    if (number := int(blob[:20], 16)) in settled:
                        continue
                    settled.add(number)
                    yield (
                        Tombstone(blob)
                        if is_deletion
                        else self._found(blob, blobs.read(blob), time)
                    )
        yield End(whole=not known, state=msgspec.json.encode(heads).decode())

    def _found(self, blob: str, raw: bytes | None, time: int) -> Report:
        if raw is None:
            return Failure(f"{self.url}#{blob}", f"The repository lacks the blob {blob}.", key=blob)
        document = document_of(raw, "", time)
        name = quoted(document.message_id or blob)
        document.url = f"{self.url}{name}/" if self.task.base_url else f"{self.url}#{name}"
        if self.task.base_url:
            link_files(document)
        return Found(blob, document, mail=raw if self.task.keeps_originals else b"")
