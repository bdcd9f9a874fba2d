"""Duplicates that are settled when writing give the answers of settling them for each query."""

import random

import pytest

from indexer_service.analysis import keys
from indexer_service.analysis.copies import by_row, spare_rows
from indexer_service.events import RemoveDocument
from indexer_service.search.compiler import QueryCompiler
from indexer_service.search.duplicates import once_each
from indexer_service.search.view import View
from indexer_service.search.visibility import ANONYMOUS, OWNER
from tests.support.index_fixture import post, record

WORDS = ("fog", "tide", "pier", "buoy")
QUERIES = [
    *("", *WORDS, "fog tide", "fog -tide", '"fog tide"', "pi*", "fog OR buoy", "subject:fog"),
    *("source:north", "source:south fog", "-source:east", "after:2004-03-28", "from:keeper"),
]


def random_copy(chance):
    number, source = chance.randrange(6), chance.choice(["north", "south", "east"])
    text = " ".join(chance.sample(WORDS, 2)) if chance.random() < 0.3 else "fog tide"
    fields = {"source": source, "published": chance.random() < 0.9, "title": f"notice {number}"}
    fields["date"] = f"2004-03-{chance.choice([27, 27, 27, 28])}T10:00:00Z"
    fields["author"] = chance.choice(["keeper"] * 4 + ["pilot"])
    if number < 2:
        fields["extra"] = {"identifiers": [f"doi:10.1000/{number}"]}
        return post(f"{source}{number}/{chance.randrange(3 + 5 * number)}", text, **fields)
    fields |= {"message_id": f"{number}@example.org"} if chance.random() < 0.7 else {"thread": "t"}
    return post(f"{source}{number}/{chance.randrange(2)}", text, **fields)


@pytest.mark.parametrize("seed", range(3))
def test_any_history_of_copies_leaves_the_same_matches(indexer, seed):
    chance, written = random.Random(seed), []
    for _ in range(12):
        written += (new := [random_copy(chance) for _ in range(chance.choice([1, 3, 12]))])
        removed = [RemoveDocument(chance.choice(written).id) for _ in range(chance.randrange(4))]
        groups = ("staff",) if chance.random() < 0.2 else ("public",)
        indexer.write(*new, *removed, record("east", *groups))
        for viewer in (ANONYMOUS, OWNER):
            view = View(indexer.index.store, indexer.index.replica.engine.snapshot(), viewer)
            for typed in QUERIES:
                query = QueryCompiler(view, typed).node
                matches = by_row(view.numbers(query, *keys.COPY_COLUMNS))
                merged = {row for (row,) in view.numbers(once_each(view, query), "row")}
                assert merged == matches.keys() - spare_rows(matches), typed


def test_a_query_looks_up_no_copies_that_agree_in_its_words(indexer, monkeypatch):
    alike, text = {"message_id": "1@example.org"}, "The fog signal will be tested in the morning."
    indexer.write(post("a", text, source="north", **alike))
    indexer.write(post("b", f"{text}\n-- \nThe footer of a list", source="south", **alike))
    assert indexer.ids("footer") == {"b"}
    monkeypatch.delattr(View, "numbers")
    [hit] = indexer.search("fog signal").hits
    assert (hit.id, [copy.id for copy in hit.copies]) == ("a", ["b"])
    monkeypatch.undo()
    indexer.write(RemoveDocument("a"))
    assert [(hit.id, hit.copies) for hit in indexer.search("fog signal").hits] == [("b", [])]
