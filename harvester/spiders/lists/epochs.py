"""The git repositories of a public-inbox v2: each commit adds a message, m, or deletes one, d."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from harvester.mail.message import MAX_MESSAGE
from harvester.visit import FetchFailed

_CHANGE = re.compile(r":\d+ \d+ \w+ (\w+) [AM]\t([md])$")


class EpochChange(NamedTuple):
    blob: str
    time: int
    is_deletion: bool


def epochs_in(path: Path) -> list["EpochRepository"]:
    """The git repositories of an inbox, a folder of epochs or a single epoch, newest first."""
    for folder in (path / "git", path):
        numbered = [one for one in folder.glob("*.git") if one.stem.isdecimal()]
        if numbered:
            return [
                EpochRepository(one) for one in sorted(numbered, key=lambda one: -int(one.stem))
            ]
    return [EpochRepository(one) for one in (path / ".git", path) if (one / "objects").is_dir()][:1]


class EpochRepository:
    """One git repository of an inbox. Only plumbing commands are used, as they run no hooks."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def head(self) -> str:
        """The id of the newest commit, or "" if there is none."""
        return self._run("for-each-ref", "--format=%(objectname)", "refs/heads/master").strip()

    def holds_mail(self) -> bool:
        head = self.head()
        return bool(head) and self._run("ls-tree", "--name-only", head).split() in (["m"], ["d"])

    def continues(self, old: str, head: str) -> bool:
        """Whether `head` descends from `old`. Purging or editing mail rewrites the history."""
        try:
            return not self._run("rev-list", "--max-count=1", f"{head}..{old}")
        except FetchFailed:
            return False

    def changes(self, old: str, head: str) -> Iterator[EpochChange]:
        """The messages added and deleted from `old` to `head`, newest first."""
        commits = self._run("rev-list", "--timestamp", f"{old}..{head}" if old else head).split()
        for first in range(0, len(commits), 10_000):
            some = commits[first : first + 10_000]
            times = dict(zip(some[1::2], some[::2], strict=True))
            told = self._run("diff-tree", "--stdin", "--root", "-r", feed="\n".join(times) + "\n")
            time = 0
            for line in told.splitlines():
                if line in times:
                    time = int(times[line])
                elif change := _CHANGE.match(line):
                    yield EpochChange(change[1], time, change[2] == "d")

    @contextmanager
    def blobs(self) -> Iterator["BlobReader"]:
        with self._start("cat-file", "--batch") as process:
            assert process.stdin and process.stdout
            yield BlobReader(process.stdin, process.stdout)

    def _run(self, *arguments: str, feed: str = "") -> str:
        with self._start(*arguments) as process:
            output = process.communicate(feed.encode())[0]
        if process.returncode:
            raise FetchFailed(f"git cannot read {self.path}: it may be damaged or incomplete.")
        return output.decode(errors="replace")

    def _start(self, *arguments: str) -> "subprocess.Popen[bytes]":
        command = ["git", f"--git-dir={self.path}", "-c", "core.fsmonitor=false", *arguments]
        # A partial clone would fetch what it lacks from the network.
        environment = {"PATH": os.environ.get("PATH", os.defpath), "GIT_ALLOW_PROTOCOL": ""}
        pipe = subprocess.PIPE
        try:
            return subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment
            )
        except FileNotFoundError:
            raise FetchFailed(f"Reading {self.path} needs git, which is not installed.") from None


class BlobReader:
    def __init__(self, requests: IO[bytes], answers: IO[bytes]) -> None:
        self._requests, self._answers = requests, answers

    def read(self, blob: str) -> bytes | None:
        self._requests.write(f"{blob}\n".encode())
        self._requests.flush()
        heading = self._answers.readline().split()
        if len(heading) != 3:
            return None
        size = int(heading[2])
        data = self._answers.read(min(size, MAX_MESSAGE))
        left = size - len(data) + 1
        while left and (skipped := self._answers.read(min(left, MAX_MESSAGE))):
            left -= len(skipped)
        return None if left else data
