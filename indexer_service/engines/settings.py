"""Where a search index is kept: the server, and the generation of the index."""

from msgspec import Struct


class OpenSearchSettings(Struct, frozen=True):
    """How to reach OpenSearch. Each process takes the password from its environment."""

    url: str
    user: str | None = None
    ca_file: str | None = None
    shards: int = 1


class IndexLocation(Struct, frozen=True):
    generation: str = ""
    """Each reindex makes a new one."""
    opensearch: OpenSearchSettings | None = None
    alias: str = ""
    """The folder's own name in OpenSearch."""
    log: str = ""
    """The log whose replicas all use one index in OpenSearch, if this is one of them."""
