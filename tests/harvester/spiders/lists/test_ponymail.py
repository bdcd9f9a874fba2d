"""Against an imitation that follows the endpoints of Pony Mail Foal."""

import pytest

from tests.conformance.kinds.ponymail import PonyMailSample
from tests.support.mail import mbox_of


@pytest.fixture
def pony(host, tmp_path):
    pony = PonyMailSample(host, tmp_path)
    for time in (
        "01T00:00:00",
        "05T23:59:59",
        "09T12:00",
        "15T00:00:00",
        "15T12:00",
        "31T23:59:59",
    ):
        pony.add(f"2015-01-{time}")
    pony.add("2015-02-01T00:00:00")
    pony.publish()
    return pony


def test_an_export_that_ends_early_is_made_up_for(harvester, host, pony):
    assert harvester.harvest(pony.address).task == "keepers@example.org"
    link = "/thread/%3C0.keepers%40example.org%3E?%3Ckeepers.example.org%3E"
    assert host.url + link in harvester.urls()
    whole = host.pages["/api/mbox.lua"]
    host.pages["/api/mbox.lua"] = lambda visit: (
        mbox_of(pony.items[:4]) if visit.query["d"] == "2015-01" else whole(visit)
    )
    result = harvester.full(pony.address)
    assert (result.status, result.unchanged, result.errors) == ("complete", 7, [])


@pytest.mark.parametrize("max_hits", [5000, 2])
@pytest.mark.parametrize("edited", [0, 5])
def test_an_admins_edit_replaces_the_text_and_hidden_mail_goes(harvester, pony, max_hits, edited):
    harvester.harvest(pony.address)
    (before,) = harvester.documents(f"marker{edited}x").values()
    pony.max_hits, pony.edited, pony.hidden = max_hits, {edited: "Redacted."}, {2}
    result = harvester.full(pony.address)
    assert (result.status, result.updated, result.removed, result.errors) == ("complete", 1, 1, [])
    after = harvester.documents()[before.id]
    assert (after.text, after.address) == ("Redacted.", "")
    assert (after.url, after.date, after.author) == (before.url, before.date, before.author)
    assert not harvester.documents("marker2x")


def test_an_edit_does_not_show_a_mail_that_declined_archiving(harvester, host, pony):
    whole = host.pages["/api/mbox.lua"]
    host.pages["/api/mbox.lua"] = lambda visit: whole(visit).replace(
        b"\nSubject:", b"\nX-No-Archive: yes\nSubject:"
    )
    harvester.harvest(pony.address)
    pony.edited = {3: "Redacted."}
    for updated in (1, 0):
        assert harvester.full(pony.address).updated == updated
        (after,) = harvester.documents("redacted").values()
        assert after.hidden


def test_days_with_more_mail_than_a_search_lists_are_named_and_remove_nothing(harvester, pony):
    for hour in range(13, 18):
        pony.add(f"2015-01-15T{hour}:00")
    harvester.harvest(pony.address)
    pony.max_hits, pony.edited = 2, {11: "Redacted."}
    result = harvester.full(pony.address)
    assert (result.status, result.removed, result.held) == ("partial", 0, 0)
    assert "2015-01" in result.errors[0].reason and "max_hits" in result.errors[0].reason
