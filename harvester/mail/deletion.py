"""The marks with which mail programs flag a message as deleted, while they still store it."""

import re

from harvester.mail import emlx

_STATUS = re.compile(
    rb"^(x-mozilla-status2?|x-evolution):[ \t]*(?:[0-9a-f]+-)?([0-9a-f]{1,8})\b", re.I | re.M
)
_DELETED_BITS = {b"x-mozilla-status": 0x8, b"x-mozilla-status2": 0x200000, b"x-evolution": 0x2}
# X-IMAP marks the placeholder in which an IMAP server keeps a folder's own data.
_FLAGGED = re.compile(rb"^(?:(?i:x-status):[ \t]*[A-Z$]*D[A-Z$]*\s*$|X-IMAP: \d+ \d+)", re.M)
_GMAIL_TRASH = re.compile(rb"^X-Gmail-Labels:(?:[^\n]*,)? ?(?:Trash|Bin)\s*(?:,|$)", re.M)
# Maildir's flag T, and the names that MH gives to removed messages.
_TRASHED = re.compile(r"[:;!]2,[A-Za-z]*T[A-Za-z]*$|^[,#]\d+$")


def is_flagged(head: bytes) -> bool:
    """Whether the headers of a message in an mbox mark it as deleted."""
    # A mail program writes its own status first. A later one came with the message.
    statuses = {name.lower(): bits for name, bits in reversed(_STATUS.findall(head))}
    is_deleted = any(int(bits, 16) & _DELETED_BITS[name] for name, bits in statuses.items())
    return is_deleted or bool(_FLAGGED.search(head) or _GMAIL_TRASH.search(head))


def is_flagged_by_apple(end: bytes) -> bool:
    """Whether the last bytes of an .emlx file mark it as deleted."""
    return bool(emlx.flags_of(end) & 0x2)


def is_trashed(name: str) -> bool:
    """Whether a file's name marks its message as deleted."""
    return bool(_TRASHED.search(name))
