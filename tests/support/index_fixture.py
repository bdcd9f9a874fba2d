"""An index in the test's own process, asked as any viewer."""

import json
import os
from uuid import uuid4

from indexer_service.engines.config import CONFIG_FILE, EngineConfig, save
from indexer_service.engines.settings import OpenSearchSettings
from indexer_service.events import DescribeSource, PutDocument, SourceRecord
from indexer_service.index import perform
from indexer_service.search.model import SearchRequest
from indexer_service.search.visibility import ANONYMOUS, Viewer
from indexer_service.web.mcp.archives import LocalArchive
from indexer_service.web.mcp.tools import call_tool
from indexer_service.web.oai.provider import OaiProvider
from sheaf.document import Document
from sheaf.folder import DataFolder
from tests.support.harvester_fixture import OpenIndex

OPENSEARCH = os.environ.get("TEST_OPENSEARCH")
"""With this URL, the tests of search run on that engine."""
STAFF = Viewer(frozenset({"public", "staff"}), is_known=True)


def post(id, text="", **fields):
    return Document(**{"id": id, "url": f"http://example.org/{id}", "text": text, **fields})


def record(name, *groups, **fields):
    return DescribeSource(
        SourceRecord(name=name, task=name, address=f"/{name}", groups=groups, **fields)
    )


class IndexFixture(OpenIndex):
    def __init__(self, path, opensearch=OPENSEARCH, shards=1):
        self.alias = f"sheaf-{uuid4().hex}"
        if opensearch:
            choice = EngineConfig(
                "first", OpenSearchSettings(opensearch, shards=shards), self.alias
            )
            save(DataFolder(path).part("index") / CONFIG_FILE, choice)
        super().__init__(path)

    @property
    def searcher(self):
        return self.index.searcher

    def write(self, *things):
        operations = [PutDocument(one) if isinstance(one, Document) else one for one in things]
        return self.do(perform(self.index, operations))

    def search(self, q="", viewer=ANONYMOUS, **options):
        return self.do(self.searcher.search(SearchRequest(q=q, **options), viewer))

    def ranked(self, q="", viewer=ANONYMOUS, **options):
        return [hit.id for hit in self.search(q, viewer, **{"limit": 1000, **options}).hits]

    def ids(self, q="", viewer=ANONYMOUS, **options):
        return set(self.ranked(q, viewer, **options))

    def paged(self, q="", **options):
        pages = [self.search(q, **options)]
        while pages[-1].next:
            pages.append(self.search(q, cursor=pages[-1].next, **options))
        return [hit.id for page in pages for hit in page.hits]

    def thread(self, id, viewer=ANONYMOUS):
        posts = self.do(self.searcher.thread(id, viewer)).posts
        return [(one.document.id, one.depth) for one in posts]

    def tool(self, name, viewer=ANONYMOUS, **arguments):
        """The answer of an MCP tool."""
        archive = LocalArchive(self.searcher, viewer, "http://sheaf.example")
        return json.loads(self.do(call_tool(archive, name, arguments)))

    def oai(self, verb, **arguments):
        """The answer of the OAI-PMH provider, without its envelope."""
        provider = OaiProvider(self.index.store, "http://sheaf.example", "owner@sheaf.example")
        pairs = [("verb", verb), *arguments.items()]
        answer = self.do(self.searcher.ask(ANONYMOUS, lambda view: provider.answer(view, pairs)))
        return answer.partition("</responseDate>")[2]

    def download(self, q="", format="jsonl", viewer=ANONYMOUS):
        return self.drain(self.do(self.searcher.download(q, format, viewer)))

    def drain(self, chunks):
        async def collect():
            return b"".join([chunk async for chunk in chunks])

        return self.do(collect())

    def plain(self, words, viewer=ANONYMOUS):
        async def collect():
            pages = await self.searcher.url_pages(words, viewer)
            return {url.rpartition("/")[2] async for page in pages for url in page}

        return self.do(collect())
