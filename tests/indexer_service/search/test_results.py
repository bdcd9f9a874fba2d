from functools import partial
from itertools import pairwise

import pytest

from indexer_service.events import RemoveDocument
from indexer_service.search import cost, threads
from indexer_service.search.visibility import OWNER
from indexer_service.web.pages.browsing import LATEST
from sheaf.errors import BadInput, NotFound
from tests.support.index_fixture import STAFF, post, record


def counts(buckets):
    return [(bucket.value, bucket.count) for bucket in buckets]


def test_subjects_own_words_and_exact_forms_rank_first(indexer):
    indexer.write(
        *(post(f"other{n}", "some other words\n> quoted here", title="a title") for n in range(9)),
        post("quoted", "some other words\n> quoted valve", title="a title"),
        post("inflected", "some other valves\n> quoted here", title="a title"),
        post("own", "some other valve\n> quoted here", title="a title"),
        post("subject", "some other words\n> quoted here", title="a valve"),
    )
    assert indexer.ranked("valve") == ["subject", "own", "inflected", "quoted"]
    assert indexer.ranked("valves")[0] == "inflected"
    scores = [hit.score for hit in indexer.search("valve", OWNER).hits]
    assert scores == sorted(set(scores), reverse=True)


def test_a_threads_first_post_ranks_above_its_replies(indexer):
    indexer.write(post("reply", "valve", parent="first"), post("first", "valve"))
    assert indexer.ranked("valve") == ["first", "reply"]


def test_words_in_the_typed_order_rank_first(indexer):
    indexer.write(post("a", "refused the connection"), post("b", "the connection refused"))
    assert indexer.ranked("connection refused") == ["b", "a"]


@pytest.mark.parametrize("sort", ["relevance", "newest", "oldest"])
@pytest.mark.parametrize("group", [False, True])
def test_cursors_visit_each_hit_once(indexer, sort, group):
    dates = [None, "1945-02-01T00:00Z", "2004-03-27T14:00Z", "2020-01-01T00:00Z"]
    indexer.write(
        *(
            post(f"p{n}", "valve " * (n % 3 + 1), date=dates[n % 4], thread=f"t{n % 7}")
            for n in range(40)
        )
    )
    whole = indexer.search("valve", sort=sort, group=group, limit=100)
    assert (whole.total, len(whole.hits), whole.next) == (40, 7 if group else 40, None)
    assert sum(hit.in_thread for hit in whole.hits) == 40 * group
    ids = [hit.id for hit in whole.hits]
    for limit in (1, 3):
        assert indexer.paged("valve", sort=sort, group=group, limit=limit) == ids
    assert indexer.ranked("valve", sort=sort, group=group, offset=2, limit=3) == ids[2:5]
    if sort != "relevance" and not group:
        dated = [hit.date for hit in whole.hits[:30]]
        assert dated == sorted(dated, reverse=sort == "newest")


def test_a_cursor_by_date_is_not_shifted_by_new_posts(indexer):
    indexer.write(*(post(f"p{n}", date=f"200{n}-01-01T00:00Z") for n in range(4)))
    cursor = indexer.search(limit=2).next
    indexer.write(post("new", date="2020-01-01T00:00Z"))
    assert indexer.ranked(cursor=cursor) == ["p1", "p0"]
    for wrong in ("x", cursor.replace("newest", "oldest"), "newest-9999999999999999999-1"):
        with pytest.raises(BadInput, match="cursor"):
            indexer.search(cursor=wrong)


def test_each_facet_narrows_to_its_count(indexer):
    indexer.write(
        record("a list", "public", categories=("Tools",)),
        post("1", source="a list", author='The "Desk"', date="2004-01-05", categories=["tools"]),
        post("2", source="a list", author="Desk", date="2004-03-01"),
        post("3", source="b", author="Desk", date="2010-01-01", categories=["Tools", "Maps"]),
        post("4", extra={"type": ["Chart"], "language": ["en"], "rights": ["Ask (first)"]}),
        post("5", extra={"type": ["chart"], "speakers": ["east", "Desk"]}),
    )
    facets = indexer.search(facets=True).facets
    assert {name: counts(buckets) for name, buckets in facets.items()} == {
        "source": [("a list", 2), ("b", 1)],
        "author": [("Desk", 3), ('The "Desk"', 1), ("east", 1)],
        "category": [("Tools", 3), ("Maps", 1)],
        "type": [("Chart", 2)],
        "language": [("en", 1)],
        "rights": [("Ask (first)", 1)],
        "year": [("2010", 1), ("2004", 2)],
    }
    for bucket in (bucket for buckets in facets.values() for bucket in buckets):
        assert indexer.search(bucket.filter).total == bucket.count
    indexer.write(record("a list", "public", categories=("Maps",)))
    assert indexer.ids("category:maps") == {"1", "2", "3"}


