import random
import re
from itertools import count

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from indexer_service.events import RemoveDocument
from indexer_service.search.model import CountRequest
from indexer_service.search.visibility import ANONYMOUS, OWNER
from sheaf.errors import BadInput, NotFound
from tests.support.index_fixture import OPENSEARCH, IndexFixture, post, record

FEWER = 5 if OPENSEARCH else 1  # Each example costs it dozens of requests.
FAMILIES = [["pump", "pumps", "pumped"], ["valve", "valves"], ["tap"], ["tape"], ["c"], ["c++"]]
WORDS = [word for family in FAMILIES for word in family]
AUTHORS, SOURCES, YEARS = ["north", "south"], ["dev", "users"], [2003, 2004, 2005]


def some_posts():
    chance = random.Random(0)

    def words(most):
        return " ".join(chance.choices(WORDS, k=chance.randint(0, most)))

    for number in range(60):
        yield post(
            f"p{number}",
            words(5).upper().replace(" ", chance.choice([" ", ", ", "\n"])),
            title=words(2),
            author=(author := chance.choice(AUTHORS)),
            address=f"{author[0]}@{'xy'[number % 2]}.example",
            source=chance.choice(SOURCES),
            date=f"{chance.choice(YEARS)}-0{chance.randint(1, 3)}-01T00:00:00Z",
            message_id=f"m{number}@x",
            references=[f"m{chance.randrange(120)}@x"] * chance.randint(0, 1),
        )


STOCK = list(some_posts())


# The reference matcher: each query is drawn together with a plain test of a document.
def tokens(text):
    return re.findall(r"[a-z+]+", text.lower())


def a_word(word):
    [family] = [family for family in FAMILIES if word in family]
    return word, lambda one: bool({*family} & {*tokens(f"{one.title} {one.text}")})


def a_phrase(words):
    def holds(one):
        return any(f" {phrase} " in f" {' '.join(tokens(text))} " for text in (one.title, one.text))

    phrase = " ".join(words)
    return f'"{phrase}"', holds


def a_prefix(start):
    return f"{start}*", lambda one: any(
        word.startswith(start) for word in tokens(f"{one.title} {one.text}")
    )


def a_subject(word):
    return f'subject:"{word}"', lambda one: word in tokens(one.title)


def joined(pairs, joint, rule):
    text = joint.join(text for text, _ in pairs)
    return f"({text})", lambda one: rule(holds(one) for _, holds in pairs)


word = st.sampled_from(WORDS)
leaves = st.one_of(
    word.map(a_word),
    st.lists(word, min_size=1, max_size=2).map(a_phrase),
    st.sampled_from(["p", "tap", "valves", "c"]).map(a_prefix),
    word.map(a_subject),
    st.sampled_from(AUTHORS).map(lambda name: (f"from:{name}", lambda one: one.author == name)),
    st.sampled_from(SOURCES).map(lambda name: (f"source:{name}", lambda one: one.source == name)),
    st.sampled_from(YEARS).map(lambda year: (f"after:{year}", lambda one: one.date >= str(year))),
    st.sampled_from(YEARS).map(lambda year: (f"before:{year}", lambda one: one.date < str(year))),
)
queries = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.lists(inner, min_size=2, max_size=3).map(lambda pairs: joined(pairs, " ", all)),
        st.lists(inner, min_size=2, max_size=3).map(lambda pairs: joined(pairs, " OR ", any)),
        inner.map(lambda pair: (f"-({pair[0]})", lambda one: not pair[1](one))),
    ),
    max_leaves=6,
)


