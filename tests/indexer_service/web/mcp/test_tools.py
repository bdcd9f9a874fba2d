import json

import pytest

from indexer_service.search.visibility import OWNER
from indexer_service.web.mcp.answers import MAX_ANSWER
from indexer_service.web.mcp.quotes import RepeatedQuotes
from sheaf.errors import BadInput, NotFound
from tests.support.index_fixture import IndexFixture, post, record

AWKWARD = 'ž"\\\x01\n'
LONG = f"flood {AWKWARD}" * 6000


def chat(id, channel, time, text="<north> hello", **fields):
    title, date = f"{channel} 2004-03-27 {time}", f"2004-03-27T{time}Z"
    fields |= {"source": "irc", "kind": "irc", "extra": {"speakers": ["north"]}}
    return post(id, text, title=title, date=date, **fields)


def reply(number):
    return post(
        f"long{number}",
        f"flood {number} " + AWKWARD * 1500,
        title=AWKWARD * 200,
        author=AWKWARD * 200,
        url=f"http://example.org/{number}/" + "x" * 900,
        date=f"2005-01-01T00:{number:02}Z",
        message_id=f"long{number}@x",
        references=["long0@x"][:number],
    )


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with IndexFixture(tmp_path_factory.mktemp("tools")) as indexer:
        indexer.write(
            *map(reply, range(35)),
            post("whole", LONG, source="notes"),
            post("ask", "The pump stalls when it is cold.", message_id="ask@x", date="2003-01-01"),
            post(
                "answer",
                "> The pump stalls\n> when it is cold.\n\nWarm it.",
                message_id="answer@x",
                references=["ask@x"],
                date="2003-01-02",
            ),
            post("map", url="file:///srv/map.xml", source="notes", date="1999-01-01", extra={
                "date_precision": "year", "publisher": "Harbour Office"
            }),
            record("irc", "public"),
            chat("c1", "#dev", "10:00"),
            chat("other", "#dev-tools", "10:30"),
            chat("c2", "#dev", "11:00", LONG),
            chat("closed", "#dev", "11:30", audience=["staff"]),
            chat("c3", "#dev", "12:00"),
            chat("c4", "#dev", "12:00", "<south> again"),
        )  # fmt: skip
        yield indexer


def pages(index, name, by="offset", **arguments):
    """Every page of an answer, each within the stated size."""
    while True:
        page = index.tool(name, **arguments)
        assert len(json.dumps(page, ensure_ascii=False, separators=(",", ":"))) <= MAX_ANSWER
        yield page
        if f"next_{by}" not in page:
            return
        arguments[by] = page[f"next_{by}"]


def test_a_search_that_does_not_fit_loses_no_hit(index):
    found = list(pages(index, "search", "cursor", query="flood date:2005", limit=25, sort="oldest"))
    assert len(found[0]["hits"]) < 25
    assert [hit["id"] for page in found for hit in page["hits"]] == [f"long{n}" for n in range(35)]


def test_a_long_thread_comes_in_pages(index):
    posts = [one for page in pages(index, "read_thread", id="long9") for one in page["posts"]]
    assert [one["id"] for one in posts] == [f"long{n}" for n in range(35)]
    assert all(one["cut"] for one in posts)


def test_the_pages_of_a_document_are_its_whole_text(index):
    texts = [page["quoted"]["text"] for page in pages(index, "read_document", id="whole")]
    assert len(texts) > 1 and "".join(texts) == LONG


@pytest.mark.parametrize("offset", [0, 1])
def test_a_repeated_quote_is_left_out_also_across_pages(index, offset):
    answer = index.tool("read_thread", id="ask", offset=offset)["posts"][-1]
    assert (answer["parent"], answer["quoted"]["text"]) == ("ask", "[…]\nWarm it.")
    assert index.tool("read_document", id="answer")["quoted"]["text"].startswith("> The pump")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("> The pump\n> stalls when\n>\n> it is cold.\nYes.\n> Why?\nIce.", "[…]\nYes.\n[…]\nIce."),
        ("| The pump stalls\n|\n| Why?\nYes.", "[…]\nYes."),
        ("NS> The pump stalls\nYes.", "[…]\nYes."),
        ("Yes.\n--- Old message ---\nThe pump stalls", "Yes.\n--- Old message ---\n[…]"),
        ("> From the manual: drain it.\nYes.", None),
        ("The pump stalls when it is cold.", None),
        ("> The pump stalls\nif x:\n    {\n    }", "[…]\nif x:\n    {\n    }"),
    ],
)  # fmt: skip
def test_only_what_is_both_borrowed_and_repeated_is_left_out(text, shown):
    quotes = RepeatedQuotes()
    quotes.note("The pump stalls when it is cold. Why?")
    assert quotes.left_out_of(text) == (shown or text)


def test_a_chats_surroundings_are_its_channels_visible_conversations(index):
    def around(id, **arguments):
        return [one["id"] for one in index.tool("read_chat", id=id, **arguments)["conversations"]]

    whole = around("c2", around=2)
    assert whole[:2] == ["c1", "c2"] and sorted(whole[2:]) == ["c3", "c4"]
    assert around(whole[2]) == whole[1:] and around(whole[3]) == whole[2:]
    assert around("c2", viewer=OWNER) == ["c1", "c2", "closed"]
    [page] = pages(index, "read_chat", id="c1")
    assert [one.get("cut") for one in page["conversations"]] == [None, True]
    with pytest.raises(NotFound):
        around("closed")


def test_a_record_has_its_known_date_its_fields_and_no_path(index):
    found = index.tool("read_document", id="map")
    assert (found["date"], found["quoted"]["publisher"]) == ("1999", "Harbour Office")
    assert found["permalink"] == "http://sheaf.example/documents/map" and "url" not in found


def test_counts_agree_with_the_searches_that_their_filters_give(index):
    for by in ("year", "source", "day"):
        rows = index.tool("count", query="flood", by=by)["rows"]
        totals = [index.search(f"flood {row['quoted']['filter']}").total for row in rows]
        assert rows and totals == [row["count"] for row in rows]
    assert index.tool("count", query="pump flood")["total"] == 0


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("search", {"q": "pump"}, "q"),
        ("search", {"query": "", "limit": 26}, "limit"),
        ("count", {"by": "colour"}, "author"),
        ("read_chat", {"id": "ask"}, "not a chat"),
    ],
)
def test_a_mistake_is_named(index, name, arguments, cause):
    with pytest.raises(BadInput, match=cause):
        index.tool(name, **arguments)
