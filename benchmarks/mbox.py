"""An mbox from disk to searchable, beside public-inbox-index. Needs .ci/setup/archivers.sh.

CORPORA=folder python -m benchmarks.mbox [MEGABYTES] [ROUNDS]

With 0 rounds Sheaf runs alone, once: the peer needs over an hour for 2000 MB.
"""

import base64
import gzip
import json
import random
import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from benchmarks.compare import alternate, measured, report
from harvester.mail.headers import split_head
from harvester.mail.mbox import MboxFile
from tests.support.command import SHEAF
from tests.support.mail import write_epoch
from tests.support.needs import unpack_corpus

ENVELOPE = b"From list@example.org Thu Jan  1 12:00:00 2015\n"
HOPS = 4 * b"Received: from relay.example.org by list.example.org;\n\tThu, 1 Jan 2015 12:00 +0000\n"
ATTACHMENT_EVERY, ATTACHMENT_BYTES = 100, 100_000


def real_posts(folder: Path) -> list[bytes]:
    with tempfile.TemporaryFile() as file:
        for path in sorted(unpack_corpus("twisted-python", folder).rglob("*.txt*")):
            data = path.read_bytes()
            file.write(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data)
        file.flush()
        mbox = MboxFile(file)
        posts = [mbox.message(number) for number, _ in enumerate(mbox.scan())]
    named = (post for post in posts if re.search(rb"(?mi)^Message-ID: <[^<>\s]+>", post[:2000]))
    return [post.decode(errors="replace").encode() for post in named]


def mail(posts: list[bytes], megabytes: int) -> Iterator[bytes]:
    """The posts over and over under new ids, with the headers and attachments of real mail."""
    size, noise = 0, random.Random(0)
    for number in count():
        head, body = split_head(posts[number % len(posts)])
        head = HOPS + re.sub(rb"<(?=[^<>\s]+>)", b"<%d." % (number // len(posts)), head)
        if number % ATTACHMENT_EVERY == 0:
            head += b'\nMIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="part"'
            body = (
                b"\n\n--part%b\n--part\nContent-Type: image/png; name=lamp.png\n"
                b"Content-Transfer-Encoding: base64\n\n%b--part--\n"
            ) % (body, base64.encodebytes(noise.randbytes(ATTACHMENT_BYTES)))
        size += len(head) + len(body)
        if size > megabytes * 10**6:
            return
        yield head + body


def cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main(megabytes: str = "20", rounds: str = "1") -> None:
    with tempfile.TemporaryDirectory() as name:
        root, messages = Path(name), 0
        posts = real_posts(root)
        with (root / "mbox").open("wb") as file:
            for message in mail(posts, int(megabytes)):
                file.write(ENVELOPE + message.replace(b"\nFrom ", b"\n>From ") + b"\n")
                messages += 1

        def rate(who: str, *command: object) -> tuple[float, str]:
            before, usage = cpu_seconds(), measured(command)
            cpu = cpu_seconds() - before
            print(f"{who}: {usage.seconds:.1f} s, {cpu:.1f} s of CPU, {usage.megabytes:.0f} MB")
            return messages / usage.seconds, usage.output

        def sheaf() -> float:
            with tempfile.TemporaryDirectory() as data:
                command = SHEAF, "harvest", root / "mbox", "--data", data, "--json"
                speed, output = rate("Sheaf", *command)
                assert json.loads(output)["added"] > messages * 0.99, output
                if rounds == "0":
                    rate("Sheaf, reading it all again", *command, "--full")
            return speed

        def public_inbox() -> float:
            with tempfile.TemporaryDirectory() as home:
                inbox, clean = Path(home, "inbox"), ["env", f"HOME={home}"]
                names = ["list", inbox, "http://example.org/list", "list@example.org"]
                subprocess.run([*clean, "public-inbox-init", "-V2", *names], check=True)
                changes = (("m", one.decode()) for one in mail(posts, int(megabytes)))
                write_epoch(inbox / "git/0.git", changes)
                return rate("public-inbox-index", *clean, "public-inbox-index", inbox)[0]

        contenders = {"Sheaf": sheaf, "public-inbox-index": public_inbox}
        figures = alternate(contenders, int(rounds)) if rounds != "0" else {"Sheaf": [sheaf()]}
        report(f"{messages:,} messages, {megabytes} MB", "messages/s", figures)


if __name__ == "__main__":
    main(*sys.argv[1:])
