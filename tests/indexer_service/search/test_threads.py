"""A post has one thread, parent and depth, in every interface."""

import json

import msgspec
import pytest

from indexer_service.search import streaming
from indexer_service.search import threads as building
from indexer_service.search.visibility import ANONYMOUS, OWNER
from sheaf.document import Document, checked
from tests.support.index_fixture import post
from tests.support.notmuch import rebuilt

ASKED = "The valve on the north pier leaks at every high tide."
ANSWERED = "Replace the gasket, and tighten all four bolts evenly."


def mail(id, day, text="", **fields):
    """A post as Pipermail gives it: with its own id alone, and threaded within its month."""
    usual = {"title": "[dev] Valve", "source": "dev", "author": id, "thread": id}
    date = f"2004-{day}T12:00:07Z"
    return post(id, text, **{"date": date, "message_id": f"{id}@x", **usual, **fields})


def places(indexer, id, viewer=ANONYMOUS):
    posts = indexer.do(indexer.searcher.thread(id, viewer)).posts
    return [(one.document.id, one.parent, one.guessed) for one in posts]


def exported(indexer, viewer=ANONYMOUS, q=""):
    lines = map(json.loads, indexer.download(q, viewer=viewer).splitlines())
    return {line["id"]: line for line in lines}


MONTHS = [
    mail("ask", "03-29", ASKED),
    mail("answer", "03-30", f"> {ASKED}\n{ANSWERED}", thread="ask", parent="ask"),
    mail("aside", "03-31", "Mine drips as well.", thread="ask", parent="ask"),
    mail("thanks", "04-02", f"> > {ASKED}\n> {ANSWERED[:25]}\n> {ANSWERED[25:]}\nThanks."),
    mail("welcome", "04-03", thread="thanks", parent="thanks", title="Gaskets"),
]
COPIES = [
    mail("news", "06-01", "Version two is out.", title="[dev] Two"),
    mail("there", "06-01", "Version two is out.", title="Two", source="web", message_id="news@x"),
    mail("import", "06-01", "Version two is out.", title="Two", source="forum", message_id=""),
    mail("cheer", "06-02", title="Two", source="web", thread="there", parent="there"),
    mail("vote", "06-03", source="forum", message_id="", thread="import", parent="import"),
]


def test_a_guess_goes_by_the_quotes_and_is_marked(indexer):
    outlook = f"Yes.\n\n-----Original Message-----\nFrom: north\nSubject: Valve\n\n{ASKED}"
    indexer.write(*MONTHS, mail("top", "05-01", outlook), mail("bare", "05-02", "Any news?"))
    assert places(indexer, "welcome") == [
        ("ask", "", False),
        ("answer", "ask", False),
        ("thanks", "answer", True),
        ("welcome", "thanks", False),
        ("aside", "ask", False),
        ("top", "ask", True),
        ("bare", "", True),
    ]


def test_a_question_stays_above_an_answer_with_a_slow_clock(indexer):
    indexer.write(
        mail("ask", "03-02", f"> {ANSWERED}"),
        mail("answer", "03-01", ANSWERED, thread="ask", parent="ask"),
    )
    assert places(indexer, "answer") == [("ask", "", False), ("answer", "ask", False)]


def test_headers_beat_the_archives_threading_and_the_quotes(indexer):
    late = mail("late", "03-31", f"> {ASKED}", thread="ask", parent="ask", references=["answer@x"])
    indexer.write(*MONTHS, late)
    assert ("late", "answer", False) in places(indexer, "ask")


@pytest.mark.parametrize("cited", ["CAFJQhU7qC9ker+mDufxb6f0@mail.x", "CAFJQhU7qC9+ker+mDufxb6f0"])
def test_a_damaged_reference_is_mended(indexer, cited):
    indexer.write(
        mail("ask", "03-01", message_id="CAFJQhU7qC9+ker+mDufxb6f0@mail.x"),
        mail("other", "03-02", references=["CAFJQhU7qC9+other@mail.x"]),
        mail("reply", "03-03", references=[cited]),
    )
    assert places(indexer, "ask") == [("ask", "", False), ("reply", "ask", False)]


def test_recurring_reports_are_no_thread(indexer):
    text = "Open tickets by age:\n> 30 days without any review at all\n|== Changes by type\n"
    days = [f"{month:02}-{day:02}" for month in (1, 2, 3) for day in (1, 3, 10, 17, 24)]
    # Some archives give the first post of a month a reference to nothing, and no id of its own.
    unknown = {"author": "Robot", "message_id": ""}
    indexer.write(*(mail(day, day, text, references=[f"{day}@x"], **unknown) for day in days))
    assert len(indexer.ids(group=True)) == len(days)


