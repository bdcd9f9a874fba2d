"""The names that logrotate, WeeChat and Eggdrop give the older parts of a log."""

import re

from harvester.spiders.irc.days import day_in_suffix

COMPRESSED = re.compile(r"\.(?:gz|bz2|xz|zst|zip|7z|lz4|lzo|lz|br|Z)$", re.I)
_ROTATED = re.compile(
    r"(.*\.(?:log|weechatlog|txt)|(?:.*/)?#[^./]*(?=\.))"
    r"(?:\.(\d{1,5}|old|yesterday)|[-_.](\d[-\d_.T]{5,24}|\d\d[a-z]{3}\d{4}))",
    re.I | re.S,
)


def unrotated(path: str) -> str:
    """A path without the endings that rotation and compression added."""
    path = COMPRESSED.sub("", path)
    return match[1] if (match := _ROTATED.fullmatch(path)) else path


def is_rotated(path: str) -> bool:
    return unrotated(path) != COMPRESSED.sub("", path)


def day_in_ending(path: str) -> int | None:
    """The day in a name like a.log.2015-03-02. After a dash, it would be the day of rotation."""
    match = _ROTATED.fullmatch(COMPRESSED.sub("", path))
    return day_in_suffix(match[3]) if match and match[3] and path[match.end(1)] != "-" else None


def by_age(path: str) -> tuple[int, int, str, bool]:
    """A sort key for a log's files, oldest first. A higher rotation number is older."""
    plain = COMPRESSED.sub("", path)
    if not (match := _ROTATED.fullmatch(plain)):
        return 2, 0, "", plain == path
    number = int(match[2]) if (match[2] or "").isdecimal() else 0
    suffix = match[3] or ""
    if suffix[2:5].isalpha():
        suffix = f"{day_in_suffix(suffix) or 0:06}"
    return bool(suffix), -number, suffix, plain == path
