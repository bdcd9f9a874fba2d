import pytest

from indexer_service.search.visibility import ANONYMOUS, OWNER
from sheaf.errors import BadInput
from tests.support.index_fixture import post, record

TRACEBACK = """Traceback (most recent call last):
  File "/srv/pump.py", line 3, in <module>
    run(*args, **{"flag": -1}) -v --force
KeyError: 'valve' (type:str)"""
STOCK = [
    record("Dev-List", "public", categories=("Open Source",)),
    post("c", "written in C for the net"),
    post("cpp", "std::vector in C++11"),
    post("sharp", "C# on .NET"),
    post("asp", "ASP.NET pages"),
    post("dotted", "call twisted.web.client.getPage(url)"),
    post("snake", "def get_page(): HTTPServer"),
    post("czech", "Příliš žluťoučký Straße Łódź ΟΔΌΣ"),
    post("decomposed", "cafe\u0301 Python™"),
    post("chinese", "我们使用数据库连接池"),
    post("japanese", "データベースに接続できませんerror"),
    post("hindi", "हिन्दी भाषा"),
    post("running", "running queries"),
    post("news", "news"),
    post("crash", TRACEBACK),
    post("linked", "see <https://www.Example.org/ticket/12?v=1>."),
    post("linked-on", "http://example.org/ticket/123"),
    post(
        "mail",
        "pump",
        title="Leaking valve",
        author="North Station",
        address="north@depot.example",
        date="2004-03-27T14:00Z",
        source="Dev-List",
        kind="pipermail",
        message_id="a$1@depot.example",
        keywords=["cold water", "tap"],
    ),
    post("later", "pump valve", author="South", date="2005-01-01T00:00Z", categories=["Notes"]),
    post("chat", "pump", kind="irc", extra={"speakers": ["east", "west_"]}),
    post("iberia", extra={"bbox": [-9.5, 36, 3.3, 43.8], "type": ["Dataset"], "rights": ["CC BY"]}),
    post("fiji", extra={"bbox": [177, -21, -178, -12], "identifiers": ["doi:10.1/reef"]}),
    post("odd", extra={"bbox": "x", "speakers": 5, "type": [None], "raw": "unsearched"}),
    post("tags", keywords=["!!!", "a+b", "x - y", "desk@depot.example", "F#", "Two  Words"]),
]


@pytest.mark.parametrize(
    ("query", "ids"),
    {
        "C": "c",
        "c++": "cpp",
        "C#": "sharp",
        "net": "c",
        ".net": "sharp asp",
        "asp.net": "asp",
        "std::vector": "cpp",
        "twisted.web.client": "dotted",
        "web.client": "dotted",
        "client.web": "",
        "GETPAGE": "dotted",
        "get_page": "dotted snake",
        "page": "dotted snake asp",
        "server": "snake",
        "prilis ZLUTOUCKY strasse lodz οδος": "czech",
        "café python": "decomposed",
        "数据库": "chinese",
        "库": "chinese",
        "据数": "",
        "接続 ﾃﾞｰﾀ error": "japanese",
        "हिन्दी": "hindi",
        "हिन": "",
        "runs query": "running",
        '"runs"': "",
        "new": "",
        "quer*": "running",
        "twisted.web.cli*": "dotted",
        '"written in"': "c",
        "“in written”": "",
        '"water tap"': "",
        "pump -valve": "chat",
        "pump AND leaking OR east": "mail chat",
        "(C# OR C++) -(on .NET)": "cpp",
        '"written': "c",
        "((written": "c",
        "written) -": "c",
        "a:b": "tags",
        "!!!": "",
        TRACEBACK: "crash",
        "run(*args, **{ -1}) --force": "crash",
        "https://www.example.org/ticket/12": "linked",
        "subject:valves": "mail",
        "subject:(pump OR leaking)": "mail",
        'from:"north station"': "mail",
        'from:="North"': "",
        "FROM:west_": "chat",
        "source:dev-list": "mail",
        "pump -source:Dev*": "later chat crash",
        "kind:IRC": "chat",
        'category:"open source"': "mail",
        "category:notes": "later",
        'keyword:"cold water"': "mail",
        "keyword:pump": "",
        "mid:<a$1@depot.example>": "mail",
        "thread:a$1@depot.example": "mail",
        "link:http://example.org/ticket/12": "linked",
        "link:example.org": "linked linked-on",
        "link:example.org/ticket/12*": "linked linked-on",
        "after:2005": "later",
        "before:2005": "mail",
        "after:2004/3/27 before:2004-03-27T14:00:01Z": "mail",
        "date:2004-03": "mail",
        "date:2004-04..": "later",
        "bbox:-10,40,-9,50": "iberia",
        "bbox:-179,-20,-170,0": "fiji",
        "bbox:170,-90,-5,90": "iberia fiji",
        "bbox:4,0,170,90": "",
        'type:dataset rights:"cc by"': "iberia",
        "10.1/reef": "fiji",
        "unsearched": "",
    }.items(),
)
def test_a_query_matches(stocked, query, ids):
    assert stocked.ids(query, match="all") == set(ids.split())
    if query == TRACEBACK:
        assert stocked.ranked(query)[0] == ids
    else:
        assert stocked.ids(query) == stocked.ids(query, OWNER) == set(ids.split())


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("after:03/04/2004", "Cannot read the date '03/04/2004'"),
        ("before:yesterday", "Cannot read the date"),
        ("bbox:1,2,3", "west,south,east,north"),
        ("bbox:nan,0,1,1", "west,south,east,north"),
        (" ".join(f"a{n}*" for n in range(40)), "at most 32 prefixes"),
        ("a" * 20_000, "at most 16384 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read_gets_a_message(stocked, query, cause):
    with pytest.raises(BadInput, match=cause):
        stocked.search(query)


@pytest.mark.parametrize(
    ("words", "ids"),
    [
        ("RUNNING+queries", "running"),
        ("run", "crash"),
        ("runn*", ""),
        ("server", ""),
        ("north", ""),
        ("leaking tap pump", "mail"),
        ("C++", "cpp"),
        ("pump -valve", "mail later crash"),
        (" + ", ""),
        *((keyword, "tags") for keyword in STOCK[-1].keywords),
        ("!!! words", "tags"),
    ],
)
def test_the_plain_interface_takes_whole_words(stocked, words, ids):
    assert stocked.plain(words, ANONYMOUS) == stocked.plain(words, OWNER) == set(ids.split())


def test_any_word_keeps_filters_and_exclusions(stocked):
    assert stocked.ids("leaking written absent", match="any") == {"mail", "c"}
    assert stocked.ids("leaking written -net", match="any") == {"mail"}
    assert stocked.ids("pump absent kind:irc", match="any") == {"chat"}
    assert stocked.ids("如何使用数据库", match="any") == {"chinese"}


def test_did_you_mean(stocked):
    assert stocked.search("Leakign vlve source:Dev-List").suggestion == (
        "leaking valve source:Dev-List"
    )
    assert stocked.search("leakign vector").suggestion is None
    assert stocked.search("valve").suggestion is None
