"""The stage between a spider and the aligner that fetches, keeps and reads a post's attachments.

A post is indexed before its linked files are fetched, and again when they have come. Until then,
and when a fetch fails, it has the files that the index holds for it.
"""

import asyncio
import hashlib
import pickle
import re
import sqlite3
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from harvester.batches import offload_if_large
from harvester.fetch.bot_checks import BotCheck, is_page_in_place_of_file
from harvester.fetch.replay import NotCaptured
from harvester.parsing.attachments import MAX_FILE, AttachedFile, list_names
from harvester.parsing.file_text import is_office_file, is_web_page, text_of_file
from harvester.parsing.office import UnreadableFile
from harvester.sync.aligner import Aligner
from harvester.sync.items import ManifestEntry
from harvester.sync.results import RunProblem, RunResult
from harvester.visit import (
    Denied,
    Disallowed,
    Fetcher,
    FetchFailed,
    HostDown,
    Oversized,
    PriorityLevel,
    RequestPriority,
    Unanswered,
    Unchanged,
    Visit,
)
from sheaf.attachments import PROBLEMS, joined, split_text
from sheaf.document import MAX_BYTES, Attachment, Document

MAX_TEXT = 256 * 2**10
"""Characters of one attachment that are indexed."""
_WORD = re.compile(r"\w{4,}")
_FEW_WORDS = 20


class _ReadFile(NamedTuple):
    file: Attachment
    text: str = ""


class CompletedPost(NamedTuple):
    document: Document
    validators: Mapping[str, str]
    """Those of its page or, if it links to files, those of the files."""
    is_waiting: bool
    """Some of its files are still to be fetched."""


def page_validators(validators: Mapping[str, str]) -> dict[str, str]:
    """Leave out the validators of files, whose names begin with a URL and a space."""
    return {name: value for name, value in validators.items() if " " not in name}


class AttachmentStage:
    def __init__(
        self, fetcher: Fetcher, aligner: Aligner, result: RunResult, *, dry_run: bool
    ) -> None:
        self._fetcher, self._aligner = fetcher, aligner
        self._result, self._dry_run = result, dry_run
        self._waiting: sqlite3.Connection | None = None
        """The posts whose files are due, in a temporary file, so that no page is fetched twice."""

    def close(self) -> None:
        if self._waiting:
            self._waiting.close()

    def put_off(self, entry: ManifestEntry, post: Document) -> None:
        if not self._waiting:
            self._waiting = sqlite3.connect("", isolation_level=None)
            self._waiting.execute("PRAGMA journal_mode = OFF")
            self._waiting.execute("CREATE TABLE posts (key TEXT PRIMARY KEY, post BLOB)")
        self._waiting.execute("REPLACE INTO posts VALUES (?, ?)", (_key(entry), pickle.dumps(post)))

    def resume(self, entry: ManifestEntry) -> Document | None:
        """The post that this run has read from the entry's page and put off, once."""
        query = "DELETE FROM posts WHERE key = ? RETURNING post"
        found = self._waiting.execute(query, (_key(entry),)).fetchall() if self._waiting else []
        return pickle.loads(found[0][0]) if found else None

    async def complete(
        self,
        id: str,
        post: Document,
        of_page: Mapping[str, str] = {},
        of_files: Mapping[str, str] | None = None,
        *,
        fetches: bool = True,
    ) -> CompletedPost:
        """A copy of a spider's post, with the hashes and the text of its attachments.

        `of_files` are the validators that the last run saved. Without them, a file that the index
        holds is taken to be unchanged: posts that come with their listing name files by content.
        """
        has_links = any(map(_is_link, post.attachments))
        held = await self._held(id, post) if has_links else []
        validators = {name: value for name, value in (of_files or {}).items() if " " in name}
        files, room, is_waiting = [], MAX_BYTES, False
        for file in post.attachments:
            old = next((one for one in held if one.file.name == file.name), None)
            held = [one for one in held if one is not old]
            is_settled = old and (old.file.sha256 or old.file.problem == "oversized")
            if not (isinstance(file, AttachedFile) and _is_link(file)):
                read = await self._read(id, post, file, room)
            elif old and is_settled and of_files is None and old.file.url == file.url:
                read = old
            elif fetches and not self._dry_run:
                read, is_unanswered = await self._fetched(id, post, file, old, validators, room)
                is_waiting |= is_unanswered
            else:
                read, is_waiting = old or _failed(file, "pending"), not self._dry_run
            files.append(_ReadFile(replace(read.file, url=file.url), read.text))
            room -= len(read.text)
        if fetches or not is_waiting:
            for file, _ in files:
                if file.problem and not (self._dry_run and file.problem == "pending"):
                    self._report(post, file, PROBLEMS[file.problem])
        return CompletedPost(_with(post, files), validators if has_links else of_page, is_waiting)

    async def _held(self, id: str, post: Document) -> list[_ReadFile]:
        """The files of the post's copy in the index."""
        old = await self._aligner.indexed(id)
        if not old or (old.date, old.title) != (post.date, " ".join(post.title.split())):
            return []
        texts = split_text(old)[1]
        return [_ReadFile(one, texts.get(n, "")) for n, one in enumerate(old.attachments, 1)]

    async def _fetched(
        self,
        id: str,
        post: Document,
        file: AttachedFile,
        old: _ReadFile | None,
        validators: dict[str, str],
        room: int,
    ) -> tuple[_ReadFile, bool]:
        """A linked file, and whether to try it again in the next run. Updates `validators`."""
        prefix, copy = f"{file.url} ", old if old and old.file.sha256 else None
        known = {
            name[len(prefix) :]: v for name, v in validators.items() if name.startswith(prefix)
        }
        is_known = copy or (old and old.file.problem == "oversized")
        priority = RequestPriority(PriorityLevel.ATTACHMENT)
        with Visit(self._fetcher, priority, known if is_known else None) as visit:
            try:
                file = await _downloaded(file, visit)
            except Unchanged:
                assert old
                return old, False
            except HostDown:
                raise
            except FetchFailed as error:
                problem = _problem_of(error)
                if copy and not isinstance(error, NotCaptured):
                    self._report(post, file, f"{PROBLEMS[problem]}, so its last good copy stays")
                # A replay has no capture of what was too large or forbidden either.
                stands = old and old.file.problem != "pending" and isinstance(error, NotCaptured)
                return (old if stands else copy) or _failed(file, problem), problem == "pending"
        for name in known:
            del validators[prefix + name]
        validators |= {prefix + name: value for name, value in visit.validators.items()}
        return await self._read(id, post, file, room, url=file.url), False

    async def _read(
        self, id: str, post: Document, file: Attachment, room: int, url: str = ""
    ) -> _ReadFile:
        if not isinstance(file, AttachedFile):
            return _ReadFile(file)
        if file.data is None or len(file.data) > MAX_FILE:
            return _failed(file, file.problem or "oversized")
        await self._aligner.keeper.attach(id, file.data, url, file.media_type)
        if is_office_file(file.data, file.name, file.media_type):
            return await asyncio.to_thread(_with_text, file, file.data, post.text, room)
        return await offload_if_large(len(file.data), _with_text, file, file.data, post.text, room)

    def _report(self, post: Document, file: Attachment, problem: str) -> None:
        # Under the post's URL, by which an erasure clears it from the history.
        self._result.errors.append(RunProblem(post.url, f"The attachment {file.name} {problem}."))


