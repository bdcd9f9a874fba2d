"""Search by meaning, with the real model."""

import random
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from indexer_service.events import RemoveDocument
from indexer_service.meaning import embedding
from indexer_service.meaning.config import meaning_config_of
from indexer_service.meaning.fusion import fused
from indexer_service.meaning.switch import DEFAULT_MODEL, turn_off, turn_on
from indexer_service.search.visibility import OWNER
from indexer_service.storage.vectors import VectorBasis, open_vectors, vectors_path
from sheaf.concurrency import CORES
from tests.indexer_service.search.test_workers import busy
from tests.indexer_service.search.test_workers import post as filler
from tests.support.command import eventually
from tests.support.index_fixture import IndexFixture, post

QUESTION = "why does the lamp stop shining at night?"
# The first two begin alike, and the shorter one leads by its words.
STOCK = [
    post("bus", "The Lamp will stop at night selling beer, pies and bus tickets to pub guests."),
    post(
        "bulb",
        "The lamp will stop at night when a worn bulb burns out and gives no light after dark.",
    ),
    post("shop", "The lamp shop sells stamps, postcards and ice cream to tourists on Sundays."),
    post("cook", "Our night cook bakes bread and makes soup for the crew of the ferry."),
]


@pytest.fixture(autouse=True)
def _embedding_by_hand(monkeypatch):
    """In this process, nothing is embedded until a test calls `embed`."""
    monkeypatch.setattr("indexer_service.meaning.background.EmbeddingProcess._is_due", lambda _: 0)


def embed(indexer, model=None, **options):
    if model:
        turn_on(indexer.index.store, model, **options)
    for _ in embedding.embedding_steps(indexer.index.store):
        pass


def vectors_of(indexer):
    store = indexer.index.store
    ids = {row: one.id for row, one in store.written_after(0)}
    with open_vectors(store) as vectors:
        found = vectors.by_rows(meaning_config_of(store).basis(store), [*ids])
    return {ids[row]: vector for row, vector in found.items()}


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.glob("index/vectors.db*"))


def found(sheaf):
    return [hit["id"] for hit in sheaf.json("search", QUESTION)["hits"]]


def stock(sheaf):
    with IndexFixture(sheaf.data) as indexer:
        indexer.write(*STOCK)


def test_meaning_changes_the_order_but_not_the_matches(indexer, model):
    indexer.write(*STOCK)
    by_words = indexer.ranked(QUESTION)
    embed(indexer, model)
    assert by_words[0] == "bus" and indexer.ranked(QUESTION)[0] == "bulb"
    assert indexer.ids(QUESTION) == set(by_words)
    scores = [hit.score for hit in indexer.search(QUESTION, OWNER).hits]
    assert scores == sorted(scores, reverse=True)
    turn_off(indexer.index.store)
    assert indexer.ranked(QUESTION) == by_words
    assert not on_disk(indexer.folder.path) and not [*indexer.folder.path.glob("index/model*")]


def test_a_reply_leads_its_thread_by_the_meaning_of_the_opener(indexer, model):
    for one in STOCK[:2]:
        reply = post(f"re-{one.id}", QUESTION, thread=one.id, parent=one.id)
        indexer.write(msgspec.structs.replace(one, thread=one.id), reply)
    assert indexer.ranked(QUESTION)[:2] == ["re-bus", "re-bulb"]
    embed(indexer, model)
    assert indexer.ranked(QUESTION)[:2] == ["re-bulb", "re-bus"]


def test_rows_without_a_vector_keep_their_places():
    scores = {1: 9.0, 2: 8.9, 3: 8.8, 4: 8.7, 5: 1.0}
    assert [*fused(scores, {1: 0.1, 4: 0.8}).items()] == [
        *zip([4, 2, 3, 1, 5], scores.values(), strict=True)
    ]
    assert [*fused(scores, {1: 0.30, 5: 0.31})] == [*scores]


def test_pages_hold_each_visible_match_once(indexer, model):
    many = [post(f"{one.id}{n}", f"{one.text} Note {n}.") for one in STOCK[2:] for n in range(60)]
    many += STOCK
    indexer.write(*many, post("closed", QUESTION, published=False))
    embed(indexer, model)
    whole = indexer.ranked(QUESTION)
    assert whole[0] == "bulb"
    assert sorted(whole) == sorted(one.id for one in many)
    assert indexer.paged(QUESTION, limit=17) == whole
    assert indexer.paged(QUESTION, limit=17, group=True) == whole
    assert indexer.ranked(QUESTION, OWNER)[0] == "closed"


