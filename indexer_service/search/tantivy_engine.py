"""The embedded engine. It holds terms and row numbers; the text stays in the store."""

import json
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import tantivy
from tantivy import Filter, Occur, Query, Tokenizer

from indexer_service.search.visibility import Restriction
from indexer_service.store import Store
from sheaf.document import PUBLIC, Document, content_hash
from sheaf.errors import Unavailable

FORMAT = 1
_WEIGHTS = {"title": 2.0, "keywords": 1.0, "text": 1.0}
_ANALYSER = (
    tantivy.TextAnalyzerBuilder(Tokenizer.simple())
    .filter(Filter.lowercase())
    .filter(Filter.ascii_fold())
    .build()
)


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_integer_field("row", indexed=True, fast=True)
    for name in _WEIGHTS:
        builder.add_text_field(name, tokenizer_name="words")
    builder.add_text_field("tag", tokenizer_name="raw", index_option="basic")
    # Tantivy has no commit payload, so a document of the same commit holds the position.
    builder.add_bytes_field("checkpoint", stored=True)
    return builder.build()


_SCHEMA = _schema()


class TantivyEngine:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._index: tantivy.Index | None = None
        self._writer: tantivy.IndexWriter | None = None
        self._identity, self.position = "", 0
        with suppress(ValueError, OSError):  # Absent or damaged: the writer will rebuild it.
            self._open(tantivy.Index.open(str(path)))

    def is_level(self, store: Store) -> bool:
        state = store.state()
        return (self._identity, self.position) == (state.identity, state.position)

    def catch_up(self, store: Store) -> None:
        state = store.state()
        if self._identity != state.identity or not state.purged <= self.position <= state.position:
            self.close()
            shutil.rmtree(self._path, ignore_errors=True)
            self._path.mkdir()
            self._open(tantivy.Index(_SCHEMA, str(self._path)))
            self.rebuild(store)
        elif self.position < state.position:
            self._commit(store, anew=False)

    def rebuild(self, store: Store) -> None:
        self._commit(store, anew=True)

    def find(
        self, words: Sequence[str], restriction: Restriction | None, limit: int | None, offset: int
    ) -> tuple[int, list[int]]:
        if not self._index:
            raise Unavailable("The search index is being built.")
        searcher = self._index.searcher()
        clauses = [(Occur.Must, _word(word)) for word in words]
        query = Query.boolean_query(clauses + _visible(restriction))
        # A limit of 0 panics.
        found = searcher.search(query, max(1, limit or searcher.num_docs), offset=offset)
        rows = searcher.fast_field_values("row", [address for _, address in found.hits[:limit]])
        return found.count, [int(row or 0) for row in rows]  # type: ignore[attr-defined]

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            with suppress(ValueError):
                writer.wait_merging_threads()

    def _open(self, index: tantivy.Index) -> None:
        index.register_tokenizer("words", _ANALYSER)
        index.config_reader("manual")
        searcher = index.searcher()
        self._identity, self.position = "", 0
        for _, address in searcher.search(_tagged("checkpoint", [""]), 1).hits:
            written_format, identity, position = json.loads(searcher.doc(address)["checkpoint"][0])
            if written_format == FORMAT:
                self._identity, self.position = identity, position
        self._index = index

    def _commit(self, store: Store, *, anew: bool) -> None:
        assert self._index
        state = store.state()
        try:
            writer = self._writer = self._writer or self._index.writer(48_000_000, 1)
            if anew:
                writer.delete_all_documents()
            else:
                writer.delete_documents_by_term("tag", _tag("checkpoint", ""))
                for row in store.retired_after(self.position):
                    writer.delete_documents_by_term("row", row)
            for row, document in store.written_after(0 if anew else self.position):
                writer.add_document(_entry(row, document))
            checkpoint = tantivy.Document(tag=_tag("checkpoint", ""))
            checkpoint.add_bytes(
                "checkpoint", json.dumps([FORMAT, state.identity, state.position]).encode()
            )
            writer.add_document(checkpoint)
            writer.commit()
        except ValueError as error:
            self.close()
            raise Unavailable(f"Cannot write the search index: {error}.") from error
        self._index.reload()
        self._identity, self.position = state.identity, state.position


def _entry(row: int, document: Document) -> tantivy.Document:
    entry = tantivy.Document()
    entry.add_integer("row", row)
    entry.add_text("title", document.title)
    entry.add_text("text", document.text)
    for keyword in document.keywords:
        entry.add_text("keywords", keyword)
    entry.add_text("tag", _tag("document", ""))
    entry.add_text("tag", _tag("source", document.source))
    for group in (document.audience or [PUBLIC]) if document.published else []:
        entry.add_text("tag", _tag("audience", group))
    return entry


def _tag(name: str, value: str) -> str:
    # Tantivy drops a term of 64 KiB in silence.
    return f"{name}:{value if len(value) < 256 else content_hash(value.encode())}"


def _tagged(name: str, values: Iterable[str]) -> Query:
    terms = [Query.term_query(_SCHEMA, "tag", _tag(name, value), "basic") for value in values]
    return Query.const_score_query(Query.boolean_query([(Occur.Should, t) for t in terms]), 0)


def _visible(restriction: Restriction | None) -> list[tuple[Occur, Query]]:
    if not restriction:
        return [(Occur.Must, _tagged("document", [""]))]
    return [
        (Occur.Must, _tagged("audience", restriction.groups)),
        (Occur.MustNot, _tagged("source", restriction.closed_sources)),
    ]


def _word(word: str) -> Query:
    terms = _ANALYSER.analyze(word)
    if not terms:
        return Query.empty_query()
    queries = [
        Query.boost_query(
            Query.phrase_query(_SCHEMA, field, [*terms])
            if len(terms) > 1
            else Query.term_query(_SCHEMA, field, terms[0], "freq"),
            weight,
        )
        for field, weight in _WEIGHTS.items()
    ]
    return Query.boolean_query([(Occur.Should, query) for query in queries])