async def _downloaded(file: AttachedFile, visit: Visit) -> AttachedFile:
    page = await visit.get(file.url, if_changed=True, to_file=True, first=MAX_FILE + 1)
    if is_page_in_place_of_file(page) and not is_web_page(file.name, file.media_type):
        raise FetchFailed(f"{file.url} is an error page or a login form.")
    data = page.body
    if page.file:
        with page.file.open("rb") as opened:
            data = opened.read(MAX_FILE + 1)
    return replace(file, data=data)


def _problem_of(error: FetchFailed) -> str:
    # A download stops at the size limit, so `Oversized` means a full disk or a slow host.
    if isinstance(error, Unanswered | BotCheck | Oversized):
        return "pending"
    return "forbidden" if isinstance(error, Denied | Disallowed) else "missing"


def _with_text(file: AttachedFile, data: bytes, body: str, room: int) -> _ReadFile:
    read = _failed(file, "").file
    read.size, read.sha256 = len(data), hashlib.sha256(data).hexdigest()
    is_page = is_web_page(file.name, file.media_type)
    if not data or (file.is_body and not is_page):
        return _ReadFile(read)
    if (most := min(MAX_TEXT, room)) <= 0 and not file.is_body:
        return _ReadFile(replace(read, problem="cut"))
    try:
        text = text_of_file(data, file.name, file.media_type, file.charsets)
    except UnreadableFile as error:
        return _ReadFile(replace(read, problem=error.args[0]))
    if file.is_body and not _says_more(text, body):
        return _ReadFile(read)
    read.is_body, read.problem = False, "cut" if len(text) > most else ""
    return _ReadFile(read, text[: max(most, 0)].rstrip())


def _says_more(page: str, body: str) -> bool:
    """Whether an HTML part is no version of the body. Archivers label the two alike."""
    words = set(_WORD.findall(page[:MAX_TEXT].casefold()))
    others = words.difference(_WORD.findall(body.casefold()))
    return len(others) > max(_FEW_WORDS, len(words) / 2)


def _with(post: Document, files: list[_ReadFile]) -> Document:
    texts = [
        (file.name, text)
        for file, text in files
        if not file.is_body and (text or file.name not in post.text)
    ]
    attachments, text = [file for file, _ in files], joined(post.text, texts)
    return list_names(replace(post, text=text, attachments=attachments, extra=dict(post.extra)))


def _failed(file: Attachment, problem: str) -> _ReadFile:
    return _ReadFile(
        Attachment(file.name, file.media_type, url=file.url, problem=problem, is_body=file.is_body)
    )


def _is_link(file: Attachment) -> bool:
    return isinstance(file, AttachedFile) and file.data is None and not file.problem


def _key(entry: ManifestEntry) -> str:
    return ascii((entry.id, entry.url, entry.row))
