"""What follows from a run that left content unread. Each kind's share is in tests/conformance."""

import pytest

from tests.conformance.kinds.mailboxes import MboxesByUrlSample
from tests.support.host import Answer


@pytest.mark.parametrize(
    ("names", "status", "failures"),
    [
        (["a.pdf"], "partial", 1),
        (["a.jpg"], "partial", 1),
        (["a.pdf", "b.md"], "partial", 0),
        (["a.jpg", "b.md", "package.json"], "complete", 0),
        (["a.css", ".keep"], "complete", 0),
    ],
)
def test_only_a_run_that_read_nothing_counts_as_failing(
    harvester, tmp_path, names, status, failures
):
    (tmp_path / "in").mkdir()
    for name in names:
        (tmp_path / "in" / name).write_text('{"name": "oil"}')
    assert harvester.harvest(tmp_path / "in").status == status
    assert harvester.admin.task_store.task_state("in").failures == failures


def test_a_volume_goes_only_when_those_that_replace_it_were_read(harvester, host, tmp_path):
    source = MboxesByUrlSample(host, tmp_path)
    for month in (1, 2, 3):
        source.add(f"2015-{month:02}-02T12:00")
    source.publish()
    harvester.harvest(source.address)
    before = harvester.documents()
    source.items[0].time = source.items[0].time.replace(month=4)
    source.publish()
    host.fault = lambda visit: "04" in visit.path and Answer("", 400)
    for _ in range(2):
        result = harvester.full(source.address)
        assert (result.status, result.removed, result.held) == ("partial", 0, 0)
    assert harvester.documents() == before
    host.fault = lambda visit: None
    result = harvester.harvest(source.address)
    assert (result.status, result.added, result.removed) == ("complete", 1, 1)
