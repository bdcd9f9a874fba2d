"""The process that `ClearingProcess` starts: it reindexes until no erased words remain."""

import asyncio
import os
import sys
from contextlib import closing
from pathlib import Path

from indexer_service.engines.config import engine_config_of
from indexer_service.reindex.build import reindex
from indexer_service.storage.store import DocumentStore
from sheaf.folder import DataFolder


def main(path: Path) -> None:
    os.nice(10)
    with closing(DocumentStore(path)) as store:
        while store.state().holds_erased_words:
            config = engine_config_of(path.parent)
            if (shared := config.shared_commit()) and shared.cleared >= store.state().erased:
                return
            asyncio.run(reindex(DataFolder(path.parent.parent), config.opensearch))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
