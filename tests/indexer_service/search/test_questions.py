"""Questions and pasted text under `match=auto`."""

import pytest

from indexer_service.search.visibility import OWNER
from tests.support.index_fixture import post

ERROR = "ConnectionRefusedError: the port is closed"
PASTED = f"""Traceback (most recent call last):
  File "/home/me/app.py", line 12, in main
    connect(host)
{ERROR}"""


@pytest.fixture
def asked(indexer):
    indexer.write(
        post("answer", "A stalled compressor restarts once its drain valve is open."),
        post("partly", "The compressor is green."),
        post("filler", "How do I? Why is it so, and what can I do about it?"),
        post("error", f'File "/srv/pump.py", line 3, in start\n{ERROR}'),
        post("frame", "Traceback (most recent call last):\n  File x, line 12, in main\nKeyError"),
    )
    return indexer


def test_a_question_needs_only_some_of_its_words(asked):
    found = asked.search("How do I restart a compressor that stalls in winter?")
    assert [hit.id for hit in found.hits] == ["answer", "partly"]
    assert found.match == "any"
    hit = found.hits[0]
    assert [hit.snippet[a:b] for a, b in hit.highlights] == ["stalled", "compressor", "restarts"]


def test_words_in_parentheses_are_part_of_the_question(asked):
    assert asked.ranked("How do I restart a compressor (an old one, on Windows)?")[0] == "answer"


def test_a_few_keywords_are_all_needed(asked):
    found = asked.search("compressor valve")
    assert ([hit.id for hit in found.hits], found.match) == (["answer"], "all")


def test_keywords_that_no_document_has_together_widen_unless_all_are_asked_for(asked):
    assert asked.search("compressor winter").match == "any"
    assert asked.ids("compressor winter") == {"answer", "partly"}
    assert asked.ids("compressor winter", match="all") == set()


def test_phrases_filters_and_exclusions_hold_in_a_question(asked):
    question = "how do I restart a compressor that stalls in winter"
    assert asked.ids(f'{question} "drain valve"') == {"answer"}
    assert asked.ids(f"{question} -valve") == asked.ids(f"{question} NOT valve") == {"partly"}
    assert asked.ids(f"{question} after:2100") == set()
    assert asked.search(f"{question} -valve").excluded == ["valve"]


def test_exports_and_the_plain_interface_never_widen(asked):
    question = "how do I restart a compressor that stalls in winter"
    assert asked.download(question) == b""
    assert not asked.plain(question)


@pytest.mark.parametrize("typed", [PASTED, " ".join(PASTED.split()), f'"/home/me/app.py" {ERROR}'])
def test_a_traceback_finds_its_error_whatever_its_paths(asked, typed):
    assert asked.ranked(typed)[0] == "error"


def test_words_that_lie_near_each_other_rank_first(indexer):
    gap = " one two three four five six seven eight "
    indexer.write(post("far", f"signal{gap}fog"), post("near", f"{gap}fog signal"))
    indexer.write(post("later", f"fog{gap}signal"))
    assert indexer.ranked("why does the fog signal fail?")[0] == "near"


def test_each_discussion_leads_with_its_best_post(indexer):
    indexer.write(
        post("ask", "fog signal compressor", title="Fog", thread="ask"),
        post("again", "fog signal compressor, yes", title="Re: Fog", thread="ask", parent="ask"),
        post("other", "the signal lamp and a good many other things", title="Lamps"),
    )
    question = "why does the fog signal's compressor fail?"
    assert indexer.ranked(question) == ["ask", "other", "again"]


def test_pages_of_a_question_hold_each_match_once(indexer):
    indexer.write(*(post(f"p{n}", "tide " * (n % 7 + 1) + "ebb " * (n % 3)) for n in range(130)))
    ids = indexer.paged("when is the ebb of the tide?", limit=30)
    assert sorted(ids) == sorted(f"p{n}" for n in range(130))


@pytest.mark.parametrize(
    "typed", ["https://lists.example.org/7.html", "7.x@depot.example", "<7.x@depot.example>"]
)
def test_a_url_or_a_message_id_finds_its_post_first(indexer, typed):
    url = "https://lists.example.org/7.html"
    indexer.write(
        post("cites", f"See {url} or <7.x@depot.example>."),
        post("named", "tide", url=url, message_id="7.x@depot.example"),
    )
    assert indexer.ranked(typed)[0] == indexer.ranked(typed, OWNER)[0] == "named"


def test_names_in_code(indexer):
    indexer.write(
        post("long", "a ReconnectingClientFactory"),
        post("short", "a ClientFactory"),
        post("apart", "a factory for each client"),
        post("special", "def __call__(self)"),
        post("plain", "call me"),
    )
    assert indexer.ranked("ClientFactory") == ["short", "long"]
    assert indexer.ids('"__call__"') == {"special"}
    assert indexer.ids('"call"') == {"plain", "special"}
