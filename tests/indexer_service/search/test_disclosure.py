"""What a visitor is shown of Message-IDs, keys and paths, and what an export carries."""

import email
import json
import re
from xml.etree import ElementTree

import msgspec
import pytest

from indexer_service.events import DescribeSource, SourceRecord
from indexer_service.portable import as_stored
from indexer_service.search.visibility import ANONYMOUS, OWNER
from sheaf.document import Document
from tests.support.index_fixture import STAFF, IndexFixture, post, record

FORMATS = ("jsonl", "mbox", "csv", "raw")
ROOT, REPLY = "20040327.1234@mail.hidden.example", "20040328.5678@other.example"


def everything(indexer, viewer, id="a"):
    answers = [
        indexer.search("valve", viewer, facets=True),
        indexer.do(indexer.searcher.document(id, viewer)),
        indexer.do(indexer.searcher.thread(id, viewer)),
        indexer.do(indexer.searcher.sources(viewer)),
        indexer.plain("valve", viewer),
    ]
    exports = b"".join(indexer.download("", format, viewer) for format in FORMATS)
    return (msgspec.json.encode(answers) + exports).decode()


def source_at(address):
    return DescribeSource(SourceRecord(name="s", task="s", address=address, groups=("public",)))


def documents(indexer, viewer=ANONYMOUS):
    lines = indexer.download("", "jsonl", viewer).splitlines()
    return {one.id: one for one in (msgspec.json.decode(line, type=Document) for line in lines)}


@pytest.mark.parametrize(
    "url",
    [
        f"http://example.org/list.mbox#{ROOT}",
        f"http://example.org/inbox/{ROOT}/",
        f"http://example.org/thread/%3C{ROOT.replace('@', '%40')}%3E?%3Cdev.example.org%3E",
    ],
)
def test_no_message_id_shows_a_visitor_its_authors_domain(indexer, url):
    north = {"author": "North (hidden.example)", "address": "north@hidden.example", "url": url}
    indexer.write(
        post("a", "valve", source="s", message_id=ROOT, **north),
        post("copy", "valve", source="t", message_id=ROOT, **north),
        post("b", "valve", source="s", message_id=REPLY, references=[ROOT]),
        post("c", "valve", source="s", parent="a", thread="a"),
    )
    assert "hidden.example" not in everything(indexer, ANONYMOUS)
    assert documents(indexer, STAFF)["a"].url == url
    assert documents(indexer, STAFF)["b"].references == [ROOT]
    for name in (north["author"], documents(indexer)["a"].author):
        assert len(indexer.ids(f'from:="{name}"')) == 1


def test_a_link_stays_if_its_message_id_says_nothing_of_the_author(indexer):
    url = f"http://example.org/inbox/{REPLY}/"
    indexer.write(post("a", url=url, source="s", message_id=REPLY, address="north@hidden.example"))
    assert indexer.search().hits[0].url == url


def test_a_visitors_message_ids_find_posts_and_rebuild_threads(indexer):
    indexer.write(
        post("a", title="a", message_id=ROOT),
        post("b", title="b", message_id="second@other.example", references=[ROOT]),
        post("c", title="c", message_id=REPLY, references=[ROOT, "second@other.example"]),
        post("d", title="d", parent="c", thread="a"),
    )
    for id in (ROOT, documents(indexer)["a"].message_id):
        assert indexer.do(indexer.searcher.message(id, ANONYMOUS)).document.id == "a"
        assert indexer.ids(f"mid:<{id}>") == {"a"}
        assert indexer.ids(f"thread:{id}") == set("abcd")
    parts = re.split(rb"(?m)^From sheaf .*\n", indexer.download("", "mbox"))[1:]
    mails = [*map(email.message_from_bytes, parts)]
    names = {mail["Message-ID"]: mail["Subject"] for mail in mails}
    parents = {mail["Subject"]: names.get(mail["In-Reply-To"]) for mail in mails}
    assert parents == {"a": None, "b": "a", "c": "b", "d": "c"}


def test_an_address_among_the_references_confirms_no_guess(indexer):
    spellings = ["north@hidden.example", "north at hidden.example", "north@other.example"]
    indexer.write(*(post(one, references=[one]) for one in spellings))
    assert len({one.references[0] for one in documents(indexer).values()}) == 1


