import pytest

from indexer_service.cluster.merging import merge
from indexer_service.search.model import SearchRequest, SearchResults
from indexer_service.search.visibility import OWNER
from sheaf.errors import BadInput
from tests.support.index_fixture import STAFF, post, record

COMMON = "The reactor in twisted.internet.protocol says connection refused: библиотека, किताबें."
STOCK = [
    *(
        post(f"p{n}", COMMON, author="North Station", source="dev", kind="pipermail")
        for n in range(90)
    ),
    post("slip", "The recator stops.", source="dev", date="2004-03-27T00:00:00Z"),
    post("right", "A redactor, a tractor and a protocolo.", source="news", kind="feed"),
    post("command", "Run twistd -noy server.tac: 404 not found.", source="dev"),
    post("unspaced", "如何配置数据库连接池。데이터베이스", source="news"),
    record("board", "staff"),
    *(post(f"b{n}", "merger reaktor 合并计划", source="board", kind="maildir") for n in range(30)),
    post("hidden", "embargo", hidden=True, author="South Yard", source="dev"),
]


@pytest.mark.parametrize(
    ("query", "suggestion"),
    {
        "recator": "reactor",
        "eractor": "reactor",
        "recator OR tractor": "reactor OR tractor",
        "conecton": "connection",
        "why does the recator say that my connection was refused by it today?": (
            "why does the reactor say that my connection was refused by it today?"
        ),
        "twisted.intrenet.protocol": "twisted.internet.protocol",
        "twisted.intrenet.prot*": "twisted.internet.prot*",
        '"conection refused" source:dev': '"connection refused" source:dev',
        "from:staton": "from:station",
        'from:="North Staton"': 'from:="North Station"',
        "библеотека": "библиотека",
        "иблиотека": "библиотека",
        "कताबें": "किताबें",
        "数据苦连接": "数据库连接",
        "数库据": "数据库",
        "데이타베이스": "데이터베이스",
        "twistd -noy server.tac": "twistd noy server.tac",
        "404 NOT FOUND -source:news": "404 not FOUND -source:news",
        **dict.fromkeys(["reactor", "redactor", "tractor", "protocolo", "recator stops"]),
        **dict.fromkeys(["reactor -tractor", "reactor -source:news", "recat*", "recator\nstops"]),
    }.items(),
)
def test_a_suggestion(stocked, query, suggestion):
    assert stocked.search(query).suggestion == suggestion
    if suggestion:
        results = stocked.search(suggestion)
        assert results.total
        assert not results.excluded


@pytest.mark.parametrize(
    ("query", "meant"),
    [
        ("mreger", "merger"),
        ("embrago", "embargo"),
        ("合并记划", "合并计划"),
        ("from:yadr", "from:yard"),
    ],
)
def test_only_what_the_viewer_may_see_is_suggested(stocked, query, meant):
    assert stocked.search(query).suggestion is None
    assert stocked.search(query, OWNER).suggestion == meant


def test_a_respelling_that_would_be_refused_is_not_given(indexer):
    indexer.write(post("a", "before x"))
    assert indexer.search("befroe:x").suggestion is None


def test_a_word_that_is_common_in_private_is_respelled_like_any_other(stocked):
    assert stocked.search("reaktor").suggestion == "reactor"
    assert stocked.search("reaktor", STAFF).suggestion is None


@pytest.mark.parametrize(
    ("query", "hint"),
    {
        "source:dve": "No document is from a source named 'dve': did you mean source:dev?",
        "reactor -source:newz": "did you mean source:news?",
        "source:board": "named 'board': write one such as source:dev or source:news.",
        "source:boart": "named 'boart': write one such as source:dev or source:news.",
        "kind:pipermale": "of the kind 'pipermale': did you mean kind:pipermail?",
        "kind:x": "write one such as kind:feed or kind:pipermail.",
        "date:2006..2004": "ends before it starts: write date:2004..2006.",
        "after:2006 before:2004": "write after:2004 before:2006.",
        "after:2004 before:2004": "write date:2004.",
        "reactor after: 2004": "searched for as a word: write after:2004.",
        "from: north": "write from:north.",
        "reactor gave up on its job date:None retries left 0": "Cannot read the date 'None'",
    }.items(),
)
def test_a_mistaken_filter_gets_a_hint(stocked, query, hint):
    [given] = stocked.search(query).hints
    assert hint in given


@pytest.mark.parametrize(
    "query",
    ["source:dev absent", "source:de*", "date:2004..2004-03", "after: reboot", "Date: 2004\nx"],
)
def test_a_right_filter_or_plain_text_gets_no_hint(stocked, query):
    assert stocked.search(query).hints == []


def test_a_range_with_a_dash_is_refused_with_its_right_form(stocked):
    with pytest.raises(BadInput, match=r"write a range as date:2004\.\.2006\."):
        stocked.search("date:2004-2006")


def test_a_hint_is_merged_only_if_it_holds_in_every_index():
    lacks, guesses = "No source 'x': write source:a.", "No source 'x': did you mean source:y?"

    def merged(*hints):
        return merge(SearchRequest(), [SearchResults(0, [], hints=its) for its in hints]).hints

    assert merged([lacks], []) == []
    assert merged([lacks], [guesses]) == [guesses]


@pytest.mark.parametrize(("elsewhere", "suggestion"), [(0, "reactor"), (50, None)])
def test_a_word_that_another_index_knows_well_is_not_respelled(elsewhere, suggestion):
    doubting = SearchResults(2, [], suggestion="reactor", match="all")
    parts = [SearchResults(elsewhere, [], match="all"), doubting]
    assert merge(SearchRequest(), parts).suggestion == suggestion


def test_suggestions_stay_the_same_once_the_common_terms_are_listed(indexer, monkeypatch):
    monkeypatch.setattr("indexer_service.engines.tantivy.vocabulary._COMMONEST", 4)
    indexer.write(
        *(post(f"common{n}", "the lighthouse keeper", title="lantern") for n in range(90)),
        *(
            post(f"rare{n}", text)
            for n, text in enumerate(["lihgthouse", "lighthuose", "tide buoy"])
        ),
    )
    meant = {
        "lihgthouse": "lighthouse",
        "lighthuose": "lighthouse",
        "bouy": "buoy",
        "lantren": "lantern",
    }
    for _ in range(3):
        assert {typed: indexer.search(typed).suggestion for typed in meant} == meant
