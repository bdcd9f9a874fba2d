"""The stage before the aligner's decision: it adds keywords to the documents that have none."""

import asyncio

from harvester.parsing.keywords import READ, keywords_of
from sheaf import process_pool
from sheaf.document import Document


class KeywordStage:
    """Makes keywords in batches on a spare core, while earlier documents are being indexed."""

    def __init__(self) -> None:
        self._lacking: list[Document] = []
        self._begun: list[asyncio.Task[None]] = []
        # With no core to spare the work runs in threads, and many of those would slow searches.
        self._slots = asyncio.Semaphore(process_pool.WORKERS + 1)

    def add(self, document: Document) -> None:
        if not document.keywords:
            self._lacking.append(document)
        if len(self._lacking) == process_pool.WORTH_A_PROCESS:
            self._begin()

    async def finish(self) -> None:
        """Wait until the documents added so far have their keywords."""
        self._begin()
        begun, self._begun = self._begun, []
        await asyncio.gather(*begun)

    def _begin(self) -> None:
        if self._lacking:
            self._begun.append(asyncio.create_task(self._add_to(self._lacking)))
            self._lacking = []

    async def _add_to(self, documents: list[Document]) -> None:
        calls = [(one.title, one.text[:READ], one.author) for one in documents]
        async with self._slots:
            made = await process_pool.starmap(keywords_of, calls)
        for document, keywords in zip(documents, made, strict=True):
            document.keywords = keywords