def test_the_histogram_narrows_from_years_to_days(indexer):
    indexer.write(*(post(day, date=day) for day in ("2004-02-29", "2004-04-01", "2010-01-01")))

    def histogram(query):
        return counts(indexer.search(query, histogram=True).histogram)

    assert histogram("")[:2] == [("2004", 2), ("2005", 0)]
    assert histogram("date:2004") == [("2004-02", 1), ("2004-03", 0), ("2004-04", 1)]
    assert histogram("date:2004-02")[27:] == [("2004-02-28", 0), ("2004-02-29", 1)]
    assert histogram("absent") == []


def test_snippets_mark_the_matches_in_the_authors_own_words(indexer):
    text = "> žluťoučký valve\n\n" + "filler " * 80 + "Žluťoučký valves, bivalve, openValve 数据库"
    indexer.write(post("a", text, title="C++ valve"), post("b", "No.\n> > the gasket\n> > leaks"))
    [hit] = indexer.search("zlutoucky valve 数据 c++").hits
    marked = [hit.snippet[start:end] for start, end in hit.highlights]
    assert marked == ["Žluťoučký", "valves", "Valve", "数据"]
    assert hit.title_highlights == [(0, 3), (4, 9)]
    assert indexer.search("gasket").hits[0].snippet == "the gasket leaks"
    assert indexer.search("gasket", snippets=False).hits[0].snippet is None


def test_a_hit_links_to_its_line(indexer):
    extra = {"anchors": ["t1", "t2", "", "t4"]}
    indexer.write(post("log", "<a> pump\n<b> pump valve\n<a> gasket\n<b> bye", extra=extra))
    for query, anchor in [("pump", "#t1"), ("pump valve", "#t2"), ("gasket", "#t2"), ("", "")]:
        [hit] = indexer.search(query, snippets=False).hits
        assert hit.url == f"http://example.org/log{anchor}"


def test_a_chat_hit_without_anchors_names_its_conversation(indexer):
    url, extra = "http://example.org/day.log", {"speakers": ["a"]}
    indexer.write(*(post(id, f"<a> {id}", url=url, extra=extra) for id in ("pump", "valve")))
    assert [hit.url for hit in indexer.search("valve", snippets=False).hits] == [f"{url}#valve"]
    assert {one.url for one in indexer.index.store.by_ids(["pump", "valve"])} == {url}


def test_a_message_in_several_sources_appears_once(indexer):
    indexer.write(record("closed", "staff"), post("c", "valve", source="closed", message_id="m@x"))
    indexer.write(post("a", "valve", source="a", message_id="m@x"))
    indexer.write(post("b", "valve footer", source="b", message_id="<m@x>"))
    results = indexer.search("valve", facets=True)
    [hit] = results.hits
    assert (results.total, hit.id, [copy.id for copy in hit.copies]) == (1, "a", ["b"])
    assert counts(results.facets["source"]) == [("a", 1), ("b", 1)]
    assert len(indexer.search("valve", STAFF).hits[0].copies) == 2
    assert indexer.ids("footer") == indexer.ids("source:b") == {"b"}
    assert indexer.download(viewer=OWNER).count(b"\n") == 3
    indexer.write(RemoveDocument("a"))
    assert [(hit.id, hit.copies) for hit in indexer.search("valve").hits] == [("b", [])]


def test_posts_of_one_source_never_merge(indexer):
    indexer.write(*(post(id, source=id[0], message_id="m@x") for id in ("b", "a1", "a2")))
    assert indexer.ids() == {"a1", "a2"}


def test_records_that_share_an_identifier_appear_once(indexer):
    names = {"a": ["doi:1"], "b": ["uuid:2"], "c": ["DOI:1", "uuid:2"], "d": ["isbn:3"]}
    names["e"] = names["d"]
    indexer.write(*(post(id, extra={"identifiers": its}) for id, its in names.items()))
    assert indexer.ids() == {"a", "d", "e"}


def volume_post(id, day, text="", **fields):
    fields = {"thread": id, "title": "[dev] Valve", "source": "dev", **fields}
    return post(id, text, date=f"2004-{day}", **fields)


