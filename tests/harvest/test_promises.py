"""Any history of posts, faults, kicks and crashes ends as one full run into an empty index does."""

import asyncio
import shutil
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest.mock import patch

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from harvester.results import Order
from schedules.model import SiteKick
from sheaf.errors import Unavailable
from tests.support.archive import Archive
from tests.support.host import Answer, Host
from tests.support.station import Station

FAULTS = {
    "500": lambda page: Answer("", 500),
    "cut": lambda page: Answer(page[: len(page) * 3 // 4]),
    "login": lambda page: Answer('<html><input type="password"></html>'),
    "empty": lambda page: Answer(""),
}
any_post = st.integers(0, 100)
orders = st.sampled_from(
    [Order(), Order(), Order(full=True), Order(since="2015-02"), Order(preview="only")]
)


class Harvesting(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.host = self.stack.enter_context(Host())
        for name, quick in [
            ("kicks.PATIENCE", 0),
            ("kicks.PATIENCE_WITHOUT_CONTEXT", 0),
            ("lookout._MERGE_WINDOW", 0),
            ("web.gate.MAX_BACKOFF", 0),
        ]:
            self.stack.enter_context(patch(f"harvester.{name}", quick))
        self.archive = Archive(self.host).fill(3, 3)
        self.station = self.stack.enter_context(Station(self.folder / "data"))
        self.station.task(self.archive.url, retries=0)
        self.taken_down = 0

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
        before = self.station.documents().keys()
        result = self.station.harvest("keepers", order)
        self.check_removals(before)
        problems = [one for one in result.errors if one.counter]
        assert len(problems) == result.unretrievable + result.bad_format
        assert result.status == "complete" or result.errors or result.held
        if result.status == "complete" and order.full:
            assert result.total == len(self.archive.posts)
            assert result.total == result.added + result.updated + result.unchanged

    @rule(number=st.none() | any_post, during=st.booleans())
    def kick(self, number, during):
        before, admin = self.station.documents().keys(), self.station.admin
        if during:
            self.station.do(admin.start("keepers", Order(full=True)))
        context = SiteKick(url=None if number is None else self.archive.url_of(self.pick(number)))
        self.station.result(self.station.do(admin.kick("keepers", context)).run)
        self.check_removals(before)

    @rule(write=st.integers(1, 4), applied=st.booleans(), order=orders)
    def crash(self, write, applied, order):
        """The process dies around a write: the manifest is left as it was at that moment."""
        index, writes, real = self.station.index, [], self.station.index.write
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
            self.station.harvest("keepers", order)
        self.station.close()
        if frozen.exists():
            shutil.rmtree(manifests)
            frozen.rename(manifests)
        self.station.open()

    @rule(part=st.sampled_from(["index", "harvest/manifests"]))
    def lose(self, part):
        self.station.close()
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder / "data" / part)
        self.station.open()

    def check_removals(self, before):
        """Promise 2: only what the source no longer lists is ever removed."""
        if lost := before - self.station.documents().keys():
            assert lost.isdisjoint(self.fresh())

    def fresh(self):
        fault, self.host.fault = self.host.fault, lambda _: None
        with Station(tempfile.mkdtemp(dir=self.folder)) as station:
            assert (
                station.harvest(self.archive.url, Order(full=True, preview="never")).status
                == "complete"
            )
            self.host.fault = fault
            return station.documents()

    def teardown(self):
        with self.stack:
            self.host.fault = lambda _: None
            result = self.station.full("keepers")
            if result.status == "held":
                result = self.station.harvest("keepers", Order(full=True, confirm=True))
            assert result.status == "complete"
            assert self.station.documents() == self.fresh()


TestHarvesting = Harvesting.TestCase
TestHarvesting.settings = settings(max_examples=25, stateful_step_count=14)
