"""mbox files and folders of messages."""

import bz2
import gzip
import lzma
import tracemalloc
from datetime import UTC, datetime, timedelta

import pytest

from harvester import unpacking
from harvester.fetch import disk
from harvester.mail import mbox, message
from harvester.spiders.lists import mailbox
from harvester.sync.results import RunOptions
from sheaf.errors import SheafError
from tests.conformance.sample import SampleItem
from tests.support.large_mail import HEAD, SHAPES, large_mail
from tests.support.mail import mail_of, mbox_of, write_epoch

ITEMS = [
    SampleItem(number, datetime(2015, 1, 2, tzinfo=UTC) + timedelta(days=number), f"óleo{number}")
    for number in range(6)
]
CLEAN = mbox_of(ITEMS)
FORMS = {
    "gzip": gzip.compress(CLEAN[:100]) + gzip.compress(CLEAN[100:]),
    "gzip twice": gzip.compress(gzip.compress(CLEAN)),
    "bzip2": bz2.compress(CLEAN),
    "xz": lzma.compress(CLEAN),
    "zstd": unpacking.zstd.compress(CLEAN),
    "CRLF": CLEAN.replace(b"\n", b"\r\n"),
    "CR": CLEAN.replace(b"\n", b"\r"),
    "BOM": b"\xef\xbb\xbf" + CLEAN,
    "UTF-16": CLEAN.decode().encode("utf-16"),
    "Latin-1": CLEAN.decode().encode("latin-1"),
    "a title": b"Mail of the keepers\n\n" + CLEAN,
    "blank lines": b"\n\n" + CLEAN.replace(b"\nFrom ", b"\n\n\nFrom "),
    "no blank lines": CLEAN.replace(b"\n\nFrom ", b"\nFrom ").rstrip(),
    "every message twice": CLEAN * 2,
}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "keepers").write_bytes(CLEAN)
    return tmp_path / "keepers"


@pytest.fixture
def parsed(monkeypatch):
    calls, parse = [], mailbox.document_of
    monkeypatch.setattr(mailbox, "document_of", lambda *given: calls.append(1) or parse(*given))
    return calls


def texts(harvester):
    return sorted(document.text for document in harvester.documents().values())


def test_every_form_of_a_file_is_recognised_and_gives_the_same_documents(harvester, file):
    harvester.harvest(file)
    for name, form in FORMS.items():
        file.write_bytes(form)
        result = harvester.full(file)
        assert (result.status, result.total, result.unchanged) == ("complete", 6, 6), name
        other = file.with_name(name)
        other.write_bytes(form)
        assert harvester.do(harvester.admin.task(harvester.task(other)))["kind"] == "mbox"


def test_from_lines_in_a_body_start_no_message(harvester, file, monkeypatch):
    monkeypatch.setattr(mbox, "CHUNK", 7)  # Every separator straddles two chunks.
    body = (
        "From the manual:\nNote: trim it.\n\nFrom 10:30 in 2015 on it is lit.\n\n"
        f"From {'a' * 40} Mon Sep 17 00:00:00 2001\nFrom: South\nSubject: [PATCH] Wick\n\n"
    )
    file.write_bytes(mbox_of(ITEMS[:1]) + f"{body}>From here\n>>From there\n".encode() + CLEAN)
    harvester.harvest(file)
    assert f"{ITEMS[0].text}\n\n{body}From here\n>From there" in texts(harvester)
    assert len(texts(harvester)) == 7


def test_distinct_messages_with_one_id_or_none_never_merge(harvester, file):
    file.write_bytes(CLEAN.replace(b"<1.", b"<0.").replace(b"Message-ID: <2", b"X-Old: <2"))
    assert harvester.harvest(file).added == 6


def test_only_appended_mail_is_parsed_and_an_edit_is_noticed(harvester, file, parsed):
    file.write_bytes(mbox_of(ITEMS[:5])[:-4])
    harvester.harvest(file)
    parsed.clear()
    file.write_bytes(CLEAN)
    grown = harvester.harvest(file)
    assert (grown.added, grown.updated, len(parsed)) == (1, 1, 2)
    file.write_bytes(CLEAN.replace(b"leo1", b"leoX"))
    assert harvester.harvest(file).updated == 1


def test_a_run_that_stops_inside_a_file_goes_on_from_there(harvester, file, parsed, monkeypatch):
    monkeypatch.setattr(mailbox, "_CHECKPOINT_EVERY", 1)
    monkeypatch.setattr("sheaf.concurrency._MAX_BATCH", 1)
    with monkeypatch.context() as broken:
        parse = mailbox.document_of
        broken.setattr(
            mailbox, "document_of", lambda *given: parse(*given) if len(parsed) < 4 else 1
        )
        assert harvester.harvest(file).status != "complete"
    parsed.clear()
    resumed = harvester.harvest(file)
    assert (resumed.status, resumed.added, resumed.total, len(parsed)) == ("complete", 2, 6, 2)


