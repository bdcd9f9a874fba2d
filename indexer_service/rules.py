"""Requests to erase, hide or show documents, and their answers, as the API spells them."""

from typing import Literal

from msgspec import Struct

from sheaf.errors import NotFound

Action = Literal["forget", "hide", "unhide"]


class RuleRequest(Struct, kw_only=True, forbid_unknown_fields=True):
    """What the owner named."""

    action: Action
    posts: list[str] = []
    """Ids, URLs or Message-IDs. For hiding, only ids, and in place of the query."""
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
    """The same persons' other names and addresses, with their numbers of documents."""
    namesakes: dict[str, int] = {}
    """Likewise for others who share only a name or an address with the authors."""
    replies: list[AffectedDocument] = []
    """Those that quote what is erased."""


def check_matched(request: RuleRequest, plan: RulePlan, *, allowed: bool) -> None:
    """Refuse an erasure that names what no document has, which is more often a slip than meant."""
    for typed in plan.unmatched:
        is_author = typed in map(str.strip, request.authors)
        can_wait = is_author or ("@" in typed and "://" not in typed)
        if not (allowed and can_wait):
            what = "is by" if is_author else "has the id, URL or Message-ID"
            advice = " To bar what may come later, add --allow-unmatched." * can_wait
            raise NotFound(f"No document {what} {typed}, so nothing was erased.{advice}")
