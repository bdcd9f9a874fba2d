"""Paging past the deepest offset, and folding."""

from urllib.parse import parse_qsl

import pytest

from indexer_service.search.model import MAX_LIMIT, MAX_OFFSET, SearchHit, SearchResults
from indexer_service.web.pages.search_parameters import PAGE, SearchParameters
from indexer_service.web.pages.template_filters import folded
from sheaf import wire


def followed(link):
    return wire.convert(dict(parse_qsl(link[2:])), SearchParameters)


@pytest.mark.parametrize(("group", "deepest"), [(False, MAX_OFFSET), (True, MAX_LIMIT)])
def test_pages_past_the_deepest_offset_are_numbered_and_lead_back(group, deepest):
    pages = [SearchParameters(q="lantern", group=group, offset=deepest)]
    for _ in range(2):
        pages.append(followed(pages[-1].next(SearchResults(10**6, [], next="score-1-2"))))
    assert [one.earlier_hits for one in pages] == [deepest, deepest + PAGE, deepest + 2 * PAGE]
    assert all(one.offset <= deepest for one in pages)
    assert [followed(one.previous()) for one in pages[1:]] == pages[:-1]


@pytest.mark.parametrize(("titles", "entries"), [("aabc", 3), ("a" * 20, 20), ("aaaaab", 6)])
def test_folding_hides_at_most_half_of_a_page(titles, entries):
    hits = [SearchHit(id="", url="", title=one, author="", date=None, source="") for one in titles]
    assert len(folded(hits)) == entries