@pytest.mark.parametrize(
    ("address", "url", "shown"),
    [
        ("/b.mbox?token=S3CRET77", "/b.mbox?token=S3CRET77#1", "/b.mbox#1"),
        ("/b.mbox?u=N3WVALUE", "/b.mbox?u=S3CRET77", "/b.mbox"),
        ("/feed?feed=rss&k=S3CRET77", "/post?p=1&t=S3CRET77", "/post?p=1"),
        ("/feed", "/post?author=1&X-Amz-Signature=S3CRET77", "/post?author=1"),
        ("/s/S3CRET77aaaabbbb/b.mbox", "/s/S3CRET77aaaabbbb/b.mbox#1", None),
    ],
)
def test_only_the_owner_sees_a_key_that_is_stored(indexer, address, url, shown):
    host = "http://example.org"
    text = f"valve {host}{address}"
    fields = {"url": host + url, "message_id": ROOT, "extra": {"raw": text}}
    indexer.write(source_at(host + address), post("a", text, source="s", **fields))
    for viewer in (ANONYMOUS, STAFF):
        assert "S3CRET" not in everything(indexer, viewer)
        assert documents(indexer, viewer)["a"].url == (host + shown if shown else "/documents/a")
    assert documents(indexer, OWNER)["a"].url == host + url


def test_only_the_owner_sees_paths(indexer):
    fields = {"url": "file:///srv/vault/list.mbox#1", "message_id": ROOT}
    copies = [post(id, "valve", source=source, **fields) for id, source in ("as", "bt")]
    indexer.write(source_at("/srv/vault"), *copies)
    assert "vault" not in everything(indexer, ANONYMOUS) + everything(indexer, STAFF)
    assert documents(indexer)["a"].url == "/documents/a"
    assert documents(indexer, OWNER)["a"].url == fields["url"]


def test_an_export_stays_closed_elsewhere_and_is_unchanged_at_home(indexer, tmp_path):
    indexer.write(
        *(record("open", "public"), record("own"), record("staff", "staff", "board")),
        record("refusing", "public", hidden=True),
        *(post(name, source=name) for name in ("open", "own", "staff", "refusing")),
        post("board", source="staff", audience=["board"]),
        post("two-groups", source="staff", audience=["guests"]),
    )
    exported = documents(indexer, OWNER).values()
    with IndexFixture(tmp_path / "other") as other:
        # Its own sources of the same names are public.
        for name in ("own", "staff", "refusing"):
            other.write(
                DescribeSource(SourceRecord(name=name, task="t", address="/", groups=("public",)))
            )
        for _ in range(2):
            other.write(*(as_stored(one, other.index.store) for one in exported))
        assert (other.ids(), other.ids("", STAFF)) == ({"open"}, {"open", "staff"})
        assert other.search("", OWNER).total == 6
    home = [as_stored(one, indexer.index.store) for one in exported]
    assert home == indexer.index.store.by_ids([one.id for one in exported])


def test_an_export_posted_back_closes_nothing_that_was_opened_since(indexer):
    indexer.write(record("s"), post("a", source="s"), post("b", source="s"))
    exported = documents(indexer, OWNER)
    indexer.write(
        as_stored(msgspec.structs.replace(exported["a"], title="New"), indexer.index.store)
    )
    indexer.write(record("s", "public"))
    indexer.write(as_stored(exported["b"], indexer.index.store))
    assert indexer.ids() == {"a", "b"}


def test_a_closed_post_asks_not_to_be_archived_from_an_mbox(indexer):
    indexer.write(post("open"), post("a", hidden=True), post("b", audience=["staff"]))
    assert indexer.download("", "mbox", OWNER).count(b"\nX-No-Archive: yes\n") == 2


def test_no_export_holds_what_a_terminal_obeys_and_records_keep_their_meaning(indexer):
    odd = "a\x9b2J\x7f\u202eb"
    originals = {
        "application/xml": f'<r n="{odd}">{odd}\r\n<![CDATA[{odd}]]><!-- {odd} --></r>',
        "application/json": json.dumps([odd], ensure_ascii=False),
        "text/plain": f"\x1b[2J\r{odd}",
    }
    loud = dict.fromkeys(("title", "author", "address", "message_id", "url"), f"\x1b[2J{odd}")
    for id, (media_type, raw) in enumerate(originals.items()):
        indexer.write(post(f"r{id}", raw, extra={"raw": raw, "raw_type": media_type}, **loud))
    indexer.write(post("r3", extra={"raw": "\x1b[2J", "raw_type": "text/xml"}))
    for format in FORMATS:
        text = indexer.download("", format, OWNER).decode().replace("\r\n", "\n")
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", text)
    xml, listed = (indexer.download(f"thread:{id}", "raw", OWNER) for id in ("r0", "r1"))
    element = ElementTree.fromstring(re.search(rb"(?s)<r .*</r>", xml)[0])
    assert (element.get("n"), element.text) == (odd, f"{odd}\n{odd}")
    assert json.loads(re.search(rb'\[".*"\]', listed)[0]) == [odd]


def test_a_cell_that_is_cut_says_so(indexer):
    indexer.write(post("a", "valve " * 6000))
    assert b' [4,000 more characters]","' in indexer.download("", "csv")
