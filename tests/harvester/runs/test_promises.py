"""Any history of posts, faults, kicks and crashes ends as one full run into an empty index does."""

import asyncio
import re
import shutil
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest.mock import patch

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from msgspec.structs import replace

from harvester.sync.holds import HANDFUL, HELD_SHARE
from harvester.sync.results import RunOptions
from indexer_service.rules import RuleRequest
from indexer_service.search.visibility import ANONYMOUS
from schedules.model import SiteKick
from sheaf.errors import Unavailable
from sheaf_cli.backup.restoring import restore
from sheaf_cli.backup.taking import back_up
from tests.support.archive import Archive
from tests.support.harvester_fixture import HarvesterFixture
from tests.support.host import Answer, Host

FAULTS = {
    "500": lambda page: Answer("", 500),
    "cut": lambda page: Answer(page[: len(page) * 3 // 4]),
    "login": lambda page: Answer('<html><input type="password"></html>'),
    "empty": lambda page: Answer(""),
}
any_post = st.integers(0, 100)
orders = st.sampled_from(
    [
        RunOptions(),
        RunOptions(),
        RunOptions(full=True),
        RunOptions(since="2015-02"),
        RunOptions(preview="only"),
    ]
)


def word_of(text):
    """The word that only one post has."""
    return re.search(r"marker\d+", text)[0]


class Harvesting(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.host = self.stack.enter_context(Host())
        for name, quick in [
            ("runs.kicks.PATIENCE", 0),
            ("runs.kicks.PATIENCE_WITHOUT_CONTEXT", 0),
            ("runs.kick_poller._MERGE_WINDOW", 0),
            ("fetch.gate.MAX_BACKOFF", 0),
        ]:
            self.stack.enter_context(patch(f"harvester.{name}", quick))
        self.archive = Archive(self.host).fill(3, 3)
        self.harvester = self.stack.enter_context(HarvesterFixture(self.folder / "data"))
        self.harvester.task(self.archive.url, retries=0)
        self.erased, self.hidden, self.is_private = set(), set(), False

    def pick(self, number):
        return self.archive.posts[number % len(self.archive.posts)]

    @rule(month=st.integers(1, 5), minute=st.integers(0, 3), parent=st.none() | any_post)
    def post(self, month, minute, parent):
        parent = None if parent is None else self.pick(parent)
        self.archive.post(at=f"2015-0{month}-02T00:0{minute}", parent=parent, subject="Same")
        self.archive.publish()

    @rule(number=any_post)
    def edit(self, number):
        self.pick(number).text += " edited"
        self.archive.publish()

    @precondition(lambda self: len(self.archive.posts) > 1)
    @rule(number=any_post)
    def take_down(self, number):
        self.archive.posts.remove(self.pick(number))
        self.archive.publish()

    @rule(first=st.integers(1, 5))
    def rebuild(self, first):
        self.archive.rebuild(first)

    @rule(fault=st.sampled_from(sorted(FAULTS)), every=st.integers(2, 5), order=orders)
    def run_with_faults(self, fault, every, order):
        def spoil(visit):
            page = self.host.pages.get(visit.path) or self.host.pages.get(visit.path + "index.html")
            return page and len(self.host.log) % every == 0 and FAULTS[fault](page)

        self.host.fault = spoil
        self.run(order)
        self.host.fault = lambda _: None

    @rule(order=orders)
    def run(self, order):
        before = self.harvester.documents().keys()
        result = self.harvester.harvest("keepers", order)
        self.check_removals(before)
        problems = [one for one in result.errors if one.counter]
        assert len(problems) == result.unretrievable + result.bad_format
        assert result.status == "complete" or result.errors or result.held
        if result.status == "complete" and order.full:
            assert result.total == len(self.archive.posts)
            assert result.total == result.added + result.updated + result.unchanged + result.ignored
            # Promise 9.
            assert self.words() == self.published() - self.erased
        if result.status == "complete":
            assert not result.held and result.removed <= max(HANDFUL, len(before) * HELD_SHARE)

    @rule(number=st.none() | any_post, during=st.booleans())
    def kick(self, number, during):
        before, admin = self.harvester.documents().keys(), self.harvester.admin
        if during:
            self.harvester.do(admin.start("keepers", RunOptions(full=True)))
        context = SiteKick(url=None if number is None else self.archive.url_of(self.pick(number)))
        self.harvester.result(self.harvester.do(admin.kick("keepers", context)).run)
        self.check_removals(before)

    @rule(write=st.integers(1, 4), applied=st.booleans(), order=orders)
    def crash(self, write, applied, order):
        """The process dies around a write: the manifest is left as it was at that moment."""
        index, writes, real = self.harvester.index, [], self.harvester.index.write
        manifests, frozen = self.folder / "data/harvest/manifests", self.folder / "frozen"

        async def dying(request):
            writes.append(request)
            if len(writes) < write:
                return await real(request)
            if len(writes) == write:
                shutil.copytree(manifests, frozen)
                if applied:
                    await asyncio.shield(real(request))
            raise Unavailable("Killed.")

        with patch.object(index, "write", dying):
            self.harvester.harvest("keepers", order)
        self.harvester.close()
        if frozen.exists():
            shutil.rmtree(manifests)
            frozen.rename(manifests)
        self.harvester.open()

    @rule(number=any_post, action=st.sampled_from(["forget", "hide", "unhide"]))
    def set_rule(self, number, action):
        index, post = self.harvester.index, self.pick(number)
        if not (ids := [*self.harvester.documents(word := word_of(post.text))]):
            return
        request = RuleRequest(action=action, posts=ids, query=word)
        rules = self.harvester.do(index.plan_rules(request)).rules
        self.harvester.do(index.apply_rules(rules, dry_run=False))
        {"forget": self.erased.add, "hide": self.hidden.add, "unhide": self.hidden.discard}[action](
            word
        )

    @rule()
    def make_private(self):
        self.harvester.task("keepers", public=False)
        self.is_private = True

    @rule()
    def take_backup(self):
        back_up(self.harvester.folder, self.folder / "backup")

    @precondition(lambda self: (self.folder / "backup").exists())
    @rule()
    def restore_backup(self):
        self.harvester.close()
        self.harvester.do(restore(self.harvester.folder, self.folder / "backup", None, force=True))
        self.harvester.open()

    @invariant()
    def what_was_closed_stays_closed(self):
        """Promise 8."""

        async def visible():
            export = self.harvester.index.searcher.export("", ANONYMOUS)
            return {word_of(one.text) async for one in export}

        shown = self.harvester.do(visible())
        assert self.words().isdisjoint(self.erased) and shown.isdisjoint(self.hidden)
        assert not (self.is_private and shown)

    def words(self):
        return {word_of(one.text) for one in self.harvester.documents().values()}

    def published(self):
        return {word_of(post.text) for post in self.archive.posts}

    @rule(part=st.sampled_from(["index", "harvest/manifests"]))
    def lose(self, part):
        self.harvester.close()
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder / "data" / part)
        self.harvester.open()

    def check_removals(self, before):
        """Promise 2: only what the source no longer lists is ever removed."""
        if lost := before - self.harvester.documents().keys():
            assert lost.isdisjoint(self.fresh())

    def fresh(self):
        fault, self.host.fault = self.host.fault, lambda _: None
        with HarvesterFixture(tempfile.mkdtemp(dir=self.folder)) as harvester:
            assert (
                harvester.harvest(self.archive.url, RunOptions(full=True, preview="never")).status
                == "complete"
            )
            self.host.fault = fault
            documents = harvester.documents().items()
            return {id: one for id, one in documents if word_of(one.text) not in self.erased}

    def teardown(self):
        with self.stack:
            self.host.fault = lambda _: None
            result = self.harvester.full("keepers")
            if result.status == "held":
                result = self.harvester.harvest("keepers", RunOptions(full=True, confirm=True))
            assert result.status == "complete"
            # A restore may hide again what was shown since, as it cannot tell.
            documents = self.harvester.documents().items()
            assert {id: replace(one, hidden=False) for id, one in documents} == self.fresh()


TestHarvesting = Harvesting.TestCase
# Shrinking a failure would outlast the time limit of a test.
TestHarvesting.settings = settings(
    max_examples=25, stateful_step_count=20, phases=[Phase.generate], report_multiple_bugs=False
)
