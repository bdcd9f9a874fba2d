"""Every kind of mail source hides a post whose sender asks not to be archived."""

import pytest

from tests.conformance.sample import SampleItem, samples

MAIL = {"pipermail", "hyperkitty", "ponymail", "public-inbox", "public-inbox-v2", "mbox", "maildir"}
MAIL |= {"mhonarc", "hypermail"}


class Declining(SampleItem):
    @property
    def text(self):
        return f"X-No-Archive: yes\n{super().text}"


@pytest.mark.parametrize(
    "sample", [one for one in samples() if one.kind in MAIL], ids=lambda one: one.__name__
)
def test_only_that_post_is_hidden(sample, harvester, host, tmp_path):
    (tmp_path / "source").mkdir()
    source = sample(host, tmp_path / "source")
    source.add("2015-01-02T12:00")
    source.items[-1] = Declining(**vars(source.add("2015-01-03T12:00")))
    source.publish()
    harvester.harvest(source.address, **source.fields)
    documents = harvester.documents().values()
    assert {one.title: one.hidden for one in documents} == {"Report 0": False, "Report 1": True}