@settings(max_examples=400 // FEWER)
@given(st.lists(queries, min_size=1, max_size=2))
def test_results_agree_with_a_naive_matcher(stocked, pairs):
    expected = {one.id for one in STOCK if all(holds(one) for _, holds in pairs)}
    results = stocked.search(" ".join(text for text, _ in pairs), limit=100, snippets=False)
    assert ({hit.id for hit in results.hits}, results.total) == (expected, len(expected))


FILTERS = "from subject source kind category keyword thread mid link after date bbox type"
scraps = st.one_of(
    st.text(st.characters(), max_size=5),
    st.sampled_from([*WORDS, *'()"“*-=: \n\\|\0\ud800', " OR ", " AND ", "a@b.org", "数", "2004"]),
    st.sampled_from(FILTERS.split()).map(" {}:".format),
)


@settings(max_examples=600 // FEWER)
@given(
    st.lists(scraps, max_size=12).map("".join), st.sampled_from([ANONYMOUS, OWNER]), st.booleans()
)
@example("(" * 5000 + "pump", ANONYMOUS, False)
@example("-(" * 5000 + "pump", ANONYMOUS, True)
@example("pump." * 3000 + "valve*", ANONYMOUS, True)
@example("𠀀" * 300 + "*", OWNER, False)
@example("𝛂é" * 50 + "* link:" + "𠀀" * 190 + " source:" + "é" * 190 + "*", OWNER, False)
@example(" ".join(f"w{n}" for n in range(2500)), OWNER, True)
@example("date:0001..9998 after:0001-01-01T00:00+23:00", OWNER, False)
def test_no_query_raises(stocked, typed, viewer, any_word):
    stocked.plain(typed, viewer)
    try:
        results = stocked.search(typed, viewer, match="any" if any_word else "all", facets=True)
    except BadInput as error:
        assert re.match("Cannot read the (date|box)", str(error))
        assert re.search("after:|date:|bbox:", typed)
    else:
        assert len(results.hits) == min(results.total, 10)


@settings(max_examples=40 // FEWER)
@given(st.lists(st.lists(scraps.filter(lambda text: text != "\ud800")).map("".join), max_size=8))
def test_any_keyword_is_found_by_itself(spare, keywords):
    keywords = [one.encode(errors="replace").decode() for one in keywords if one.strip()]
    spare.write(post("tagged", keywords=keywords))
    assert all(spare.plain(keyword) == {"tagged"} for keyword in keywords)


@pytest.fixture(scope="module")
def spare(tmp_path_factory):
    with IndexFixture(tmp_path_factory.mktemp("spare")) as indexer:
        yield indexer


def anonymous_answers(indexer, typed):
    """Ranked results are compared as sets: how rare a word is depends on every document."""
    for query in ("", typed, "secret", "secrt", "valvr", "thread:p1", "mid:m70@x"):
        yield indexer.search(query, sort="newest", facets=True, histogram=True)
        yield indexer.search(query, sort="oldest", group=True, limit=3)
        yield sorted(indexer.search(query, limit=100).hits, key=lambda hit: hit.id)
        yield indexer.plain(query)
    yield [indexer.download(typed, format) for format in ("jsonl", "mbox", "csv", "parquet")]
    yield [indexer.do(indexer.searcher.thread(one.id, ANONYMOUS)) for one in STOCK[:20]]
    yield indexer.do(indexer.searcher.sources(ANONYMOUS))
    yield indexer.tool("search", query=typed, sort="newest")
    yield [indexer.tool("count", query=typed, by=by) for by in ("source", "author", "month")]
    yield [indexer.tool(name, id="p1") for name in ("read_thread", "read_document")]
    yield indexer.tool("list_sources")
    for by in ("author", "category", "source"):
        asked = CountRequest(q=typed, by=by, per="month")
        yield indexer.do(indexer.searcher.count(asked, ANONYMOUS))
    yield [indexer.ids(f"from:{name}") for name in (*AUTHORS, "secret", "station", "n@x.example")]
    yield [indexer.oai(verb) for verb in ("Identify", "ListSets", "ListMetadataFormats")]
    yield [indexer.oai(v, metadataPrefix="oai_dc") for v in ("ListRecords", "ListIdentifiers")]


mail_id = st.integers(0, 80).map("m{}@x".format)
secrets = st.builds(
    dict,
    text=st.lists(st.sampled_from([*WORDS, "secret", "valvs"])).map(" ".join),
    title=st.sampled_from([f"Re: {one.title}" for one in STOCK]),
    # A full name at both of an author's addresses would join them.
    author=st.sampled_from([*AUTHORS, "secret", *["North Station"] * 3]),
    address=st.sampled_from(["", "n@x.example", "n@y.example"]),
    date=st.sampled_from([None, "1999-01-01", "2004-01-15"]),
    message_id=mail_id,
    references=st.lists(mail_id, max_size=3),
    parent=st.sampled_from(["", "p1", "p2"]),
    categories=st.just(["secret"]),
)
hidings = st.sampled_from(
    [
        {"source": "closed"},
        {"source": "closed", "audience": ["public"]},
        {"source": "dev", "audience": ["staff"]},
        {"source": "users", "published": False},
    ]
)
serial = count()


@settings(max_examples=20 // FEWER)
@given(st.lists(st.tuples(secrets, hidings), min_size=3, max_size=12), queries)
def test_private_documents_change_no_anonymous_answer(stocked, drawn, query):
    before = list(anonymous_answers(stocked, query[0]))
    private = [post(f"s{next(serial)}", **fields, **hiding) for fields, hiding in drawn]
    stocked.write(record("closed", "staff", categories=("secret",)), *private)
    try:
        assert stocked.search("category:secret", OWNER).total > 0
        assert list(anonymous_answers(stocked, query[0])) == before
        with pytest.raises(NotFound):
            stocked.do(stocked.searcher.document(private[0].id, ANONYMOUS))
    finally:
        stocked.write(*(RemoveDocument(one.id) for one in private))
    assert "deleted" not in stocked.oai("ListIdentifiers", metadataPrefix="oai_dc")
