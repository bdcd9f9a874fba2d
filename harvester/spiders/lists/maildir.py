"""A Maildir, or any folder with one message in each file."""

import asyncio
import re
from collections.abc import AsyncIterator
from pathlib import Path
from urllib.parse import quote

from harvester.batches import offload_if_large
from harvester.links import Link, entries_in
from harvester.mail.headers import count_known
from harvester.mail.mbox import first_message
from harvester.mail.message import MAX_MESSAGE, document_of
from harvester.parsing.dated_paths import by_period
from harvester.spider import End, Listed, Rejected, Report, Spider, Volume
from harvester.spiders.folders import are_typical, files_below, folder_named, samples_in
from harvester.unpacking import SUFFIX, is_markup, peek, unpacked
from harvester.visit import Probe, Visit
from sheaf.document import Document

_LIKELY = re.compile(r"\.eml$|^\d+$", re.I)
_OTHER = re.compile(
    r"^(?:dovecot|courier|maildirfolder|maildirsize|subscriptions)|\.(?:html?|css|js|png|ico)$"
)
# A message that is read moves from new/ to cur/ and gains flags after a separator.
_DELIVERED = re.compile(r"(.*/)?(?:new|cur)/([^/]+?)(?:[:;!]2,[A-Za-z]*)?")


class MaildirSpider(Spider):
    kind = "maildir"
    version = 2
    rank = 40

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        page = await probe.page()
        if not (page and (folder := await folder_named(probe))):
            return probe.url if _is_message(await peek(probe), probe.url) else None
        if {"cur/", "new/"} & (names := entries_in(page).keys()) and (
            {"cur/", "new/"} <= names or "tmp/" in names or probe.task.kind
        ):
            return folder
        wanted = _may_be_mail if probe.task.is_local or probe.task.kind else _LIKELY.search
        samples = await samples_in(probe, wanted)
        for link in samples:
            start = await peek(probe, link.url)
            if not _is_message(start, link.name) and first_message(start) is not None:
                return None  # The kind mbox reads both.
        return folder if await are_typical(probe, samples, _is_message) else None

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        files = await self._files(visit)
        items = {_key_of(path): link for path, link in files.items() if not _is_unfinished(path)}
        for key in await asyncio.to_thread(sorted, items, key=_by_age, reverse=True):
            yield Listed(key, items[key].url, items[key].row)
        yield End()

    async def read(self, item: Listed, visit: Visit) -> Document:
        page = await visit.get(item.url, if_changed=True, to_file=True, first=MAX_MESSAGE)
        async with unpacked(page) as file:
            raw = file.read(MAX_MESSAGE)
        if is_markup(raw) or not raw.strip():
            reason = f"{item.url} is empty or a web page, and no mail."
            raise Rejected(reason, lasting=self.task.is_local)
        if not count_known(raw) and not _DELIVERED.fullmatch(item.url):
            raise Rejected(f"{item.url} has no mail headers.", "ignored", lasting=True)
        delivered = re.match(r"\d{9,10}(?=\.)", item.key.rpartition("/")[2])
        return await offload_if_large(
            len(raw), document_of, raw, item.url, delivered and int(delivered[0])
        )

    async def _files(self, visit: Visit) -> dict[str, Link]:
        if not self.url.endswith("/"):
            return {"message": Link(self.url, str((await visit.get(self.url)).validators()))}
        files = await files_below(visit, self.url, _may_be_mail)
        # Maildir++ keeps subfolders under names that no listing shows.
        for inner in Path(self.task.address).glob(".*/cur") if self.task.is_local else ():
            name = f"{inner.parent.name}/"
            visit.bound.meet(name)  # Counts as progress, even if the folder is empty.
            below = await files_below(visit, self.url + quote(name), _may_be_mail)
            files |= {name + path: link for path, link in below.items()}
        return files


def _is_message(start: bytes, name: str) -> bool:
    is_single = first_message(start) is None or name.lower().endswith(".eml")
    return is_single and count_known(start) > 1


def _may_be_mail(name: str) -> bool:
    return not _OTHER.search(name)


def _is_unfinished(path: str) -> bool:
    return "tmp" in path.split("/")[-2:-1]


def _key_of(path: str) -> str:
    delivered = _DELIVERED.fullmatch(path)
    return f"{delivered[1] or ''}{delivered[2]}" if delivered else SUFFIX.sub("", path)


def _by_age(key: str) -> tuple[object, ...]:
    folder, _, name = key.rpartition("/")
    return by_period(folder)[:3], [int(digits[:20]) for digits in re.findall(r"[0-9]+", name)]
