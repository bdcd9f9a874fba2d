"""A Maildir, or any folder with one message in each file."""

import asyncio
import os
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

from harvester.batches import offload_if_large
from harvester.by_products import is_by_product
from harvester.links import Link, entries_in
from harvester.mail import deletion, emlx
from harvester.mail.headers import count_known
from harvester.mail.mbox import first_message, holds_several
from harvester.mail.message import MAX_MESSAGE, document_of
from harvester.parsing.dated_paths import by_period, is_period
from harvester.spider import End, Listed, Rejected, Report, Spider, Volume
from harvester.spiders.folders import are_typical, files_below, folder_named, samples_in
from harvester.spiders.lists import mail_folders
from harvester.unpacking import SUFFIX, is_markup, peek, unpacked
from harvester.visit import Probe, Visit
from sheaf.document import Document

_LIKELY = re.compile(r"\.emlx?$|^\d+$|^\d{9,10}\.", re.I)
_OTHER = re.compile(
    r"^(?:dovecot|courier|maildirfolder|maildirsize|subscriptions)|\.(?:html?|css|js|png|ico)$"
)
# A message that is read moves from new/ to cur/ and gains flags after a separator.
_DELIVERED = re.compile(r"(.*/)?(?:new|cur)/([^/]+?)(?:[:;!]2,[A-Za-z]*)?")


class MaildirSpider(Spider):
    kind = "maildir"
    version = 2
    rank = 40
    Settings = mail_folders.MailFolderSettings

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        page = await probe.page()
        if not (page and (folder := await folder_named(probe))):
            return probe.url if _is_message(await peek(probe), probe.url) else None
        if {"cur/", "new/"} & (names := entries_in(page).keys()) and (
            {"cur/", "new/"} <= names or "tmp/" in names or probe.task.kind
        ):
            return folder
        root = Path(probe.task.address)
        if probe.task.is_local and await asyncio.to_thread(mail_folders.has_known_layout, root):
            return folder
        if await mail_folders.has_file_that(_is_message, probe):
            return folder
        wanted = _may_be_mail if probe.task.is_local or probe.task.kind else _LIKELY.search
        if inner := next((one for one in mail_folders.MESSAGE_FOLDERS if one in names), None):
            samples = await samples_in(probe, _may_be_mail, folder=entries_in(page)[inner].url)
            if await are_typical(probe, samples, lambda start, _: count_known(start) > 1):
                return folder
        samples = await samples_in(probe, wanted, lambda one: is_period(one) or one == "arctxt/")
        for link in samples:
            start = await peek(probe, link.url)
            if not _is_message(start, link.name) and first_message(start) is not None:
                return None  # The kind mbox reads both.
        return folder if await are_typical(probe, samples, _is_message) else None

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        files = await self._files(visit)
        items = await asyncio.to_thread(self._items, files)
        for key in await asyncio.to_thread(sorted, items, key=_by_age, reverse=True):
            yield Listed(key, items[key].url, items[key].row)
        yield End()

    async def read(self, item: Listed, visit: Visit) -> Document:
        page = await visit.get(item.url, if_changed=True, to_file=True, first=MAX_MESSAGE)
        async with unpacked(page) as file:
            raw = file.read(MAX_MESSAGE)
        if self.task.is_local and not raw.strip():
            raise Rejected(f"{item.url} is empty.", "ignored", lasting=True)
        if not count_known(raw) and is_by_product(unquote(item.url)):
            raise Rejected(f"{item.url} has no mail headers.", "ignored", lasting=True)
        if is_markup(raw) or not raw.strip():
            reason = f"{item.url} is empty or a web page, and no mail."
            raise Rejected(reason, lasting=self.task.is_local)
        if not count_known(raw) and (b"\0" in raw or not _DELIVERED.fullmatch(item.url)):
            reason = (
                f"{item.url} has no mail headers: if it is no mail, name it in the setting exclude."
            )
            raise Rejected(reason, "unread", lasting=True)
        is_single = _DELIVERED.fullmatch(item.url) or item.url.lower().endswith(".eml")
        if not is_single and holds_several(raw):
            reason = f"{item.url} holds many messages: harvest its folder with the kind mbox."
            raise Rejected(reason, lasting=True)
        if emlx.is_emlx(raw) and deletion.is_flagged_by_apple(raw):
            raise Rejected(f"{item.url} is marked as deleted.", "ignored", lasting=True)
        if visit.keeps_originals and len(raw) < MAX_MESSAGE:
            visit.mail = emlx.without_properties(raw)
        delivered = re.match(r"\d{9,10}(?=\.)", item.key.rpartition("/")[2])
        return await offload_if_large(
            len(raw), document_of, raw, item.url, delivered and int(delivered[0])
        )

    async def _files(self, visit: Visit) -> dict[str, Link]:
        if not self.url.endswith("/"):
            return {"message": Link(self.url, str((await visit.get(self.url)).validators()))}
        is_left_out = mail_folders.left_out_of(self.task)
        folders = [""]
        if self.task.is_local:
            folders += await asyncio.to_thread(
                sorted, mail_folders.hidden_maildirs(Path(self.task.address))
            )
        files: dict[str, Link] = {}
        for folder in folders:
            visit.bound.meet(folder)  # Counts as progress, even if the folder is empty.
            below = await files_below(
                visit,
                self.url + quote(os.fsencode(folder)),
                _may_be_mail,
                lambda path, folder=folder: is_left_out(folder + path),  # type: ignore[misc]
            )
            files |= {folder + path: link for path, link in below.items()}
        return {path: link for path, link in files.items() if not is_left_out(path)}

    def _items(self, files: dict[str, Link]) -> dict[str, Link]:
        return {
            _key_of(path): link
            for path, link in files.items()
            if not (_is_unfinished(path) or self._is_deleted_emlx(path))
        }

    def _is_deleted_emlx(self, path: str) -> bool:
        if self.task.is_local and path.endswith(".emlx"):
            with suppress(OSError), Path(self.task.address, path).open("rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - emlx.MAX_PROPERTIES))
                return deletion.is_flagged_by_apple(file.read())
        return False


def _is_message(start: bytes, name: str) -> bool:
    is_single = first_message(start) is None or name.lower().endswith(".eml")
    return is_single and count_known(start) > 1


def _may_be_mail(name: str) -> bool:
    return not _OTHER.search(name)


def _is_unfinished(path: str) -> bool:
    return "tmp" in path.split("/")[-2:-1]


def _key_of(path: str) -> str:
    delivered = _DELIVERED.fullmatch(path)
    # Apple Mail renames a message when it has fetched the attachments.
    path = re.sub(r"\.partial(?=\.emlx$)", "", path)
    return f"{delivered[1] or ''}{delivered[2]}" if delivered else SUFFIX.sub("", path)


def _by_age(key: str) -> tuple[object, ...]:
    folder, _, name = key.rpartition("/")
    return by_period(folder)[:3], [int(digits[:20]) for digits in re.findall(r"[0-9]+", name)]
