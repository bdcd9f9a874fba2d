"""The CPU time that no design around today's index and ranking can save: each step by itself.

python -m benchmarks.floor all.jsonl
"""

import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import tantivy

from benchmarks.posts import queries_from, questions_from
from benchmarks.side_by_side import BATCH
from indexer_service.analysis.languages import ENGLISH, stop_words
from indexer_service.analysis.stemming import stems_of
from indexer_service.analysis.summary import MaskedParts
from indexer_service.analysis.tokens import terms
from indexer_service.engines.entries import entry_for
from indexer_service.engines.query_tree import AllOf, AnyOf, PhraseQuery, TermQuery
from indexer_service.engines.tantivy.engine import _encoded
from indexer_service.engines.tantivy.queries import QueryBuilder
from indexer_service.engines.tantivy.schema import SCHEMA
from sheaf.document import Document

QUERIES = 3000
_STEMS, _FORMS = ("title_stems", "own_stems", "text_stems"), ("title", "own", "people")


def each(work: str, step: Callable[[Any], Any], things: Sequence[Any], count: int = 0) -> list[Any]:
    began = time.process_time()
    results = [*map(step, things)]
    print(f"{work:52}{(time.process_time() - began) / (count or len(things)) * 1e6:8,.0f} µs")
    return results


def index(index: tantivy.Index, entries: list[str]) -> None:
    writer = index.writer(96_000_000, 1)
    for number, entry in enumerate(entries, 1):
        writer.add_json(entry)
        if number % BATCH == 0:
            writer.commit()
    writer.commit()
    writer.wait_merging_threads()


def word(term: str) -> TermQuery:
    [stem] = stems_of(term, ())
    return TermQuery((*((name, stem, 1) for name in _STEMS), *((one, term, 1) for one in _FORMS)))


def main(export: str) -> None:
    posts = msgspec.json.Decoder(Document).decode_lines(Path(export).read_bytes())
    each("A post: masking, quotes and language", lambda post: bool(MaskedParts(post)), posts)
    entries = each("A post: its whole entry", lambda post: _encoded(entry_for(1, post)), posts)
    with tempfile.TemporaryDirectory() as folder:
        built = tantivy.Index(SCHEMA, folder)
        each("A post: Tantivy, given the entry", lambda _: index(built, entries), [0], len(entries))
        built.reload()
        searcher, texts = built.searcher(), [post.text for post in posts]
        query = QueryBuilder(searcher.doc_freq, searcher.num_docs).query

        def search(query: tantivy.Query) -> None:
            for _, address in searcher.search(query, 10, weight_by_field="weight").hits:
                searcher.doc(address)

        pairs = [terms(one) for one in islice(queries_from(texts), QUERIES)]
        nodes = (
            AllOf((*map(word, one),), (), (PhraseQuery((*one,), (("title", 1), ("own", 1))),))
            for one in pairs
        )
        each("Two words: Tantivy, given the query", search, [*map(query, nodes)])
        asked = [terms(one) for one in islice(questions_from(texts), QUERIES // 10)]
        stop = stop_words(ENGLISH)
        nodes = (AnyOf(tuple(word(one) for one in its if one not in stop)) for its in asked)
        each("A question: the same, before reranking", search, [*map(query, nodes)])


if __name__ == "__main__":
    main(*sys.argv[1:])
