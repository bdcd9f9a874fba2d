"""Joins the authors of an export into persons, and prints a sample of the joins to label.

sheaf export > all.jsonl
python -m benchmarks.persons all.jsonl [--sample 200]

A join is one identity, beside the most used identity of its person.
"""

import random
import tempfile
import time
from argparse import ArgumentParser
from contextlib import closing
from pathlib import Path

import msgspec

from indexer_service.analysis.identities import identities_of
from indexer_service.events import LogEvent, PutDocument
from indexer_service.search.persons import PersonDirectory
from indexer_service.storage import state_machine
from indexer_service.storage.store import DocumentStore
from sheaf.document import Document


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path, help="JSON Lines from `sheaf export`")
    parser.add_argument("--sample", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    documents = msgspec.json.Decoder(Document).decode_lines(options.export.read_bytes())
    heads = [PutDocument(msgspec.structs.replace(one, text="")) for one in documents]
    keys = {one.key for document in documents for one in identities_of(document)}
    with tempfile.TemporaryDirectory() as path, closing(DocumentStore(Path(path, "db"))) as store:
        state_machine.apply(store, [(1, LogEvent(operation_id="", operations=heads, time=1))], 0)
        directory, began = PersonDirectory(store, None), time.process_time()
        persons = sorted({*directory.of(keys).values()}, key=lambda person: person.keys)
        seconds = time.process_time() - began
        known = {one.key: one for one in directory.identities(keys)}
    joins = []
    for person in persons:
        first, *others = sorted(map(known.__getitem__, person.keys), key=lambda one: -one.documents)
        joins += [(first, other) for other in others]
    print(f"{len(keys):,} identities, {len(persons):,} persons, in {seconds:.2f} s")
    for pair in random.Random(options.seed).sample(joins, min(options.sample, len(joins))):
        print(*(f"{one.written.name} <{one.written.address}>" for one in pair), sep=" = ")


if __name__ == "__main__":
    main()