def test_a_message_shows_once_and_as_its_own_copy(indexer):
    indexer.write(*COPIES)
    for asked, copy in (("news", "news"), ("cheer", "there"), ("vote", "import")):
        assert places(indexer, asked) == [
            (copy, "", False),
            ("cheer", copy, False),
            ("vote", copy, False),
        ]
    [hit] = indexer.search("version").hits
    assert {copy.id for copy in hit.copies} == {"there", "import"}


def test_posts_that_only_look_alike_all_stay(indexer):
    indexer.write(
        mail("one", "06-01", "Build passed."),
        mail("two", "06-01", "Build passed.", source="web"),
        mail("three", "06-01", "Build failed.", source="forum", message_id=""),
        mail("four", "06-01", "Build failed.", source="forum", message_id=""),
    )
    hits = indexer.search("build").hits
    assert len(hits) == 4 and not any(hit.copies for hit in hits)


@pytest.mark.parametrize("viewer", [ANONYMOUS, OWNER])
def test_every_interface_gives_the_same_thread_and_parent(indexer, viewer, monkeypatch):
    monkeypatch.setattr(streaming, "_PAGE", 2)
    monkeypatch.setattr(building, "_MOST_AHEAD", 0)
    indexer.write(*MONTHS, *COPIES)
    lines = exported(indexer, viewer)
    for id, line in lines.items():
        thread = indexer.do(indexer.searcher.thread(id, viewer))
        [parent] = [one.parent for one in thread.posts if one.document.id == id]
        alone = indexer.do(indexer.searcher.document(id, viewer)).document
        assert (thread.id, parent) == (line["thread"], line["parent"])
        assert (thread.id, parent) == (alone.thread, alone.parent)
        members = {other for other in lines if lines[other]["thread"] == thread.id}
        assert exported(indexer, viewer, f"thread:{id}") == {one: lines[one] for one in members}
    assert len(indexer.ids(group=True)) == len({line["thread"] for line in lines.values()}) == 2


def test_the_owners_export_reads_back_as_it_was_stored(indexer):
    indexer.write(*MONTHS)
    lines = exported(indexer, OWNER)
    assert lines["thanks"]["parent"] == "answer"
    read = [checked(msgspec.convert(line, Document))[0] for line in lines.values()]
    assert read == [checked(one)[0] for one in MONTHS]


@pytest.mark.parametrize("closed", [{"hidden": True}, {"audience": ["staff"]}])
def test_a_closed_post_leaves_no_trace_in_a_thread(indexer, closed):
    def seen():
        thread = indexer.do(indexer.searcher.thread("reply", ANONYMOUS))
        return msgspec.json.encode(thread), indexer.download(), indexer.download(format="mbox")

    indexer.write(
        mail("reply", "03-02", thread="secret", parent="secret"),
        mail("later", "04-02", f"> {ASKED}"),
    )
    before = seen()
    indexer.write(mail("secret", "03-01", ASKED, **closed))
    assert seen() == before and b"secret" not in b"".join(before)
    assert len(places(indexer, "reply", OWNER)) == 3


def test_a_thread_is_read_page_by_page(indexer):
    indexer.write(*MONTHS)
    pages = [indexer.do(indexer.searcher.thread("ask", ANONYMOUS, at, 2)) for at in (0, 2, 4)]
    assert [(page.total, page.next) for page in pages] == [(5, 2), (5, 4), (5, None)]
    read = [(one.document.id, one.depth) for page in pages for one in page.posts]
    assert read == indexer.thread("ask")
    assert indexer.do(indexer.searcher.thread("welcome", ANONYMOUS, limit=2)) == pages[1]


def test_notmuch_rebuilds_the_threads_from_the_mbox(indexer, tmp_path):
    indexer.write(
        *MONTHS,
        *COPIES,
        mail("bare", "04-03", "Any news?"),
        mail("mended", "04-05", references=["as+ide@x"]),
        mail("late", "04-06", references=["ask@x", "answer@x", "lost@x"]),
        mail("alone", "09-01", title="Fog"),
    )
    names = {"": "", "import": "news@x", "vote": "vote@sheaf.invalid"}
    expected = [
        {
            names.get(id, f"{id}@x"): names.get(parent, f"{parent}@x")
            for id, parent, _ in places(indexer, first, OWNER)
        }
        for first in ("ask", "news", "alone")
    ]
    found = rebuilt(indexer.download(format="mbox", viewer=OWNER), tmp_path)
    assert sorted(found, key=len) == sorted(expected, key=len)
    assert sorted(map(len, found)) == [1, 3, 8]
