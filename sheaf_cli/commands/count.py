"""Counting."""

from typing import Annotated, Literal

from typer import Option

from sheaf_cli.app import AsJson, command
from sheaf_cli.commands.search import DASHES, Query, typed_query
from sheaf_cli.options.connection import ConnectionOptions
from sheaf_cli.terminal import say, show, show_json, show_table


@command(context_settings=DASHES)
async def count(
    connection: ConnectionOptions,
    query: Query = None,
    by: Annotated[
        str, Option(metavar="FACET", help="year, month, day, or a facet such as source or author.")
    ] = "",
    per: Annotated[
        Literal["year", "month", "day"] | None, Option(help="Divide each row of a facet by time.")
    ] = None,
    top: Annotated[int | None, Option(min=1, metavar="N", help="Only the first N rows.")] = None,
    any_word: Annotated[bool, Option("--any", help="Match any of the words.")] = False,
    as_json: AsJson = False,
) -> None:
    """Count the documents that have all the words, by a facet or by time."""
    from indexer_service.search.model import MAX_ROWS, CountRequest
    from sheaf import wire

    values = {"by": by, "per": per or "", "limit": min(top or MAX_ROWS, MAX_ROWS)}
    asked = wire.convert(
        {**values, "q": typed_query(query), "match": "any" if any_word else "all"}, CountRequest
    )
    async with connection.index(writing=False) as index:
        counts = await index.count(asked)
    if as_json:
        return show_json(counts)
    if not by:
        show(str(counts.total))
    elif per:
        show_table(
            (one.count, one.value, row.value, row.filter)
            for row in counts.rows
            for one in row.periods
        )
    else:
        show_table((row.count, row.value, row.filter) for row in counts.rows)
    if by:
        say(f"{counts.total:,} matching.{' There are more rows.' * counts.cut}")
    for hint in counts.hints:
        say(hint)
    return None
