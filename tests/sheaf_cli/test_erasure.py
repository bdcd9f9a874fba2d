"""`sheaf forget`: what it erases stays out in every form, and nothing else goes with it."""

import os
import pty
import shutil
from contextlib import nullcontext

import msgspec
import pytest

from harvester.sync.results import RunOptions
from indexer_service import replica
from indexer_service.events import ForgetMarks, LogEvent, PutDocument
from indexer_service.index import perform
from indexer_service.rules import RuleRequest
from indexer_service.search.model import SearchRequest
from indexer_service.storage.erasure import author_mark
from sheaf.document import Document, canonical
from sheaf.errors import BadInput
from tests.support.archive import Archive
from tests.support.command import eventually
from tests.support.disk import files_holding
from tests.support.host import Answer

LOG = """--- Log opened Mon Mar 02 00:00:00 2015
10:00 <north> the lamp is out
10:01 <cape> quixotic secret
10:02  * cape trims the zanzibarian wick
10:03 <north> thanks
12:00 <cape> alone here
14:00 <cape> opening remark
14:01 <south> closing remark
"""


def forget(harvester, *posts, authors=(), quotes=False):
    request = RuleRequest(action="forget", posts=[*posts], authors=[*authors], quotes=quotes)
    plan = harvester.do(harvester.index.plan_rules(request))
    harvester.do(harvester.index.apply_rules(plan.rules, dry_run=False))
    return plan


def put(harvester, *documents):
    return harvester.do(perform(harvester.index, [*map(PutDocument, documents)]))


def mail(id, text, **fields):
    defaults = {"title": "Lamp", "date": f"2015-01-01T00:00:{len(id):02}Z", "source": "list"}
    return Document(
        id=id, url=f"http://x/{id}", text=text, message_id=f"{id}@x", **defaults | fields
    )


def texts(harvester):
    return sorted(one.text for one in harvester.documents().values())


def copy_of(archive, host):
    mirror = Archive(host, "mirror")
    mirror.posts = archive.posts
    return mirror.publish()


@pytest.fixture
def channel(harvester, tmp_path):
    (tmp_path / "logs").mkdir()
    (path := tmp_path / "logs/#keepers.log").write_text(LOG)
    harvester.harvest(path.parent)
    return path


@pytest.mark.parametrize("first", ["never", "only"])
@pytest.mark.parametrize("later", ["never", "only"])
@pytest.mark.parametrize("by", ["url", "address"])
def test_a_post_stays_out_as_preview_page_and_copy(harvester, archive, host, first, later, by):
    post = archive.fill(1, 4).post("quixotic", author="Cape Light")
    harvester.harvest(archive.publish().url, RunOptions(preview=first))
    forget(harvester, archive.url_of(post)) if by == "url" else forget(
        harvester, authors=[post.address]
    )
    for url in (archive.url, copy_of(archive, host).url):
        for order in (RunOptions(preview=later), RunOptions(full=True)):
            result = harvester.harvest(url, order)
            assert (result.status, result.errors) == ("complete", [])
            assert not harvester.documents("quixotic")
    assert len(harvester.documents()) == 8


def test_a_preview_without_an_address_waits_for_its_page(harvester):
    put(harvester, mail("a", "one", author="Cape Light", address="cape@x"))
    forget(harvester, authors=["cape@x"])
    namesake = mail("bb", "two", author="Cape Light", preview=True)
    assert put(harvester, namesake) == ["erased"]
    namesake.preview, namesake.address = False, "other@x"
    assert put(harvester, namesake) == ["added"]


def test_posts_that_share_their_headers_are_told_apart(harvester):
    put(harvester, mail("a", "commit one", author="robot"), mail("b", "commit two", author="robot"))
    forget(harvester, "a")
    assert texts(harvester) == ["commit two"]


def test_a_neighbour_that_takes_over_the_id_inherits_nothing(harvester):
    put(harvester, mail("a", "commit one", author="robot"))
    forget(harvester, "a")
    neighbour = mail("a", "commit two", author="robot")
    neighbour.message_id = "b@x"
    assert put(harvester, neighbour) == ["added"]


