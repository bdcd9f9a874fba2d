"""An index and its tasks in the test's own process, which is quicker than commands."""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path

from harvester.sync.results import RunOptions
from indexer_service.local import open_for_writing
from indexer_service.rules import RuleRequest
from schedules.local import open_admin
from schedules.model import SiteKick
from sheaf.folder import DataFolder


class OpenIndex:
    """Runs coroutines on one loop, for tests that have none."""

    def __init__(self, data):
        self.folder = DataFolder(Path(data))
        self._runner = asyncio.Runner()
        self.open()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
        self._runner.close()

    def do(self, coroutine):
        return self._runner.run(coroutine)

    def open(self):
        self._stack = AsyncExitStack()
        self.index = self.do(self._stack.enter_async_context(open_for_writing(self.folder)))

    def close(self):
        self.do(self._stack.aclose())


class HarvesterFixture(OpenIndex):
    def open(self):
        super().open()
        opened = open_admin(self.folder, self.index, writing=True)
        self.admin = self.do(self._stack.enter_async_context(opened))

    def task(self, source, **fields):
        """Gives its name."""
        return self.do(self.admin.ensure(str(source), {"delay": 0, **fields}))["name"]

    def harvest(self, source, options=None, **fields):
        run = self.do(self.admin.start(self.task(source, **fields), options or RunOptions()))
        return self.result(run.id)

    def full(self, source, **fields):
        return self.harvest(source, RunOptions(full=True), **fields)

    def kick(self, task, **context):
        return self.result(self.do(self.admin.kick(task, SiteKick(**context))).run)

    def apply(self, action, **named):
        """Erase, hide or show, as the commands do."""
        plan = self.do(self.index.plan_rules(RuleRequest(action=action, **named)))
        self.do(self.index.apply_rules(plan.rules, dry_run=False))
        self.do(self.admin.clear_erased())

    def result(self, run):
        return self.do(self.admin.result(run, wait=280))

    def documents(self, query=""):
        async def collect():
            return {document.id: document async for document in self.index.export(query)}

        return self.do(collect())

    def urls(self, query=""):
        return {document.url for document in self.documents(query).values()}

    def status(self):
        return self.do(self.index.status())
