"""The mapping, and the versioned indexes behind a data folder's alias."""

import secrets
from contextlib import suppress
from typing import Any, Self

from indexer_service.engines.base import EngineDown
from indexer_service.engines.entries import FACETS, NUMBERS, STEMS, TEXTS
from indexer_service.engines.opensearch.client import IndexMissing, OpenSearchClient
from indexer_service.engines.settings import IndexLocation

MARK = "checkpoint"
"""The id of the one document that is no entry, and its field."""
_UNLIMITED = 2**31 - 1
_LONGEST_TERM = 10_000  # Lucene refuses a document with a term of more than 32,766 bytes.

_MAPPING = {
    "dynamic": "strict",
    "_source": {"includes": [MARK]},
    "properties": {
        **{name: {"type": "text", "analyzer": "terms"} for name in TEXTS},
        **{name: {"type": "text", "analyzer": "terms", "index_options": "freqs"} for name in STEMS},
        **{name: {"type": "keyword", "index": False} for name in FACETS},
        **{name: {"type": "long"} for name in NUMBERS},
        "tag": {"type": "keyword", "doc_values": False},
        "weight": {"type": "float", "index": False},
        MARK: {"type": "keyword", "index": False, "doc_values": False},
    },
}
_SETTINGS = {
    "auto_expand_replicas": "0-1",
    "refresh_interval": "-1",  # Only whole commits are to be seen.
    "max_result_window": _UNLIMITED,
    "max_terms_count": _UNLIMITED,
    "gc_deletes": "10m",  # So long a deletion outranks a request that was held up on its way.
    "analysis": {
        "tokenizer": {"spaces": {"type": "whitespace", "max_token_length": 2**20}},
        "filter": {"storable": {"type": "length", "max": _LONGEST_TERM}},
        "analyzer": {"terms": {"tokenizer": "spaces", "filter": ["storable"]}},
    },
}


class OpenSearchIndexes:
    """The indexes of one generation, which has an alias of its own until it goes live."""

    def __init__(self, location: IndexLocation) -> None:
        assert location.opensearch
        self.client = OpenSearchClient(location.opensearch)
        self.shards = location.opensearch.shards
        self.live_alias = location.alias
        self.own_alias = f"{location.alias}-{location.generation}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()

    def create(self, format: int) -> str:
        name = f"{self.own_alias}-v{format}-{secrets.token_hex(3)}"
        self.create_named(name, self.shards)
        return name

    def create_named(self, name: str, shards: int) -> None:
        settings = {**_SETTINGS, "number_of_shards": shards}
        self.client.call("PUT", f"/{name}", {"settings": settings, "mappings": _MAPPING})

    def replace_aliases(self, index: str, alias: str) -> None:
        """Make this an index's only alias, in one step."""
        others = self.client.call("GET", f"/{index}/_alias")[index]["aliases"].keys() - {alias}
        actions = [{"remove": {"index": index, "alias": other}} for other in others]
        actions.append({"add": {"index": index, "alias": alias}})
        if not self.client.call("POST", "/_aliases", {"actions": actions})["acknowledged"]:
            raise EngineDown(f"Some nodes of OpenSearch at {self.client.url} do not answer.")

    def behind(self, alias: str) -> list[str]:
        return self._named(alias, ignore_unavailable="true")

    def point(self, alias: str, index: str, *also: Any) -> None:
        """Move an alias to an index atomically, deleting any index that has the alias's name."""
        actions = [
            {"remove_index": {"index": old}}
            if old == alias
            else {"remove": {"index": old, "alias": alias}}
            for old in self.behind(alias)
        ]
        actions += [{"add": {"index": index, "alias": alias}}, *also]
        self.client.call("POST", "/_aliases", {"actions": actions})

    def promote(self) -> None:
        for index in self.behind(self.own_alias):
            self.point(
                self.live_alias, index, {"remove": {"index": index, "alias": self.own_alias}}
            )

    def discard(self, *keep: str) -> None:
        # One by one, since a cluster may forbid deleting by a pattern.
        for name in {*self._named(f"{self.own_alias}-*", expand_wildcards="all")} - {*keep}:
            with suppress(IndexMissing):
                self.client.call("DELETE", f"/{name}")

    def _named(self, pattern: str, **options: str) -> list[str]:
        return [*self.client.call("GET", f"/{pattern}/_settings/index.uuid", **options)]
