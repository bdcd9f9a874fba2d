"""The options that put the search index in OpenSearch."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from sheaf.errors import BadInput
from sheaf.folder import DataFolder
from sheaf_cli.config import absolute

if TYPE_CHECKING:
    from indexer_service.engines.settings import OpenSearchSettings


@dataclass
class EngineOptions:
    opensearch: Annotated[
        str | None, Option(metavar="URL", help="Keep the search index there; several with commas.")
    ] = None
    opensearch_user: Annotated[
        str | None, Option(metavar="NAME", help="Its password is SHEAF_OPENSEARCH_PASSWORD.")
    ] = None
    opensearch_ca_file: Annotated[
        Path | None, Option(metavar="FILE", help="Trust these authorities (PEM).")
    ] = None
    opensearch_shards: Annotated[
        int | None, Option(metavar="N", min=1, max=64, help="[default: as before, or 1]")
    ] = None

    def settings(self, folder: DataFolder) -> "OpenSearchSettings | None":
        """The folder's settings, updated by the options. A new URL does not inherit the login."""
        from indexer_service.engines.config import engine_config_of
        from indexer_service.engines.settings import OpenSearchSettings

        used = engine_config_of(folder.part("index")).opensearch
        if self.opensearch and (url := _addresses(self.opensearch)) != (used and used.url):
            used = OpenSearchSettings(url)
        if not used:
            if self != EngineOptions():
                raise BadInput("Name the server with --opensearch URL.")
            return None
        ca_file = self.opensearch_ca_file and absolute(str(self.opensearch_ca_file))
        user, shards = self.opensearch_user or used.user, self.opensearch_shards or used.shards
        return OpenSearchSettings(used.url, user, ca_file or used.ca_file, shards)

    async def apply(self, folder: DataFolder) -> None:
        """Before a server starts, move the index to where the options want it."""
        if self != EngineOptions() and (wanted := self.settings(folder)):
            from indexer_service.reindex.build import move_to

            await move_to(folder, wanted)


def _addresses(typed: str) -> str:
    return ",".join(sorted({*map(_address, typed.split(","))}))


def _address(typed: str) -> str:
    """Validate the --opensearch URL. Errors never repeat it, since it may hold a password."""
    from yarl import URL

    if "@" in typed:
        raise BadInput(
            "--opensearch takes no login: use --opensearch-user and SHEAF_OPENSEARCH_PASSWORD."
        )
    try:
        url = URL(typed.strip())
        if url.scheme in ("http", "https") and url.host and url.port and not url.query_string:
            return str(url.with_fragment(None)).rstrip("/")
    except ValueError:
        pass
    raise BadInput("--opensearch takes an address such as https://HOST:9200.")
