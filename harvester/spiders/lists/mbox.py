"""An mbox or a LISTSERV log, plain or compressed, or a folder of them."""

import asyncio
import os
import re
from collections.abc import AsyncIterator
from urllib.parse import quote

from harvester.mail.headers import count_known
from harvester.mail.mbox import first_message
from harvester.spider import Report, Spider, Volume
from harvester.spiders.folders import (
    are_typical,
    files_below,
    files_of,
    folder_named,
    samples_in,
    volumes_of,
)
from harvester.spiders.lists.mail_folders import (
    MailFolderSettings,
    has_file_that,
    kmail_folders,
    left_out_of,
)
from harvester.spiders.lists.mailbox import MboxListing, NotMail, quoted
from harvester.unpacking import SUFFIX, is_markup, passed_over, peek
from harvester.visit import Probe, Visit

_LIKELY = re.compile(
    r"mbox|\.(?:mbx|mbs|mail|notebook|log\d\d(?:\d\d[a-e]?)?)$|(?:19|20)\d\d[^.]*(?:\.txt)?$", re.I
)
_OTHER = re.compile(
    r"\.(?:html?|css|js|json|xml|png|gif|jpe?g|ico|svg|pdf|md|msf|dat|toc|pck|lock|zip|tar|asc)$",
    re.I,
)


class MboxSpider(Spider):
    kind = "mbox"
    version = 2
    rank = 42
    Settings = MailFolderSettings

    @classmethod
    async def recognise(cls, probe: Probe) -> str | None:
        if not (folder := await folder_named(probe)):
            return probe.url if first_message(await peek(probe)) is not None else None
        if await has_file_that(_is_mail, probe):
            return folder
        wanted = _may_be_mail if probe.task.is_local or probe.task.kind else _is_likely
        return (
            folder if await are_typical(probe, await samples_in(probe, wanted), _is_mail) else None
        )

    async def volumes(self, visit: Visit) -> list[Volume]:
        is_left_out = left_out_of(self.task)
        files = await files_of(self, visit, _may_be_mail, is_left_out)
        for folder in await asyncio.to_thread(kmail_folders, self.task):
            url = self.url + quote(os.fsencode(folder))
            below = await files_below(visit, url, _may_be_mail)
            files |= {folder + path: link for path, link in below.items()}
        # While a file is being compressed, both are there.
        plain = {
            SUFFIX.sub("", path): link for path, link in files.items() if not is_left_out(path)
        }
        return volumes_of({path: files.get(path, link) for path, link in plain.items()})

    async def listing(self, volume: Volume, visit: Visit, state: str) -> AsyncIterator[Report]:
        page = await visit.get(volume.url, if_changed=True, to_file=True)
        mailbox = MboxListing(
            page,
            lambda id: f"{volume.url}#{quoted(id)}",
            f"{volume.key}/",
            has_flags=True,
            keeps_mail=visit.keeps_originals,
        )
        try:
            async for report in mailbox.reports(state):
                yield report
        except NotMail as error:
            if not volume.key or is_markup(error.start) or (state and not error.start):
                raise
            for report in passed_over(volume.url, "holds no mail", error.start):
                yield report


def _is_mail(start: bytes, name: str) -> bool:
    return first_message(start) is not None or count_known(start) > 1


def _may_be_mail(name: str) -> bool:
    return not _OTHER.search(SUFFIX.sub("", name))


def _is_likely(name: str) -> bool:
    return _may_be_mail(name) and bool(_LIKELY.search(SUFFIX.sub("", name)))