@pytest.mark.parametrize(
    "asked",
    [
        "proč ta lampa v noci nesvítí, když je night a lamp má stop?",
        "waarom gaat de lamp uit als het donker wordt, is dat een night stop?",
        "为什么 lamp 在 night 会 stop 发光?",
        "LampError: the lamp did stop shining at night",
        "lamp night",
    ],
)
def test_other_languages_errors_and_keywords_are_ranked_by_words(indexer, model, asked):
    indexer.write(*STOCK)
    by_words = indexer.ranked(asked)
    embed(indexer, model)
    assert by_words[:2] == ["bus", "bulb"] and indexer.ranked(asked) == by_words


def test_openers_and_records_are_embedded_without_addresses(indexer, model):
    indexer.write(
        post("north", "Write to north@example.org about the lamp."),
        post("south", "Write to north@example.net about the lamp."),
        post("reply", "The lamp works for me.", parent="north"),
        post("czech", "Proč lampa v noci nesvítí, když je venku tma a mlha?"),
        post("empty"),
    )
    embed(indexer, model)
    vectors = vectors_of(indexer)
    assert vectors.keys() == {"north", "south"} and vectors["north"] == vectors["south"]
    embed(indexer, model, multilingual=True)
    assert vectors_of(indexer).keys() == {"north", "south", "czech"}


def test_the_newest_are_embedded_first(indexer, model, monkeypatch):
    monkeypatch.setattr(embedding, "_EMBEDDED_AT_ONCE", 1)
    years = ["2001", "2009", "2005"]
    indexer.write(*(post(one, "The lamp is lit.", date=f"{one}-01-01") for one in years))
    indexer.write(post("undated", "The lamp is lit."))
    turn_on(indexer.index.store, model)
    order = {}
    for _ in embedding.embedding_steps(indexer.index.store):
        order |= vectors_of(indexer)
    assert [*order] == ["2009", "2005", "2001", "undated"]


def test_another_model_makes_the_vectors_anew(indexer, model, tmp_path):
    indexer.write(*STOCK)
    embed(indexer, model)
    before = vectors_of(indexer)
    other = shutil.copytree(model, tmp_path / "other")
    tokenizer = other / "tokenizer.json"
    tokenizer.write_text(tokenizer.read_text().replace('"lowercase": true', '"lowercase": false'))
    turn_on(indexer.index.store, str(other))
    assert vectors_of(indexer) == {}
    embed(indexer)
    assert vectors_of(indexer).keys() == before.keys()
    assert not any(vector in on_disk(indexer.folder.path) for vector in before.values())
    assert len([*indexer.folder.path.glob("index/model*")]) == 1


def test_removed_and_replaced_documents_leave_no_vector_on_the_disk(indexer):
    chance, store, gone, kept = random.Random(0), indexer.index.store, [], {}
    basis = VectorBasis(store.state().identity, "any")
    with open_vectors(store) as vectors:
        vectors.reset(basis)
    for turn in range(4):
        position = store.state().position
        indexer.write(*(post(f"{turn}-{n}") for n in range(100)))
        ids = {row: one.id for row, one in store.written_after(position)}
        made = {row: chance.randbytes(768) for row in ids}
        with open_vectors(store) as vectors:
            vectors.enqueue(basis, dict.fromkeys(ids))
            vectors.fill(basis, [*ids], made)
        kept |= {ids[row]: made[row] for row in ids}
        chosen = chance.sample(sorted(kept), 70)
        indexer.write(*map(RemoveDocument, chosen[:40]), *(post(id, "new") for id in chosen[40:]))
        gone += map(kept.pop, chosen)
    stored = on_disk(indexer.folder.path)
    assert all(one in stored for one in kept.values())
    assert not any(one[:32] in stored or one[-32:] in stored for one in gone)


