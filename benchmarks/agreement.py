"""Whether both engines match the same documents, for 1,000 queries drawn from an export.

sheaf export > all.jsonl
python -m benchmarks.agreement all.jsonl
"""

import sys
import tempfile
from pathlib import Path

import msgspec

from sheaf.document import Document
from tests.indexer_service.engines.agreement import compared
from tests.support.index_fixture import IndexFixture
from tests.support.opensearch import running_opensearch


def main(export: Path) -> int:
    documents = msgspec.json.Decoder(Document).decode_lines(export.read_bytes())
    matches, differing = [], 0
    with (
        running_opensearch() as server,
        tempfile.TemporaryDirectory() as data,
        IndexFixture(Path(data)) as indexer,
    ):
        indexer.write(*documents)
        for query, ours, theirs in compared(indexer.index.replica, server.url, 1000):
            matches.append(len(ours))
            if ours != theirs:
                differing += 1
                print(f"{query}: {len(ours)} in Tantivy, {len(theirs)} in OpenSearch")
    print(f"{len(documents):,} documents; {sum(map(bool, matches))} queries matched some.")
    print(f"{sum(matches):,} matches in all; {differing} queries differ.")
    return int(bool(differing))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
