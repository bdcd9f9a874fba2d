"""What the real HyperKitty of test_real_archivers.py cannot be made to do quickly."""

import pytest

from harvester.spiders.lists import hyperkitty
from tests.conformance.kinds.hyperkitty import LIST, HyperKittySample, OlderHyperKittySample
from tests.conformance.sample import SampleItem
from tests.support.host import Answer

API = f"/archives/api/{LIST}emails/"


class BreakingItem(SampleItem):
    subject = "Lamp\u2028oil"


def filled(sample, host):
    source = sample(host, None)
    for month in (1, 2, 3):
        source.add(f"2015-0{month}-02T12:00")
    source.publish()
    return source


@pytest.mark.parametrize("status", [500, 504])
def test_an_api_without_pages_may_fail(harvester, host, status):
    source = filled(OlderHyperKittySample, host)
    host.pages[API] = Answer("", status)
    result = harvester.harvest(source.address, retries=0)
    assert (result.status, result.added) == ("complete", 3)


def test_an_api_without_pages_is_not_asked_again_for_a_large_list(harvester, host, monkeypatch):
    monkeypatch.setattr(hyperkitty, "_MAX_UNPAGED", 2)
    source = filled(OlderHyperKittySample, host)
    harvester.harvest(source.address)
    source.add("2015-03-09T12:00")
    source.publish()
    host.log.clear()
    assert harvester.harvest(source.address).added == 1
    assert API not in host.paths


def test_a_broken_export_and_a_closed_api_leave_a_month_and_say_so(harvester, host):
    source = filled(HyperKittySample, host)
    source.items[1] = BreakingItem(**vars(source.items[1]))
    host.pages[API] = Answer("", 404)
    result = harvester.harvest(source.address)
    assert (result.status, result.added) == ("partial", 2)
    assert "2015-02" in result.errors[0].reason and "API would give" in result.errors[0].reason