def test_a_document_removed_while_it_is_embedded_gets_no_vector(indexer):
    indexer.write(STOCK[0])
    store = indexer.index.store
    basis, [(row, _)] = VectorBasis(store.state().identity, "any"), store.written_after(0)
    with open_vectors(store) as vectors:
        vectors.reset(basis)
        vectors.enqueue(basis, {row: None})
        indexer.write(RemoveDocument("bus"))
        vectors.fill(basis, [row], {row: b"vector" * 128})
        assert vectors.counts() == (0, 0)


def test_damaged_vectors_fail_no_write_or_search_and_are_made_again(indexer, model):
    indexer.write(*STOCK)
    embed(indexer, model)
    path = vectors_path(indexer.index.store)
    path.write_bytes(path.read_bytes()[:4096].ljust(path.stat().st_size, b"x"))
    assert indexer.ranked(QUESTION)[0] == "bus"
    indexer.write(RemoveDocument("cook"))
    embed(indexer)
    assert indexer.ranked(QUESTION)[0] == "bulb"


def test_commands_embed_erase_and_restore(sheaf, model, tmp_path):
    stock(sheaf)
    assert sheaf.json("meaning", "on") == {"model": DEFAULT_MODEL, "embedded": 4, "waiting": 0}
    assert found(sheaf)[0] == "bulb"
    sheaf.run("backup", tmp_path / "backup")
    with IndexFixture(sheaf.data) as indexer:
        erased = vectors_of(indexer)["cook"]
    assert erased in on_disk(sheaf.data)
    sheaf.run("forget", STOCK[3].url, "--yes")
    assert erased not in on_disk(sheaf.data)
    sheaf.run("restore", tmp_path / "backup", "--force")
    eventually(lambda: sheaf.json("meaning", "status")["embedded"] == 3, 90)
    assert found(sheaf)[0] == "bulb"
    assert sheaf.json("meaning", "off")["model"] is None


def test_a_server_embeds_new_documents_and_every_process_gives_one_order(sheaf, model):
    with sheaf.serve("indexer", "--multicast", "off") as server:

        def ranked():
            hits = server.owner.get("/v1/search", params={"q": QUESTION}).json()["hits"]
            return [hit["id"] for hit in hits]

        sheaf.run("meaning", "on", model)
        server.add(*msgspec.to_builtins(STOCK), *(filler(n, parent="x") for n in "abcdefghij"))
        eventually(lambda: ranked()[0] == "bulb", 60)
        alone = ranked()
        if CORES > 1:
            busy(server)
        assert all(ranked() == alone for _ in range(8))
    assert found(sheaf) == alone


def test_a_bad_model_is_refused_and_the_old_one_stays(sheaf, model, tmp_path):
    stock(sheaf)
    sheaf.run("meaning", "on", model)
    other = tmp_path / "other"
    assert "neither a folder" in sheaf.run("meaning", "on", other, status=2).stderr
    other.mkdir()
    shutil.copy(Path(model, "tokenizer.json"), other)
    assert "has no onnx/" in sheaf.run("meaning", "on", other, status=2).stderr
    (other / "model.onnx").write_text("no model")
    assert "Cannot use the sentence model" in sheaf.run("meaning", "on", other, status=1).stderr
    assert found(sheaf)[0] == "bulb"


def test_a_missing_extra_is_named_and_words_still_rank(sheaf, model, tmp_path):
    stock(sheaf)
    sheaf.run("meaning", "on", model)
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['onnxruntime'] = None")
    paths = [str(tmp_path), *filter(None, [sheaf.environment.get("PYTHONPATH")])]
    sheaf.environment["PYTHONPATH"] = ":".join(paths)
    assert "pip install 'sheaf[meaning]'" in sheaf.run("meaning", "on", status=1).stderr
    assert "pip install 'sheaf[meaning]'" in sheaf.run("search", QUESTION).stderr
    assert found(sheaf)[0] == "bus"


def test_nothing_is_loaded_or_stored_while_it_is_off(tmp_path):
    program = f"""
import sys
from tests.support.index_fixture import IndexFixture, post
with IndexFixture({str(tmp_path)!r}) as indexer:
    indexer.write(post("lamp", "The lamp is lit."))
    assert indexer.ranked({QUESTION!r})
assert not {{"huggingface_hub", "onnxruntime", "tokenizers"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert not [*tmp_path.glob("index/[mv]*")]
