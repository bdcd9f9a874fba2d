"""Requests to erase, hide or show documents, and their answers, as the API spells them."""

from typing import Literal

from msgspec import Struct

Action = Literal["forget", "hide", "unhide"]


class RuleRequest(Struct, kw_only=True, forbid_unknown_fields=True):
    """What the owner named."""

    action: Action
    posts: list[str] = []
    """Ids, URLs or Message-IDs."""
    authors: list[str] = []
    """Names, addresses, or both as `Name <address>`."""
    query: str = ""
    quotes: bool = False
    """Also erase the lines that replies quote."""


class AffectedDocument(Struct, frozen=True):
    id: str
    url: str
    title: str
    author: str
    date: str | None
    source: str
    part: str = ""
    """Such as "3 lines". Empty for the whole document."""


class RuleSet(Struct, kw_only=True):
    """Rules that any index can apply."""

    action: Action
    marks: list[str] = []
    tags: list[str] = []
    """The index tags of every document that the marks may match."""


class RulePlan(Struct, kw_only=True):
    """The rules for a request, and what the owner should know before they are applied."""

    rules: RuleSet
    unmatched: list[str] = []
    aliases: dict[str, int] = {}
    """The authors' other names and addresses, with their numbers of documents."""
    replies: list[AffectedDocument] = []
    """Those that quote what is erased."""
