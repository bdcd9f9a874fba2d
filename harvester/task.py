"""A task: one source, and how to harvest it."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import unquote, urlsplit

from msgspec import Meta, Struct, field
from msgspec.structs import asdict, replace

from indexer_service.events import SourceRecord
from sheaf.document import PUBLIC
from sheaf.errors import BadInput
from sheaf.urlkeys import HIDDEN as HIDDEN
from sheaf.urlkeys import keys_in, with_keys_hidden

NAME = re.compile(r"\w[\w.@+-]{0,99}")
_HOST = r"localhost|\d+(?:\.\d+){3}|(?:[\w-]+\.)+[^\W\d][\w-]+|[^\W\d][\w-]*(?=:\d)"
_HOST_FIRST = re.compile(rf"(?:{_HOST})(?::\d+)?(?:[/?]|$)")
_HARMLESS_HEADERS = {"accept", "accept-language", "from", "user-agent"}

Label = Annotated[str, Meta(min_length=1, max_length=100)]


class Task(Struct, kw_only=True, forbid_unknown_fields=True):
    uuid: str = ""
    name: str = ""
    address: str
    """A URL, or an absolute path."""
    kind: str = ""
    """Empty until the source has been recognised."""
    settings: dict[str, Any] = {}
    """Options that only this kind of source has."""
    base_url: str = ""
    """Where a source on disk, or one that has moved, is published."""
    replay: str = ""
    """A WARC or WACZ file, or a CDX server, that is read in place of the source's host."""
    originals: Literal["auto", "always", "never"] = "auto"
    """Whether to keep the bytes that are read. `auto` keeps none of a source on disk."""
    validation: Literal["none", "required", "xsd"] = "none"
    state: Literal["active", "paused", "frozen"] = "active"
    period: str = "15m"
    cron: str = ""
    """Takes the place of `period`."""
    full_period: str = "7d"
    incremental: bool = True
    since: str = ""
    until: str = ""
    public: bool | None = None
    groups: list[Label] = []
    categories: list[Label] = []
    logo: str = ""
    list_id: str = ""
    delay: Annotated[float, Meta(ge=0, le=3600)] = 1.0
    timeout: Annotated[float, Meta(gt=0, le=86400)] = 60.0
    retries: Annotated[int, Meta(ge=0, le=10)] = 3
    headers: dict[str, str] = field(default_factory=dict)
    ca_file: str = ""
    ignore_robots: bool = False
    username: str = ""
    password: str = ""
    keep_runs: Annotated[int, Meta(ge=1, le=10_000)] = 50

    def __repr__(self) -> str:
        return f"Task({self.name!r})"

    @property
    def is_local(self) -> bool:
        return not is_url(self.address)

    @property
    def is_on_disk(self) -> bool:
        """Whether it is read from disk: the source itself, or a file of its captures."""
        return not is_url(self.replay or self.address)

    @property
    def keeps_originals(self) -> bool:
        return self.originals == "always" or (self.originals == "auto" and not self.is_on_disk)

    @property
    def is_public(self) -> bool:
        if self.public is not None:
            return self.public
        secret = self.username or {name.lower() for name in self.headers} - _HARMLESS_HEADERS
        # A file of captures may have been made behind a login.
        is_closed = self.is_on_disk or secret or self.password or self.groups
        return not (is_closed or keys_in(self.address))

    def record(self, *, hidden: bool) -> SourceRecord:
        groups = {*self.groups, PUBLIC} if self.is_public else set(self.groups)
        return SourceRecord(
            name=self.name,
            task=self.uuid,
            address=self.address,
            groups=tuple(sorted(groups - {PUBLIC} if self.public is False else groups)),
            categories=tuple(self.categories),
            logo=self.logo,
            hidden=hidden and self.state != "frozen",
            frozen=self.state == "frozen",
            base_url=self.base_url,
        )

    def shown(self) -> dict[str, Any]:
        """The task's fields, with credentials masked."""
        return asdict(self) | {
            "address": with_keys_hidden(self.address),
            "username": self.username and HIDDEN,
            "password": self.password and HIDDEN,
            "headers": dict.fromkeys(self.headers, HIDDEN),
        }


def is_url(address: str) -> bool:
    return address.lower().startswith(("http://", "https://"))


def lacks_scheme(address: str) -> bool:
    """Whether an address is a host with a port or a dot, and perhaps a path: a URL cut short."""
    return bool(_HOST_FIRST.match(address))


def without_userinfo(task: Task) -> Task:
    """Move credentials from the URL to `username` and `password`, which are never shown."""
    if task.is_local:
        return task
    try:
        parts = urlsplit(task.address.strip())
        if not parts.hostname or parts.port == 0:
            raise ValueError
    except ValueError:
        raise BadInput("The source's URL needs a host, and any port must be a number.") from None
    return replace(
        task,
        address=parts._replace(
            netloc=parts.netloc.rpartition("@")[2].lower(), fragment=""
        ).geturl(),
        username=unquote(parts.username or "") or task.username,
        password=unquote(parts.password or "") or task.password,
    )