def test_a_copy_without_the_message_id_goes_too(harvester):
    text = "Write to keeper@example.org about the quixotic lamp, please."
    copy = mail("b", text.replace("@", " at "), title="[list] Re: Lamp", thread="b", source="old")
    copy.message_id = ""
    put(harvester, mail("a", text), copy)
    forget(harvester, "<a@x>")
    assert texts(harvester) == []


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("moved/other.md", "# Plan\n\nThe quixotic plan."),
        ("plan.md", "# Retitled\n\nThe quixotic plan, revised."),
        ("other.md", "# Retitled\n\nThe quixotic plan."),
    ],
)
def test_a_moved_or_retitled_file_stays_out(harvester, tmp_path, name, content):
    (tmp_path / "docs/moved").mkdir(parents=True)
    (tmp_path / "docs/kept.md").write_text("# Plan\n\nAnother plan.")
    (old := tmp_path / "docs/plan.md").write_text("# Plan\n\nThe quixotic plan.")
    harvester.harvest(old.parent)
    forget(harvester, old.as_uri())
    old.unlink()
    (old.parent / name).write_text(content)
    assert harvester.harvest(old.parent).errors == []
    assert texts(harvester) == ["Plan\n\nAnother plan."]


def test_records_that_share_an_abstract_are_told_apart(harvester):
    def record(id):
        return Document(id=id, url=id, title=id, text="Thesis. " * 30, extra={"schema": "dc"})

    put(harvester, record("a"), record("b"))
    forget(harvester, "a")
    assert put(harvester, record("a"), record("c")) == ["erased", "added"]
    assert harvester.documents().keys() == {"b", "c"}


def test_an_author_loses_their_lines_of_chat_and_no_others(harvester, channel):
    forget(harvester, authors=["CAPE"])
    left = ["<north> the lamp is out\n<north> thanks", "<south> closing remark"]
    assert texts(harvester) == left
    assert not harvester.documents("from:cape OR quixotic OR zanzibarian")
    assert [one.author for one in harvester.documents("closing").values()] == ["south"]
    channel.write_text(LOG + "14:02 <cape> once more\n14:03 <north> good night\n")
    for _ in range(2):
        assert harvester.full("logs").errors == []
        assert texts(harvester) == [left[0], f"{left[1]}\n<north> good night"]
    audit = harvester.do(harvester.admin.audit("logs", repair=False))
    assert (audit.missing, audit.different, audit.unknown) == ([], [], [])
    assert harvester.harvest("logs").updated == 0


def test_a_chat_hits_url_erases_its_conversation_and_the_files_nothing(harvester, channel):
    [hit] = harvester.do(harvester.index.search(SearchRequest(q="quixotic"))).hits
    with pytest.raises(BadInput, match="whole chat log"):
        forget(harvester, hit.url.partition("#")[0])
    forget(harvester, hit.url)
    harvester.full("logs")
    assert texts(harvester) == [
        "<cape> alone here",
        "<cape> opening remark\n<south> closing remark",
    ]


def test_an_anchor_erases_its_line(harvester):
    extra = {"speakers": ["a", "b"], "anchors": ["t1", "t2", "t3"]}
    extra["times"] = ["10:00:01", "10:00:02", "10:00:03"]
    text, date = "<a> ok\n<b> why\n<a> ok", "2015-01-01T00:00:00Z"
    chat = Document(id="c", url="http://x/%23k.html#t1", text=text, date=date, extra=extra)
    put(harvester, chat)
    forget(harvester, "http://x/%23k.html#t1")
    assert put(harvester, chat) == ["unchanged"]
    left = harvester.documents()["c"]
    assert (left.text, left.extra["anchors"]) == ("<b> why\n<a> ok", ["t2", "t3"])
    assert left.extra["times"] == ["10:00:02", "10:00:03"]


def test_a_co_authored_record_loses_only_the_name(harvester):
    def record(id, author):
        extra = {"schema": "dc", "raw": f"<creator>{author}</creator>"}
        return Document(id=id, url=id, author=author, text=f"Ed. {author}", extra=extra)

    records = record("both", "Light, Cape; Station, North"), record("sole", "Light, Cape")
    put(harvester, *records)
    forget(harvester, authors=["light, cape"])
    assert put(harvester, *records) == ["unchanged", "erased"]
    [left] = harvester.documents().values()
    assert (left.id, left.author) == ("both", "Station, North") and "Cape" not in repr(left)


