"""Choosing where a data folder keeps its originals."""

import os
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sheaf.errors import BadInput
from sheaf_cli.app import AsJson, command
from sheaf_cli.options.common import CommonOptions
from sheaf_cli.terminal import say, show, show_json

if TYPE_CHECKING:
    from indexer_service.storage.originals import OriginalStore


@command()
async def bucket(
    common: CommonOptions,
    url: Annotated[str | None, Argument(help="https://HOST/BUCKET[/FOLDER]")] = None,
    leave: Annotated[
        bool, Option("--leave", help="Move the originals back into the data folder.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Keep originals in an S3-compatible bucket. Without a URL, say where they are."""
    from indexer_service.storage.bucket import BucketSettings
    from indexer_service.storage.originals import OriginalStore

    if url and leave:
        raise BadInput("--leave takes no URL.")
    with ExitStack() as stack:
        store = stack.enter_context(closing(OriginalStore(common.folder)))
        if url or leave:
            common.folder.part("originals")
            if store.path.exists():
                stack.enter_context(common.folder.own("harvest"))
            _move(store, (url or "").rstrip("/"))
        settings = BucketSettings.read(store.settings_path)
    if as_json:
        return show_json({"bucket": settings and settings.url})
    return show(f"Originals are kept in {settings.url if settings else store.path.parent}.")


def _move(store: "OriginalStore", url: str) -> None:
    """Move the originals to the bucket at `url`, or without one into the data folder."""
    from indexer_service.storage.bucket import Bucket, BucketSettings
    from indexer_service.storage.publishing import leave_bucket, publish, publish_anew

    new = BucketSettings(
        url=url,
        region=os.environ.get("AWS_REGION", "us-east-1"),
        key_id=os.environ.get("AWS_ACCESS_KEY_ID", ""),
        secret=os.environ.get("AWS_SECRET_ACCESS_KEY", ""),
    )
    if url:
        next(Bucket(new).keys("documents"), None)  # Raises unless the bucket can be read.
    old = BucketSettings.read(store.settings_path)
    if old and old.url != url and store.path.exists() and (lost := leave_bucket(store)):
        say(f"{lost} originals were missing from {old.url}.")
    if not url:
        return store.settings_path.unlink(missing_ok=True)
    if store.path.exists() and not (old and old.url == url):
        publish_anew(store)
    new.write(store.settings_path)
    return publish(store)
