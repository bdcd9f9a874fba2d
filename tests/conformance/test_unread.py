"""`complete` means all of it: every kind says so when it leaves content unread, and only then."""

import gzip

import pytest

from tests.conformance.test_kinds import each, words_in
from tests.support.host import Answer

PDF = b"%PDF-1.4\n\0\xe2\xe3\n%%EOF\n"
BY_PRODUCTS = ("style.css", "logo.png", "robots.txt.sig", ".DS_Store", "Thumbs.db", "README")
MAY_BE_EMPTY = {"folder", "webdav", "web-folder", "pipermail", "public-inbox", "feed", "csw"}
MAY_BE_EMPTY |= {"geonetwork"}


def spoil(source, words):
    """Put a file of another format in place of whatever holds one of the words."""

    def holds(data):
        data = data.encode() if isinstance(data, str) else data or b""
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        return any(word.encode() in data for word in words)

    def answer(visit):
        page = source.host.pages.get(visit.path)
        page = page(visit) if callable(page) else page
        return holds(page.body if isinstance(page, Answer) else page) and Answer(PDF)

    source.host.fault = answer
    for path in source.folder.rglob("*"):
        if path.is_file() and holds(path.read_bytes()):
            path.write_bytes(PDF)


@pytest.mark.parametrize("spoilt", [slice(5, 6), slice(None)], ids=["one", "all"])
@each(lambda sample: sample.kind != "public-inbox-v2")  # Git packs what it holds.
def test_a_run_that_lacks_an_item_is_not_complete(source, harvester, task, spoilt):
    spoil(source, [item.word for item in source.items[spoilt]])
    for _ in range(2):
        result = harvester.harvest(task)
        assert source.items[5].word not in words_in(harvester.documents().values())
        assert result.status in ("partial", "failed")
        assert result.errors


@each(lambda sample: sample.is_folder)
def test_other_content_in_a_folder_is_named_and_by_products_are_not(source, harvester, task):
    source.strays = dict.fromkeys(BY_PRODUCTS, PDF)
    source.publish()
    assert harvester.harvest(task).status == "complete"

    source.strays |= {"minutes.pdf": PDF, "rota.odt": PDF}
    source.publish()
    for run in (harvester.harvest, harvester.harvest, harvester.full):
        result = run(task)
        assert (result.status, result.unchanged) == ("partial", len(source.items))
        named = result.errors[:2]
        assert {one.url.rpartition("/")[2] for one in named} == {"minutes.pdf", "rota.odt"}
        assert all("exclude" in one.reason and one.counter == "ignored" for one in named)

    result = harvester.harvest(task, settings={"exclude": "*.pdf,rota.odt"})
    assert (result.status, result.unchanged) == ("complete", len(source.items))


@each(lambda sample: sample.kind in MAY_BE_EMPTY or sample.__name__ == "MaildirSample")
def test_an_empty_source_is_complete(source, harvester, task):
    source.items.clear()
    source.publish()
    result = harvester.harvest(task)
    assert (result.status, result.total) == ("complete", 0)