def test_name_and_address_spare_a_namesake_and_the_plan_names_the_rest(harvester):
    put(
        harvester,
        mail("a", "one", author="Cape Light", address="cape@x"),
        mail("bb", "two", author="Cape Light"),
        mail("ccc", "three", author="Cape Light", address="namesake@x"),
        mail("dddd", "four", author="cape", address="cape@x"),
    )
    plan = forget(harvester, authors=['"Cape Light" <cape@x>'])
    assert texts(harvester) == ["three"]
    assert plan.aliases == {"Cape Light <namesake@x>": 1}


@pytest.mark.parametrize("quotes", [False, True])
def test_quotes_are_listed_and_erased_on_request(harvester, quotes):
    said = "My quixotic address is 12 Harbour Lane,\nbehind the old boathouse."
    reply = (
        "On Monday, Cape Light wrote:\n> My quixotic address is 12\n"
        "> Harbour Lane, behind the old\n> boathouse.\n"
        ">> An earlier question by another.\n\nThanks, the boathouse is fine."
    )
    top = f"Agreed.\n\n-----Original Message-----\nFrom: Cape Light\n\n{said}"
    replies = mail("bb", reply, references=["a@x"]), mail("ccc", top, references=["a@x", "bb@x"])
    put(harvester, mail("a", said, author="Cape Light"), *replies)
    assert [one.id for one in forget(harvester, "a", quotes=quotes).replies] == ["bb", "ccc"]
    late = mail("dddd", "> My quixotic address is 12 Harbour Lane,\nNoted.", title="Re: Lamp")
    put(harvester, *replies, late)
    if not quotes:
        assert len(harvester.documents("quixotic")) == 3
        return
    assert texts(harvester) == [
        ">> An earlier question by another.\n\nThanks, the boathouse is fine.",
        "Agreed.\n\n-----Original Message-----\n",
        "Noted.",
    ]


def test_the_command_shows_its_plan_and_stores_no_rule_that_matches_nothing(sheaf, archive):
    first = archive.post("The quixotic lamp is out again tonight.", author="Cape Light")
    second = archive.post(author="Cape Light", subject="Second")
    archive.post(f"> {first.text}\nIs it?", parent=first)
    sheaf.harvest(archive.publish().url)
    plan = sheaf.run("forget", "--author", f"Cape Light <{first.address}>", "--dry-run").stdout
    assert "2015-01-02  Cape Light  Second" in plan and "[only 1 quoted line]" in plan
    for typed in (["--author", "Nobody"], ["<none@example.org>", archive.url_of(first)]):
        assert "--allow-unmatched" in sheaf.run("forget", *typed, status=1).stderr
    assert sheaf.json("forget", "--list") == [] and len(sheaf.export()) == 3
    assert len(sheaf.json("forget", archive.url_of(first), second.message_id)["erased"]) == 2
    sheaf.run("forget", "--author", "South Station", "--allow-unmatched")
    archive.post(author="South Station")
    assert sheaf.harvest(archive.publish().url)["added"] == 0


@pytest.mark.parametrize(("answer", "status", "left"), [("\n", 1, 2), ("y\n", 0, 0)])
def test_a_terminal_is_asked_first(sheaf, archive, answer, status, left):
    sheaf.harvest(archive.fill(1, 2).url)
    ours, theirs = pty.openpty()
    with sheaf.start("forget", "--author", "North Station", stdin=theirs, stderr=theirs) as process:
        os.write(ours, answer.encode())
        assert process.wait(60) == status
    assert b"Erase 2 documents for good?" in os.read(ours, 2**16)
    os.close(ours), os.close(theirs)
    assert len(sheaf.export()) == left


@pytest.mark.parametrize("lost", ["index", "index/store.db"])
def test_an_erasure_outlives_the_store(sheaf, archive, lost):
    sheaf.harvest(archive.fill(1, 3).url)
    sheaf.run("forget", archive.url_of(archive.posts[0]))
    shutil.rmtree(sheaf.data / "harvest/manifests")
    shutil.rmtree(sheaf.data / lost) if lost == "index" else (sheaf.data / lost).unlink()
    sheaf.harvest(archive.url)
    assert len(sheaf.export()) == 2


