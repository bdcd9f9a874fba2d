"""`sheaf meaning`: search by meaning, for one data folder."""

import asyncio
import logging
import time
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sheaf.errors import BadInput
from sheaf_cli.app import AsJson, app, command, group
from sheaf_cli.options.common import CommonOptions
from sheaf_cli.terminal import say, show, show_json

if TYPE_CHECKING:
    from indexer_service.storage.store import DocumentStore

meaning = group("Rank questions by their meaning too, with a sentence model.")
app.add_typer(meaning, name="meaning")
_PROGRESS_SECONDS = 10


@command(meaning)
async def on(
    common: CommonOptions,
    model: Annotated[
        str | None, Argument(help="A folder, or a name at the model hub. By default, MiniLM.")
    ] = None,
    multilingual: Annotated[
        bool, Option("--multilingual", help="The model knows other languages than English.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Fetch the model, and embed the documents. A running server embeds them itself."""
    from indexer_service.meaning.switch import DEFAULT_MODEL, turn_on

    if multilingual and not model:
        raise BadInput("The default model knows only English: name another with --multilingual.")
    logging.getLogger("httpx2").setLevel(logging.WARNING)  # It logs each request to the hub.
    with _store_of(common) as store:
        turn_on(store, model or DEFAULT_MODEL, multilingual=multilingual)
        if common.folder.server("index"):
            say("The server embeds the documents: 'sheaf meaning status' shows how far it is.")
        else:
            await _embed(store)
        _show_status(store, as_json)


@command(meaning)
async def update(common: CommonOptions, as_json: AsJson = False) -> None:
    """Wait until every document that needs a vector has one."""
    with _store_of(common) as store:
        await _embed(store)
        _show_status(store, as_json)


@command(meaning)
async def status(common: CommonOptions, as_json: AsJson = False) -> None:
    """Show the model, and how many documents have a vector."""
    with _store_of(common) as store:
        _show_status(store, as_json)


@command(meaning)
async def off(common: CommonOptions, as_json: AsJson = False) -> None:
    """Rank by words alone, and delete the model and the vectors."""
    from indexer_service.meaning.switch import turn_off

    with _store_of(common) as store:
        turn_off(store)
        _show_status(store, as_json)


def _store_of(common: CommonOptions) -> "closing[DocumentStore]":
    from indexer_service.storage.store import DocumentStore

    return closing(DocumentStore(common.folder.part("index") / "store.db"))


async def _embed(store: "DocumentStore") -> None:
    from filelock import Timeout

    from indexer_service.meaning.embedding import embedding_lock, embedding_steps

    shown = time.monotonic()

    async def pause(seconds: float) -> None:
        nonlocal shown
        await asyncio.sleep(seconds)  # Also lets Ctrl-C in.
        if time.monotonic() - shown > _PROGRESS_SECONDS:
            shown = time.monotonic()
            say(_summary(_status(store)))

    while True:
        try:
            with embedding_lock(store):
                for _ in embedding_steps(store):
                    await pause(0)
            return
        except Timeout:
            await pause(0.2)


def _status(store: "DocumentStore") -> dict[str, object]:
    from indexer_service.meaning.config import meaning_config_of
    from indexer_service.storage.vectors import open_vectors
    from sheaf.extras import check_extra

    if not (config := meaning_config_of(store)):
        return {"model": None, "embedded": 0, "waiting": 0}
    check_extra("meaning")
    with open_vectors(store) as vectors:
        embedded, waiting = vectors.counts() if vectors.basis() == config.basis(store) else (0, 0)
    return {"model": config.model, "embedded": embedded, "waiting": waiting}


def _summary(status: dict[str, object]) -> str:
    if not status["model"]:
        return "Search by meaning is off."
    return "{model}: {embedded} documents embedded, {waiting} waiting.".format_map(status)


def _show_status(store: "DocumentStore", as_json: bool) -> None:
    show_json(_status(store)) if as_json else show(_summary(_status(store)))
