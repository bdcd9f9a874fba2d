import msgspec
import pytest

from indexer_service.analysis.masking import masked
from indexer_service.events import DropSource, LogEvent
from indexer_service.search import searcher
from indexer_service.search.visibility import ANONYMOUS, OWNER
from indexer_service.storage import state_machine
from tests.support.index_fixture import STAFF, post, record

STOCK = [
    post(
        "a",
        "Write to desk@hidden.example or to yard at hidden.example today.",
        title="From gate@hidden.example",
        author="north bei hidden.example",
        address="north@hidden.example",
        keywords=["gate@hidden.example"],
        extra={"raw": "<mail>desk@hidden.example</mail>", "speakers": ["a@hidden.example"]},
    )
]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("<a.b+c@mail.example.org>.", "<a.b+c@…>."),
        ("mailto:desk%40example.org?x", "mailto:desk@…?x"),
        ("desk at example.co.uk, desk na example.cz", "desk@…, desk@…"),
        ("desk <at> example.org, desk @ example.org", "desk@…, desk@…"),
        ("<desk at\n> example.org> wrote", "<desk@…\n> > wrote"),
        ("desk\nat example.org, desk@\nexample.org", "desk@…\n, desk@…\n"),
        ("desk at example.\norg, desk@example.\norg", "desk@…\n, desk@…\n"),
        ("desk_at_example.org desk-AT-example.org desk(at)example.org", "desk@… desk@… desk@…"),
        ("desk at example dot co dot uk, desk [at] example [dot] org", "desk@…, desk@…"),
        ("desk AT example DOT org", "desk@…"),
        ("<up at example.org(mailto:up at example.org)>", "<up@…(mailto:up@…)>"),
        ("<1.A2 at host.example.org>; from desk at example.org on", "<1.A2@…>; from desk@… on"),
        ("desk&#64;example.org", "desk@…"),
        ("http://example.org/leave?who=desk@example.org", "http://example.org/leave?who=desk@…"),
        (
            "http://example.org/options/a/desk%40example.org/",
            "http://example.org/options/a/desk@…/",
        ),
        ("http://example.org/20040327-desk@example.org/", "http://example.org/20040327-desk@…/"),
        ("http://example.org/,desk@example.org/", "http://example.org/,desk@…/"),
        ("imap://desk@example.org@localhost", "imap://desk@…@localhost"),
        ("žofie@příklad.cz", "žofie@…"),
        *(
            (text, text)
            for text in (
                "fails at twisted.web.client",
                "stops at setup.py",
                "look at example.org",
                "mirror at example.org/files",
                "https://archive.example/dev@example.org/msg01.html",
                "https://archive.example/dev%40example.org/",
                "svn+ssh://user@code.example.org/trunk git@example.org:team/code.git",
                "https://example.org/logo@2x.png",
                "dig @example.org, get_at_index.py",
                "@app.route left@1.2.3",
            )
        ),
    ],
)
def test_masking(text, shown):
    assert masked(text) == shown


def test_no_anonymous_answer_holds_an_address(stocked):
    def answers(viewer):
        yield from (stocked.download("", one, viewer) for one in ("jsonl", "mbox", "csv", "raw"))
        for answer in (
            stocked.search("write", viewer, facets=True),
            stocked.do(stocked.searcher.document("a", viewer)),
            stocked.do(stocked.searcher.thread("a", viewer)),
            stocked.tool("search", viewer, query="write"),
            stocked.tool("read_document", viewer, id="a"),
            stocked.tool("read_thread", viewer, id="a"),
            stocked.tool("read_chat", viewer, id="a"),
        ):
            yield msgspec.json.encode(answer)

    assert not any(b"hidden.example" in answer for answer in answers(ANONYMOUS))
    assert all(b"hidden.example" in answer for answer in answers(STAFF))


@pytest.mark.parametrize(
    "query",
    ["desk@{}", "yard@{}", "yard at {}", '"to desk@{} or"', "{}", "from:north@{}", "from:{}"],
)
def test_only_a_token_tells_a_right_guess_from_a_wrong_one(stocked, query):
    right, wrong = query.format("hidden.example"), query.format("other.example")
    assert stocked.ids(right) == stocked.ids(wrong)
    assert (stocked.ids(right, STAFF), stocked.ids(wrong, STAFF)) == ({"a"}, set())


def test_prefixes_and_suggestions_confirm_no_address(stocked):
    assert stocked.ids("hidd*") == stocked.ids("from:hidd*") == stocked.plain("hidden") == set()
    assert stocked.search("hiden").suggestion is None


def test_the_plain_interface_confirms_no_keyword_that_is_an_address(stocked):
    assert stocked.plain("gate@hidden.example") == stocked.plain("gate@other.example") == {"a"}
    assert stocked.plain("gate@other.example", STAFF) == set()


def test_a_keyword_that_is_an_address_is_found_by_itself(indexer):
    indexer.write(post("a", keywords=[":+a@hidden.example"]))
    assert indexer.plain(":+a@hidden.example") == indexer.plain(":+a@other.example") == {"a"}


def test_groups_see_their_sources_and_documents(indexer):
    indexer.write(
        record("closed", "staff"),
        record("hidden", "public", hidden=True),
        post("open"),
        post("by-source", source="closed", audience=["public"]),
        post("by-audience", audience=["staff"]),
        post("board", source="closed", audience=["board"]),
        post("draft", published=False, audience=["staff"]),
        post("unseen", source="hidden"),
    )
    assert indexer.ids() == {"open"}
    assert indexer.ids("", STAFF) == {"open", "by-source", "by-audience"}
    assert indexer.search("", OWNER).total == 6


def apply_to_the_store_alone(indexer, operation):
    """As between a writer's two commits."""
    store = indexer.index.store
    event = LogEvent(operation_id="half", operations=[operation])
    state_machine.apply(store, [(store.state().position + 1, event)], purge_to=0)


@pytest.mark.parametrize(
    ("groups", "change"), [("public", record("s", "staff")), ("staff", DropSource("s", "s"))]
)
def test_a_source_stays_closed_while_the_engine_lags(indexer, groups, change):
    indexer.write(record("s", groups), post("a", source="s"))
    apply_to_the_store_alone(indexer, change)
    assert indexer.search().total == 0


def test_a_source_that_closes_during_a_search_is_left_out(indexer, monkeypatch):
    indexer.write(record("s", "public"), post("a", source="s"))
    totals, results_of = [], searcher.results_of

    def overtaken(view, search):
        results = results_of(view, search)
        if not totals:
            apply_to_the_store_alone(indexer, record("s", "staff"))
        totals.append(results.total)
        return results

    monkeypatch.setattr(searcher, "results_of", overtaken)
    assert indexer.search().hits == []
    assert totals == [1, 0]


def test_a_source_that_closes_during_an_export_ends_there(indexer):
    indexer.write(record("s", "public"), post("a", source="s"))
    chunks = indexer.do(indexer.searcher.download("", "jsonl", ANONYMOUS))
    indexer.write(record("s", "staff"))
    assert indexer.drain(chunks) == b""
