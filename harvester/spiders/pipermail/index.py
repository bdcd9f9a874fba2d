"""The parser of a Pipermail front page, which lists the volumes."""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

from harvester.parsing.dated_paths import MONTHS
from harvester.spider import Volume
from harvester.spiders.pipermail.markup import plain
from sheaf.dates import month_start

VOLUME_NAME = r"\d{1,4}-[^\W\d]+|\d{4}q[1-4]|(?:Week-of-Mon-)?\d{8}|\d{4}"
_THREAD_LINK = re.compile(
    r"""href=["']?(?:[^"'<>\s=]*/)?([^"'<>\s/=.][^"'<>\s/=]*)/thread\.html""", re.I
)
_SIZE = re.compile(r"(\d{1,9})\s*([KM])B", re.I)
_GZIP_RATIO = 4


def volumes_in(page: str, root: str) -> list[Volume]:
    volumes: dict[str, Volume] = {}
    links = list(_THREAD_LINK.finditer(page))
    for link, following in zip(links, [*links[1:], None], strict=False):
        row = page[link.end() : following.start() if following else None]
        row = re.split("</tr>", row, maxsplit=1, flags=re.I)[0]
        name, said = unquote(link[1]), " ".join(plain(row).split())
        start, end = period_of(name) or (None, None)
        url = f"{root}{link[1]}/thread.html"
        file = re.search(rf"{re.escape(link[1])}\.txt(\.gz)?", row)
        size, text_url = _size(said, bool(file and file[1])), root + file[0] if file else ""
        volumes.setdefault(name, Volume(name, url, said, start, end, size, bulk_url=text_url))
    if any(volume.start is None for volume in volumes.values()):
        return list(volumes.values())
    return sorted(volumes.values(), key=lambda volume: volume.start or 0, reverse=True)


def looks_like_index(page: str) -> bool:
    """Whether a page is a Pipermail front page, even one with no volumes yet."""
    return bool(re.search(r"<title>[^<]*Archiv|<table border=3>", page, re.I))


def period_of(name: str) -> tuple[int, int] | None:
    try:
        if match := re.fullmatch(r"(Week-of-Mon-)?(\d{4})(\d\d)(\d\d)", name):
            start = datetime(int(match[2]), int(match[3]), int(match[4]), tzinfo=UTC)
            end = start + timedelta(days=7 if match[1] else 1)
        elif match := re.fullmatch(r"(\d{1,4})(?:q([1-4])|-([A-Za-z]{3,}))?", name):
            if match[3]:
                first, months = MONTHS.index(match[3][:3].lower()) + 1, 1
            else:
                first, months = (int(match[2]) * 3 - 2, 3) if match[2] else (1, 12)
            start, end = (
                month_start(int(match[1]), first),
                month_start(int(match[1]), first + months),
            )
        else:
            return None
    except (ValueError, OverflowError):
        return None
    return int(start.timestamp()), int(end.timestamp())


def _size(row: str, gzipped: bool) -> int:
    match = _SIZE.search(row[:500])
    kilobytes = int(match[1]) * (1024 if match[2] in "Mm" else 1) if match else 1
    return max(1, kilobytes) * (_GZIP_RATIO if gzipped else 1)
