"""Keeps a small data folder of today's formats: python -m tests.formats.keep NUMBER"""

import json
import lzma
import sys
import tarfile
import tempfile
from pathlib import Path

import msgspec

from indexer_service import events
from sheaf.document import Document
from tests.support.archive import Archive
from tests.support.command import Sheaf
from tests.support.host import Host


def ownerless(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def main(number):
    kept = Path(__file__).parent / number
    kept.mkdir()
    with tempfile.TemporaryDirectory() as folder, Host() as host:
        sheaf, archive = Sheaf(Path(folder, "data")), Archive(host).fill(2, 2)
        sheaf.harvest(archive.url, "--group", "staff", "--period", "never")
        sheaf.run("forget", archive.url_of(archive.posts[0]))
        facts = {
            "reader": sheaf.json("readers", "add", "staff")["token"],
            "kicker": sheaf.json("kickers", "add", "hook", "--task", "keepers")["token"],
            "digest": sheaf.json("backup", Path(folder, "backup"))["digest"],
            "documents": sheaf.export(),
        }
        (kept / "facts.json").write_text(json.dumps(facts, indent=1) + "\n")
        (kept / "backup.xz").write_bytes(lzma.compress(Path(folder, "backup").read_bytes()))
        with tarfile.open(kept / "data.tar.xz", "w:xz") as data:
            data.add(sheaf.data, ".", filter=ownerless)
    source = events.SourceRecord(name="s", task="t", address="a", groups=("g",))
    operations = [
        events.DescribeSource(source),
        events.TakeOverSource(events.SourceClaim("s", "r")),
        events.PutDocument(Document(id="1", url="u", source="s")),
        events.AddDocument(Document(id="2", url="u")),
        events.RemoveDocument("2"),
        events.DropSource("s", "t"),
        events.ForgetMarks(["0" * 32]),
        events.AdmitReader(events.ReaderAccount("r", "f", ("g",))),
        events.DismissReader("r"),
    ]
    event = events.LogEvent(operation_id="kept", operations=operations)
    (kept / "event.json").write_bytes(msgspec.json.encode(event) + b"\n")


if __name__ == "__main__":
    main(sys.argv[1])
