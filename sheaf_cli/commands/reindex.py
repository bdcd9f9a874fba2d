"""Building the search index anew."""

from typing import Annotated

from typer import Option

from sheaf.errors import BadInput
from sheaf_cli.app import AsJson, command
from sheaf_cli.options.common import CommonOptions
from sheaf_cli.options.engine import EngineOptions
from sheaf_cli.terminal import say, show_json


@command()
async def reindex(
    common: CommonOptions,
    engine: EngineOptions,
    embedded: Annotated[
        bool, Option("--embedded", help="Move the index from OpenSearch into the data folder.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Build a new search index beside the live one, and switch. Searches and writes go on."""
    from indexer_service.reindex import build

    if not (common.folder.path / "index/store.db").exists():
        raise BadInput(
            f"{common.folder.path} holds no index: name an indexer's folder with --data."
        )
    done = await build.reindex(common.folder, None if embedded else engine.settings(common.folder))
    if as_json:
        return show_json(done)
    return say(f"Reindexed {done.documents} documents in {done.seconds} s ({done.engine}).")
