"""Real archives, against values that were made without Sheaf."""

import json

import pytest

from sheaf.dates import timestamp
from tests.support.needs import unpack_corpus


@pytest.mark.parametrize(("name", "posts"), [("divunal-devel", 107), ("twisted-web", 5371)])
def test_every_post_is_indexed_as_expected(harvester, host, tmp_path, name, posts):
    folder = unpack_corpus(name, tmp_path)
    host.folders[f"/pipermail/{name}/"] = folder / name
    url = f"{host.url}/pipermail/{name}/"
    result = harvester.harvest(url)
    assert (result.status, result.added, result.total) == ("complete", posts, posts)
    by_url = {document.url: document for document in harvester.documents().values()}
    expected = list(map(json.loads, (folder / f"{name}.expected.jsonl").read_text().splitlines()))
    assert by_url.keys() == {url + post["path"] for post in expected}
    for number, post in enumerate(expected):
        document = by_url[url + post["path"]]
        assert post["title"] in (None, document.title)
        assert post["time"] in (None, timestamp(document.date))
        assert (post["word"] or "").lower() in document.text.lower()
        if post["word"] and number % 50 == 0:
            assert document.url in harvester.urls(post["word"])
    assert harvester.harvest(url).requests <= 4
