"""Searching."""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from sheaf.errors import BadInput
from sheaf_cli.app import AsJson, command
from sheaf_cli.options.connection import ConnectionOptions
from sheaf_cli.terminal import harmless, say, show, show_json, show_table

if TYPE_CHECKING:
    from indexer_service.search.model import SearchHit, SearchRequest, SearchResults, Span

Query = Annotated[
    list[str] | None,
    Argument(help='Words, "phrases", OR, -word, prefix*, from:, source:, after: ...'),
]
# So that `-word` is an exclusion, not an unknown option.
DASHES = {"ignore_unknown_options": True}
_BOLD, _DIM, _MARKED, _PLAIN = "\x1b[1m", "\x1b[2m", "\x1b[33m", "\x1b[39m"


@command(context_settings=DASHES)
async def search(
    connection: ConnectionOptions,
    query: Query = None,
    limit: Annotated[int, Option(help="How many results to show.")] = 10,
    offset: Annotated[int, Option(help="How many to skip.")] = 0,
    cursor: Annotated[str, Option(help="Go on from where an earlier page ended.")] = "",
    sort: Annotated[
        Literal["relevance", "newest", "oldest"], Option(help="The order of the results.")
    ] = "relevance",
    any_word: Annotated[bool, Option("--any", help="Match any of the words.")] = False,
    all_words: Annotated[bool, Option("--all", help="Match only what has every word.")] = False,
    threads: Annotated[bool, Option("--threads", help="Show one post of each thread.")] = False,
    facets: Annotated[bool, Option("--facets", help="Count by source, author and year.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the documents that match best."""
    from indexer_service.search.model import SearchRequest
    from sheaf import wire

    if any_word and all_words:
        raise BadInput("--any and --all exclude each other.")
    match = "any" if any_word else "all" if all_words else "auto"
    values = {"limit": limit, "offset": offset, "cursor": cursor, "sort": sort, "facets": facets}
    asked = wire.convert(
        {**values, "q": typed_query(query), "match": match, "group": threads}, SearchRequest
    )
    async with connection.index(writing=False) as index:
        results = await index.search(asked)
    if as_json:
        show_json(results)
        return
    for hit in results.hits:
        _show_hit(hit)
    for name, buckets in results.facets.items():
        show(name)
        show_table(("", bucket.count, bucket.filter) for bucket in buckets)
    for line in _summary(asked, results):
        say(line)


def typed_query(words: Sequence[str] | None) -> str:
    for word in words or []:
        if re.fullmatch(r"--[a-z]\S*", word) and "--" not in sys.argv:
            raise BadInput(f"There is no option {word}. To search for it, put -- before the query.")
    return " ".join(words or []).encode(errors="replace").decode()


def _summary(asked: "SearchRequest", results: "SearchResults") -> Iterator[str]:
    """The count, how the query was read, and how else it could be."""
    from indexer_service.search.narrowing import FilteredQuery

    more = f" For more, add --cursor {results.next}" if results.next else ""
    shown = f"{len(results.hits)} shown, of {results.total:,} matching.{more}"
    yield shown if results.total else "Nothing matches."
    if results.match == "any" or FilteredQuery(asked.q, asked.match).has_several_words:
        used, other = ("any", "all") if results.match == "any" else ("all", "any")
        offer = f" To match {other}, add --{other}." if asked.match == "auto" else ""
        yield f"Matching {used} of the words.{offer if results.total else ''}"
    yield from results.hints
    if results.excluded:
        yield f"Leaving out documents with: {', '.join(results.excluded)}"
    if results.suggestion:
        yield f"Did you mean: {results.suggestion}"


def _show_hit(hit: "SearchHit") -> None:
    facts = [hit.author, hit.period, hit.source, "preview" * hit.preview]
    facts += ["hidden" * hit.hidden, hit.attachment and f"in {hit.attachment}"]
    if hit.in_thread > 1:
        facts.append(f"{hit.in_thread} matches in this thread")
    print(_styled(_BOLD, _marked(hit.title or "(no title)", hit.title_highlights)))
    if any(facts):
        print(_styled(_DIM, harmless("  " + " · ".join(filter(None, facts)))))
    if hit.snippet:
        width = max(40, min(100, shutil.get_terminal_size().columns))
        snippet = _marked(hit.snippet, hit.highlights)
        print(textwrap.indent(textwrap.fill(snippet, width - 2, break_long_words=False), "  "))
    for url in (hit.url, *(copy.url for copy in hit.copies)):
        show(f"  {url}")
    show("")


def _marked(text: str, spans: Sequence["Span"]) -> str:
    text = harmless(text)
    for start, end in reversed(spans if _has_colour() else []):
        text = text[:start] + _MARKED + text[start:end] + _PLAIN + text[end:]
    return text


def _styled(style: str, text: str) -> str:
    return f"{style}{text}\x1b[0m" if _has_colour() else text


def _has_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")
