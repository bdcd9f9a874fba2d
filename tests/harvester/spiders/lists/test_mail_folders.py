"""The files and folders that mail programs and list servers leave on disk."""

import plistlib

import pytest
from msgspec.structs import replace

ENVELOPE = "From - Mon Mar 04 10:00:00 2013\n"
RULE = "=" * 73 + "\n"


def mail(word, header=""):
    return (
        f"{header}Date: 4 Mar 2013 10:00 +0000\nFrom: North Station <north@example.org>\n"
        f"Subject: Lamp\nMessage-ID: <{word}@example.org>\n\n{word}\n"
    )


def emlx(word, flags=1):
    return f"{len(mail(word)):<10}\n{mail(word)}{plistlib.dumps({'flags': flags}).decode()}"


def write(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    return root


def texts(harvester):
    return sorted(document.text for document in harvester.documents().values())


OIL, WICK, GONE = mail("oil"), mail("wick"), mail("gone")
TREES = {
    "only cur": {"cur/1.a:2,S": OIL, "cur/2.a:2,": WICK, "cur/3.a:2,ST": GONE},
    "dot folders": {".Lists/cur/1": OIL, ".Lists/.keepers/cur/2": WICK, ".git/3": GONE},
    "MH": {"1": OIL, "2": WICK, ",3": GONE},
    "Sympa": {
        "2013-03/arctxt/1": OIL,
        "2013-03/deleted/2": GONE,
        "2013-03/msg00001/attached.eml": GONE,
        "2013-03/msg00001.html": "<p>oil",
        "2013-03/index": "2",
        "2013-04/arctxt/1": WICK,
    },
    "Apple Mail": {
        "Info.plist": "<plist/>",
        "0A1B/Data/Messages/1.emlx": emlx("oil"),
        "0A1B/Data/Messages/2.emlx": emlx("gone", flags=2**33 + 3),
        "0A1B/Data/1/2/Messages/21003.partial.emlx": emlx("wick"),
        "0A1B/Data/1/2/Attachments/21003/2/attached.eml": GONE,
    },
    "emlx files": {"1.emlx": emlx("oil"), "2.emlx": emlx("wick").replace("\n", "\r\n")},
    "emlx beside an mbox": {"1.emlx": emlx("oil"), "2.emlx": emlx("gone", 2), "a": ENVELOPE + WICK},
    "LISTSERV": {"KEEPERS.LOG1303A": (RULE + OIL + RULE + WICK).replace("\n", "\r\n")},
    "Takeout": {
        "All mail.mbox": "".join(
            f"From 1{number}@xxx Mon Mar 04 10:00:00 +0000 2013\nX-GM-THRID: 1\n{one}\n"
            for number, one in enumerate((OIL, WICK))
        )
    },
}


@pytest.mark.parametrize("layout", TREES)
def test_a_tree_gives_its_mail_and_nothing_that_was_deleted(harvester, tmp_path, layout):
    result = harvester.harvest(write(tmp_path / "mail", TREES[layout]))
    assert (result.status, texts(harvester)) == ("complete", ["oil", "wick"])


@pytest.mark.parametrize("kind", ["maildir", "mbox"])
def test_a_named_kind_reads_a_whole_tree_as_one_source(harvester, tmp_path, kind):
    root = write(tmp_path / "mail", {"INBOX/cur/1": OIL, "Lists/keepers/cur/2": WICK})
    harvester.harvest(root, kind=kind)
    assert texts(harvester) == ["oil", "wick"]


def test_a_message_with_hardly_a_header_stays_apart(harvester, tmp_path):
    box = f"From \nList-Id: <keepers>\n\noil\n\n{ENVELOPE}Archived-At: <x>\n\nwick\n"
    harvester.harvest(write(tmp_path, {"Inbox": box}) / "Inbox")
    assert texts(harvester) == ["oil", "wick"]


def test_a_folder_of_which_nothing_was_read_is_recognised_anew(harvester, tmp_path):
    root = write(tmp_path / "mail", {"2013-03/arctxt/1": OIL, "2013-03/arctxt/2": WICK})
    unread = harvester.harvest(root, kind="folder")
    assert harvester.harvest(root).ignored == 2
    # An earlier version called such a run complete.
    harvester.admin.task_store.record(replace(unread, id="old", status="complete"), keep=10)
    result = harvester.harvest(root)
    assert (result.status, texts(harvester)) == ("complete", ["oil", "wick"])


def test_a_listserv_log_is_split_only_at_a_rule_above_headers(harvester, tmp_path):
    body = f"{RULE}Table\n>From here\n{ENVELOPE}{GONE}"
    write(tmp_path, {"KEEPERS.LOG9903": RULE + OIL + body + RULE + WICK})
    harvester.harvest(tmp_path / "KEEPERS.LOG9903")
    assert texts(harvester) == [f"oil\n{body}".rstrip(), "wick"]


@pytest.mark.parametrize(
    "opening",
    [
        f"{ENVELOPE}>{ENVELOPE}",
        f"{ENVELOPE}{ENVELOPE}",
        f"From north\n>{ENVELOPE}>>{ENVELOPE}",
        f"{ENVELOPE}X-Mozilla-Status: 0001\n>{ENVELOPE}",
        f"{ENVELOPE}X-Mozilla-Status: 0001\n{ENVELOPE}",
    ],
    ids=range(5),
)
def test_a_second_envelope_neither_joins_nor_splits_messages(harvester, tmp_path, opening):
    write(tmp_path, {"Inbox": f"{opening}{OIL}\n{opening}{WICK}"})
    harvester.harvest(tmp_path / "Inbox")
    assert texts(harvester) == ["oil", "wick"]
    assert {one.author for one in harvester.documents().values()} == {"North Station"}


@pytest.mark.parametrize(
    ("live", "deleted"),
    [
        ("X-Mozilla-Status: 0001", "X-Mozilla-Status: 0009"),
        ("X-Mozilla-Status2: 10000000", "X-Mozilla-Status2: 00200000"),
        ("X-Status: AF", "X-Status: AD"),
        ("X-Status: Delivered", "X-IMAP: 1362391200 0000000002"),
        ("X-Gmail-Labels: Inbox,Trash talk", "X-Gmail-Labels: Opened,Trash,Lists"),
        ("X-Evolution: 00000002-0010", "X-Evolution: 00000002-0012"),
    ],
)
def test_mail_marked_as_deleted_is_removed_until_a_copy_returns(harvester, tmp_path, live, deleted):
    def stored(*messages):
        box = "".join(ENVELOPE + mail(word, f"{flag}\n") for word, flag in messages)
        return write(tmp_path, {"Inbox": box}) / "Inbox"

    harvester.harvest(stored(("oil", live), ("wick", live)))
    before = harvester.documents().keys()
    harvester.harvest(stored(("oil", live), ("wick", deleted)))
    assert texts(harvester) == ["oil"]
    harvester.harvest(stored(("oil", live), ("wick", deleted), ("wick", live), ("oil", deleted)))
    assert harvester.documents().keys() == before


def test_the_subfolders_of_kmail_are_read(harvester, tmp_path):
    boxes = {"lists": OIL, ".lists.directory/.old.directory/lamps": WICK}
    harvester.harvest(
        write(tmp_path / "mail", {name: ENVELOPE + one for name, one in boxes.items()})
    )
    assert texts(harvester) == ["oil", "wick"]


def test_a_flag_set_later_removes_a_message_file(harvester, tmp_path):
    root = write(tmp_path / "mail", {"cur/1:2,": OIL, "cur/2:2,": GONE, "3.emlx": emlx("wick")})
    assert harvester.harvest(root).added == 3
    (root / "cur/2:2,").rename(root / "cur/2:2,T")
    write(root, {"3.emlx": emlx("wick", flags=2)})
    harvester.harvest(root)
    assert texts(harvester) == ["oil"]


def test_an_mbox_among_message_files_is_never_read_as_one_message(harvester, tmp_path):
    files = {"cur/1": OIL, "new/2": WICK, "old": ENVELOPE + GONE + ENVELOPE + mail("fog")}
    result = harvester.harvest(write(tmp_path / "mail", files))
    assert texts(harvester) == ["oil", "wick"]
    assert "kind mbox" in result.errors[0].reason
