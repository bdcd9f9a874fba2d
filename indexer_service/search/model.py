"""A search and its results, as the API spells them."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from sheaf.document import Document
from sheaf.fields import PERIOD_LENGTHS

MAX_QUERY = 16_384
MAX_LIMIT = 1000
MAX_OFFSET = 10_000
MAX_ROWS = 60_000
"""Of a count. Engines stop at about 65,000 buckets."""
TIME_UNITS = ("year", "month", "day")

Sort = Literal["relevance", "newest", "oldest"]
Match = Literal["auto", "all", "any"]
Format = Literal["jsonl", "mbox", "csv", "raw", "parquet"]
Span = tuple[int, int]
"""The first character of a match, and the first one after it."""


class SearchRequest(Struct, kw_only=True):
    q: Annotated[
        str, Meta(max_length=MAX_QUERY, description="The query. Empty, it matches everything.")
    ] = ""
    limit: Annotated[int, Meta(ge=0, le=MAX_LIMIT, description="How many hits to give.")] = 10
    offset: Annotated[int, Meta(ge=0, le=MAX_OFFSET, description="How many hits to skip.")] = 0
    cursor: Annotated[str, Meta(max_length=200, description="`next` of the page before.")] = ""
    sort: Annotated[Sort, Meta(description="Without words to rank by, the newest lead.")] = (
        "relevance"
    )
    match: Annotated[
        Match, Meta(description="Whether a hit needs all the words or any; auto goes by the query.")
    ] = "auto"
    group: Annotated[bool, Meta(description="Give only the first hit of each thread.")] = False
    snippets: Annotated[bool, Meta(description="Give each hit an excerpt and highlights.")] = True
    facets: Annotated[bool, Meta(description="Count matches by source, author and more.")] = False
    histogram: Annotated[bool, Meta(description="Count matches by year, month or day.")] = False


class DuplicateCopy(Struct):
    """The same message or record in another source."""

    id: str
    source: str
    url: str


class SearchHit(Struct, kw_only=True, omit_defaults=True):
    id: str
    url: str
    """Ends in the anchor of the matching line, or in the id of a chat that has no anchors."""
    title: str
    author: str
    authors: list[str] = []
    """Each name in `author`."""
    date: str | None
    date_precision: str = ""
    """`year`, `month` or `day`, if no more of `date` is known."""
    source: str
    score: float = 0
    """For the owner, when sorted by relevance."""
    kind: str = ""
    preview: bool = False
    hidden: bool = False
    """Only the owner is given a hidden hit."""
    snippet: str | None = None
    highlights: list[Span] = []
    """Within the snippet."""
    title_highlights: list[Span] = []
    copies: list[DuplicateCopy] = []
    line: int = 0
    """In a chat: the number of the line that matches best, from 1."""
    attachment: str = ""
    """The name of the attached file that matches, if the post's own words do not."""
    in_thread: int = 0
    """When grouped: how many of the thread's posts match, this one included."""

    @property
    def period(self) -> str:
        """The known part of the hit's date, as 2004, 2004-03 or 2004-03-27."""
        return (self.date or "")[: PERIOD_LENGTHS[self.date_precision or "day"]]


class FacetBucket(Struct):
    """One value of a facet or period of a histogram, with its number of matches."""

    value: str
    count: int
    filter: str
    """Added to the query, it narrows the search to these documents."""


class SearchResults(Struct, omit_defaults=True):
    total: int
    """How many documents match, whether grouped or not. Copies count once."""
    hits: list[SearchHit]
    next: str | None = None
    """The cursor of the next page, if there is one."""
    facets: dict[str, list[FacetBucket]] = {}
    """By source, author, year and each field that has a facet; none is empty."""
    histogram: list[FacetBucket] = []
    """Oldest first, with the empty periods. Values are as 2004, 2004-03 or 2004-03-27."""
    suggestion: str | None = None
    """A respelled query, or the query with its exclusions as text, that has matches."""
    match: Literal["all", "any"] | None = None
    """Whether the hits have all the words, or any."""
    excluded: list[str] = []
    """The words and phrases that the query leaves out."""
    hints: list[str] = []
    """For each filter that looks mistaken, a sentence with the cause and the right form."""
    unreachable: list[str] = []
    """In a search of all indexes: those that could not be asked. Each also has a hint."""


class CountRequest(Struct, kw_only=True):
    q: Annotated[
        str, Meta(max_length=MAX_QUERY, description="The query. Empty, it matches everything.")
    ] = ""
    by: Annotated[
        str, Meta(description="A facet, or year, month or day. Empty for the total alone.")
    ] = ""
    per: Annotated[
        Literal["", "year", "month", "day"], Meta(description="Divide each facet row by time.")
    ] = ""
    limit: Annotated[int, Meta(ge=1, le=MAX_ROWS, description="How many rows to give.")] = 1000
    offset: Annotated[int, Meta(ge=0, le=MAX_ROWS, description="How many rows to skip.")] = 0
    match: Annotated[Match, Meta(description="Whether a match needs all the words or any.")] = "all"


class CountRow(FacetBucket, omit_defaults=True):
    periods: list[FacetBucket] = []
    """With `per`: the row's matches by time, oldest first."""


class MatchCounts(Struct):
    total: int
    rows: list[CountRow]
    """A facet's commonest first, and periods oldest first. None is empty."""
    cut: bool
    """Whether there are rows after these."""
    next: int | None
    """The offset of the next page, if it can be had."""
    hints: list[str]


class ThreadPost(Struct):
    document: Document
    depth: int
    parent: str
    """The id of the nearest earlier post in the thread that it answers, or nothing."""
    guessed: bool = False
    """Its parent, or without one its being in this thread, is a guess."""
    copies: list[str] = []
    """The ids of the same message in other sources."""


class DocumentThread(Struct):
    posts: list[ThreadPost]
    """In reading order: each post is followed by its replies, oldest first."""
    cut: bool
    """Whether the thread has more posts than these."""
    id: str
    """The id of the thread's first post, which each of its documents has as `thread`."""
    total: int
    offset: int
    next: int | None
    """The offset of the next page, if there is one."""


class FoundDocument(Struct):
    """A document with its duplicates in other sources."""

    document: Document
    copies: list[DuplicateCopy]


class SourceSummary(Struct):
    name: str
    documents: int
    first: str | None
    last: str | None
    categories: list[str]
    logo: str
    address: str
    """Where it is on the web; empty for a source on disk."""
    filter: str
