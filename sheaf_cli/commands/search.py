"""Searching and exporting."""

from typing import Annotated

import msgspec
from typer import Argument, Option

from sheaf import wire
from sheaf_cli.app import AsJson, command
from sheaf_cli.place import Place
from sheaf_cli.terminal import say, show, show_json


@command()
async def search(
    query: Annotated[list[str], Argument(help="All words must match.")],
    place: Place,
    limit: Annotated[int, Option(help="How many results to show.")] = 10,
    offset: Annotated[int, Option(help="How many to skip.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Show the documents that match best."""
    from indexer_service.search.model import Search

    asked = wire.convert({"q": " ".join(query), "limit": limit, "offset": offset}, Search)
    async with place.index(writing=False) as index:
        results = await index.search(asked)
    if as_json:
        return show_json(results)
    for hit in results.hits:
        for line in (hit.title, f"  {hit.author}  {hit.date}", f"  {hit.url}", f"  {hit.snippet}"):
            show(line)
    return say(f"{len(results.hits)} of {results.total} results")


@command()
async def export(place: Place, query: Annotated[list[str] | None, Argument()] = None) -> None:
    """Print every matching document as JSON Lines."""
    async with place.index(writing=False) as index:
        async for document in index.export(" ".join(query or [])):
            show_json(msgspec.structs.asdict(document))