@pytest.mark.parametrize("is_served", [False, True])
def test_a_large_index_is_cleared_in_the_background(sheaf, is_served):
    ballast = [{"url": f"u{n}", "text": "ballast"} for n in range(replica.CLEARED_AT_ONCE + 1)]
    with sheaf.serve("up") as server:
        server.add({"id": "a", "url": "a", "text": "quixotic"}, *ballast)
        assert files_holding(sheaf.data, "quixotic")
        if not is_served:
            server.stop()
        sheaf.run("forget", "a")
        assert sheaf.json("search", "quixotic")["total"] == 0
        eventually(lambda: "still" not in sheaf.run("forget", "--list").stderr, 90)
        eventually(lambda: not (sheaf.data / "index/reindex.json").exists())
        assert not files_holding(sheaf.data, "quixotic")
        assert sheaf.json("search", "ballast")["total"] == len(ballast)


@pytest.mark.parametrize("is_served", [False, True])
def test_a_frozen_tasks_manifest_and_history_are_cleared(sheaf, archive, host, is_served):
    post = archive.fill(1, 2).post(subject="Quixotic", author="Zanzibar Light")
    sheaf.harvest(archive.publish().url, "--retries", 0)
    host.pages[archive.root + post.path] = Answer("", 403)
    sheaf.harvest(archive.url, "--full", status=1)
    sheaf.run("tasks", "freeze", "keepers")
    (sheaf.data / "staging/files").mkdir(parents=True)
    shutil.copy(sheaf.data / "index/store.db", sheaf.data / "staging/files")
    assert "tasks.db" in files_holding(sheaf.data, post.path)
    with sheaf.serve("up") if is_served else nullcontext():
        sheaf.run("forget", archive.url_of(post))
        for word in ("Quixotic", "Zanzibar", post.path, post.message_id):
            eventually(lambda word=word: not files_holding(sheaf.data, word))
        assert "0 missing" in sheaf.run("audit").stdout


def test_an_erased_page_is_not_fetched_again(harvester, archive, host):
    harvester.harvest(archive.fill(1, 3).url)
    forget(harvester, archive.url_of(erased := archive.posts[0]))
    archive.post()
    host.log.clear()
    result = harvester.full(archive.publish().url)
    assert (result.status, result.errors, result.ignored, result.total) == ("complete", [], 1, 4)
    assert archive.root + erased.path not in [visit.path for visit in host.log]


@pytest.mark.parametrize("has_store", [False, True])
def test_a_restore_brings_back_nothing_that_was_erased_or_hidden(sheaf, archive, has_store):
    sheaf.harvest(archive.fill(1, 3).url)
    sheaf.run("backup", "backup")
    sheaf.run("forget", archive.url_of(archive.posts[0]))
    sheaf.run("hide", "marker1")
    if not has_store:
        shutil.rmtree(sheaf.data / "index")
    sheaf.run("restore", "backup", "--force")
    assert [one.get("hidden") for one in sheaf.export().values()] == [True, None]
    (sheaf.data / "backup").unlink()
    assert not files_holding(sheaf.data, "marker0")
    assert not files_holding(sheaf.data, archive.posts[0].message_id)


def test_an_erasure_reads_only_the_documents_that_it_may_match(harvester, monkeypatch):
    monkeypatch.setattr(replica, "CLEARED_AT_ONCE", 10**6)
    monkeypatch.setattr(harvester.index.replica.engine, "rebuild", lambda _: None)
    put(harvester, *(Document(url=f"u{n}", author=f"author {n}") for n in range(300)))
    read, decode = [], harvester.index.store.decoded
    monkeypatch.setattr(
        harvester.index.store, "decoded", lambda body: read.append(1) or decode(body)
    )
    forget(harvester, "u1", authors=["author 2"])
    assert len(read) < 20 and harvester.status().documents == 298


def test_events_of_version_1_erase_as_they_did_until_the_next_start(harvester):
    def chat(id, *nicks):
        text = "\n".join(f"<{nick}> hello" for nick in nicks)
        return PutDocument(
            Document(id=id, url=id, text=text, author=nicks[0], extra={"speakers": nicks})
        )

    operations = [chat("a", "cape", "north"), chat("b", "north", "cape")]
    operations.append(ForgetMarks([author_mark("cape")]))
    event = LogEvent(operation_id="old", operations=operations, version=1)
    harvester.do(harvester.index.log.append([msgspec.json.decode(canonical(event), type=LogEvent)]))
    assert texts(harvester) == ["<north> hello\n<cape> hello"]
    harvester.close()
    harvester.open()
    assert texts(harvester) == ["<north> hello"]