def test_a_damaged_or_explosive_file_is_refused_and_removes_nothing(harvester, file, monkeypatch):
    monkeypatch.setattr(unpacking, "MAX_SMALL", 2**20)
    harvester.harvest(file)
    bomb = gzip.compress(CLEAN + b"\n" * 2**23)
    cut = {"cut off": gzip.compress(CLEAN)[:-20], "damaged": lzma.compress(CLEAN)[:-20]}
    cut["decompressed"] = unpacking.zstd.compress(CLEAN)[:-20]
    for reason, form in {**cut, "expands": bomb, "not an mbox": b""}.items():
        file.write_bytes(form)
        result = harvester.harvest(file)
        assert (result.status, result.removed, result.held) == ("failed", 0, 0), reason
        assert reason in result.errors[0].reason


def test_a_file_too_large_for_a_page_is_recognised(harvester, file, monkeypatch):
    monkeypatch.setattr(disk, "MAX_PAGE", 100)
    assert harvester.harvest(file).added == 6


def test_a_folder_may_mix_mailboxes_messages_and_other_files(harvester, tmp_path):
    (folder := tmp_path / "mail").mkdir()
    (folder / "Inbox").write_bytes(mbox_of(ITEMS[:5]))
    (folder / "one.eml").write_text(mail_of(ITEMS[5]))
    (folder / "README").write_text("The keepers' mail.")
    result = harvester.harvest(folder)
    assert (result.status, result.added, result.ignored) == ("complete", 6, 1)


def test_a_maildir_keeps_ids_when_mail_is_read_and_includes_its_subfolders(harvester, tmp_path):
    root = tmp_path / "Maildir"
    for item, folder in zip(ITEMS, ("new", "cur", ".Sent/cur", "tmp"), strict=False):
        (root / folder).mkdir(parents=True)
        (root / folder / f"142000000{item.number}.station").write_text(mail_of(item))
    assert harvester.harvest(root).added == 3
    ids = harvester.documents().keys()
    (root / "new/1420000000.station").rename(root / "cur/1420000000.station:2,S")
    result = harvester.harvest(root)
    assert (result.added, result.removed, harvester.documents().keys()) == (0, 0, ids)


def test_dates_bound_a_source_whose_listing_has_none(harvester, tmp_path):
    (folder := tmp_path / "mail").mkdir()
    for item in ITEMS:
        (folder / f"{item.number}.eml").write_text(mail_of(item))
    assert harvester.harvest(folder, RunOptions(since="2015-01-06")).added == 2
    assert harvester.harvest(folder).added == 4


def test_a_mirror_follows_deletions_across_epochs(harvester, tmp_path):
    mails, root = [mail_of(item) for item in ITEMS], tmp_path / "inbox"
    write_epoch(root / "git/0.git", [("m", mail) for mail in mails[:3]])
    harvester.harvest(root)
    write_epoch(root / "git/1.git", [("d", mails[0]), ("d", mails[1]), ("m", mails[1])])
    assert harvester.harvest(root).removed == 1
    assert texts(harvester) == [ITEMS[1].text, ITEMS[2].text]
    assert harvester.full(root).unchanged == 2


def test_a_file_of_no_kind_is_told_what_sheaf_reads(harvester, file):
    file.write_text("From the keepers' manual:\nTrim the wick at 10:30.\n")
    with pytest.raises(SheafError, match=r"any kind that Sheaf knows: give a mailbox"):
        harvester.task(file)


@pytest.mark.parametrize("shape", SHAPES)
def test_no_shape_of_mail_takes_many_times_its_size(file, monkeypatch, shape):
    """At a thirtieth of the real sizes."""
    size = 2 * 10**6
    monkeypatch.setattr(message, "MAX_BYTES", 30_000)
    monkeypatch.setattr(message, "MAX_PART", 100_000)
    monkeypatch.setattr("harvester.mail.mime.MAX_PARTS", 300)
    file.write_bytes(b"From a Thu Jan  1 12:00:00 2015\n" + large_mail(shape, size))
    with file.open("rb") as opened:
        list((scanned := mbox.MboxFile(opened)).scan())
        tracemalloc.start()
        try:
            document = message.document_of(scanned.message(0))
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert (document.title, "wick" in document.text) == ("Lamp", True)
    assert peak < 6 * size


def test_a_mail_that_is_not_read_whole_says_so(monkeypatch):
    markup = b"Content-Type: text/html\n\nwick<!--%b-->flame" % (b" " * message.MAX_PART)
    assert message.document_of(HEAD + markup).extra == {"truncated": True}
    assert message.document_of(large_mail("inline image", 2 * message.MAX_PART)).extra == {}
    assert message.document_of(large_mail("empty parts", 10**5)).extra == {"truncated": True}
    monkeypatch.setattr(message, "MAX_MESSAGE", len(HEAD))
    assert message.document_of(HEAD).extra == {"truncated": True}