def test_a_thread_runs_across_volumes(indexer):
    indexer.write(
        volume_post("april", "04-20", "> leak\nyes"),
        volume_post("renamed", "04-21", title="Gaskets", thread="april", parent="april"),
        volume_post("start", "03-01", "leak"),
        volume_post("first", "03-02", thread="start", parent="start"),
        volume_post("second", "03-03", thread="start", parent="start"),
        volume_post("unrelated", "05-30", "a new question"),
        volume_post("elsewhere", "04-01", "> leak", source="users"),
    )
    expected = [("start", 0), ("first", 1), ("second", 1), ("april", 1), ("renamed", 2)]
    for id, _ in expected:
        assert indexer.thread(id) == expected
    assert indexer.ids("thread:renamed") == set(dict(expected))
    assert len(indexer.ids("leak", group=True)) == 2
    with pytest.raises(NotFound):
        indexer.thread("absent")


def test_grouping_ends_though_threads_are_cut(indexer, monkeypatch):
    monkeypatch.setattr(threads, "MAX_POSTS", 5)
    indexer.write(*(post(f"p{n}", "valve", thread=f"t{n % 4}") for n in range(16)))
    assert [hit.in_thread for hit in indexer.search("valve", group=True).hits] == [4] * 4
    indexer.write(*(post(f"q{n}", thread="t0") for n in range(3)))
    thread = indexer.do(indexer.searcher.thread("p0", OWNER))
    assert (len(thread.posts), thread.cut) == (5, True)


def test_a_slip_that_others_made_too_is_respelled(indexer):
    indexer.write(*(post(f"p{n}", "connection refused") for n in range(11)), post("a", "conection"))
    assert indexer.search("conection refusd").suggestion == "connection refused"


def test_a_long_phrase_and_its_facets(indexer):
    words = [f"w{n}" for n in range(70)]
    indexer.write(post("a", " ".join(words), source="s"), post("b", " ".join(words[::-1])))
    assert indexer.ids(f'"{" ".join(words)}"') == {"a"}
    assert counts(indexer.search(" ".join(words), facets=True).facets["source"]) == [("s", 1)]


def test_references_make_threads_despite_gaps_copies_and_loops(indexer):
    indexer.write(
        post("a", message_id="a@x", date="2004-01-01", source="old"),
        post("a2", message_id="a@x", date="2004-01-01", source="new"),
        post("c", message_id="c@x", references=["a@x", "lost@x"], date="2004-01-03"),
        post("x", message_id="x@x", references=["y@x"], date="2004-01-01"),
        post("y", message_id="y@x", references=["x@x"], date="2004-01-02"),
    )
    assert indexer.thread("c") == [("a", 0), ("c", 1)]
    assert indexer.thread("y") == [("x", 0), ("y", 1)]


def test_a_query_of_too_many_common_words_is_refused(indexer, monkeypatch):
    monkeypatch.setattr(cost, "_FEWEST", 2)
    monkeypatch.setattr(cost, "MAX_COST", 2000)
    common = [f"tide{n}" for n in range(30)]
    indexer.write(*(post(f"p{n}", " ".join([*common, f"rare{n}"])) for n in range(30)))
    assert len(indexer.ids(" OR ".join(common))) == 30
    assert len(indexer.ids(" OR ".join(f"tide29.rare{n}" for n in range(30)))) == 30
    phrases = " ".join(f"{one}.{other}" for one, other in pairwise(common))
    for ask in (partial(indexer.ids, match="all"), indexer.plain):
        with pytest.raises(BadInput, match="too many common words"):
            ask(phrases)


def test_only_a_token_groups_at_any_depth(indexer):
    indexer.write(post("a", "tide"))
    deep = {"group": True, "cursor": "scorethreads-1-200000"}
    assert indexer.ranked("tide", OWNER, **deep) == []
    with pytest.raises(BadInput, match="grouping ends"):
        indexer.ranked("tide", **deep)


def test_the_front_page_is_searched_once_for_each_viewer_and_write(indexer, monkeypatch):
    def totals():
        asked = {"limit": LATEST, "histogram": True, "snippets": False}
        return [indexer.search(**asked).total, indexer.search(viewer=OWNER, **asked).total]

    indexer.write(post("open"), post("closed", published=False))
    assert totals() == [1, 2]
    with monkeypatch.context() as patch:
        patch.delattr("indexer_service.search.results._searched")
        assert totals() == [1, 2]
    indexer.write(post("open", published=False), post("later"), post("last"))
    assert totals() == [2, 4]
