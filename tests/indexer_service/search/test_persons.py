import json
import random
from itertools import count

import pytest

from indexer_service.events import LogEvent, PutDocument, RemoveDocument
from indexer_service.index import set_mailmap
from indexer_service.rules import RuleRequest
from indexer_service.search import authors
from indexer_service.search.model import CountRequest
from indexer_service.search.visibility import ANONYMOUS, OWNER
from indexer_service.storage import state_machine
from indexer_service.storage.changes import list_migrated
from indexer_service.storage.store import DocumentStore
from sheaf.errors import BadInput, TooLarge
from tests.support.disk import files_holding
from tests.support.index_fixture import STAFF, post, record

serial = count()


def sent(sender, source="keepers", **fields):
    name, _, address = sender.removesuffix(">").partition(" <")
    id = fields.pop("id", f"m{next(serial)}")
    return post(id, author=name, address=address, source=source, message_id=f"{id}@x", **fields)


def pseudonyms(indexer, viewer=ANONYMOUS):
    lines = indexer.download("", "jsonl", viewer).splitlines()
    return {one["id"]: one["person_id"] for one in map(json.loads, lines)}


def by_author(indexer, q="", viewer=ANONYMOUS, **options):
    return indexer.do(indexer.searcher.count(CountRequest(q=q, by="author", **options), viewer))


def correct(indexer, text):
    indexer.do(set_mailmap(indexer.index, text))


# Each line is one person.
PERSONS = """
North Station <north@a.example> | N. Station <NORTH@a.example> | north <north@a.example> \
| Station, North <north+x@a.example> | north at a.example <north@a.example> \
| North Station <ns@b.example> | Nörth Station <keepers@lists.example> | North Station
South Beacon <keepers@lists.example>
South Buoy <keepers@lists.example>
South <keepers@lists.example>
Keeper Smith <keeper@a.example> | K. Smith <keeper@a.example>
Keeper Smith <keeper@b.example>
Pilot <pilot@a.example>
Pilot <pilot@b.example>
Mail Administrator <root@a.example>
Mail Administrator <root@b.example>
Tender (Tracker) <bugs@a.example>
Tender Boat (Tracker) <bugs@a.example>
East Pier via Harbour <harbour@c.example>
East via Harbour <harbour@c.example>
Mast Wharf <wharves@a.example>
Mash Wharf <wharves@a.example>
M. Wharf <wharves@a.example>
Dock One <doc...@a.example>
Dock <doc...@a.example>
Gate 1 <gates@a.example>
Gate 12 <gates@a.example>
"""


def test_only_what_is_sure_is_joined(indexer):
    persons = [[*map(sent, line.split(" | "))] for line in PERSONS.strip().split("\n")]
    persons.append([sent("North Station <far@c.example>", "elsewhere")])
    indexer.write(*(one for posts in persons for one in posts))
    found = {}
    for id, pseudonym in pseudonyms(indexer).items():
        found.setdefault(pseudonym, []).append(id)
    assert sorted(map(sorted, found.values())) == sorted(sorted(p.id for p in s) for s in persons)

    north = {one.id for one in persons[0]}
    assert indexer.ids('from:="N. Station"') == indexer.ids("from:ns@b.example", STAFF) == north
    assert indexer.ids("-from:ns") == indexer.ids() - north
    assert indexer.ids("from:ns@b.example") == indexer.ids("from:ns@wrong.example")
    rows = by_author(indexer).rows
    assert (rows[0].value, rows[0].count, len(rows)) == ("North Station", len(north), len(persons))
    assert [indexer.search(row.filter).total for row in rows] == [row.count for row in rows]
    facet = indexer.search(facets=True).facets["author"]
    assert [one.filter for one in facet] == [row.filter for row in rows[:10]]


def test_spam_that_forges_an_address_is_not_its_owners(indexer):
    own = [sent("North Station <north@a.example>") for _ in range(20)]
    own.append(sent("north at a.example <north@a.example>"))
    indexer.write(*own, sent("Lucky Casino <north@a.example>", id="spam"))
    assert indexer.ids("from:casino") == {"spam"}
    assert indexer.ids("from:station") == {one.id for one in own}


@pytest.mark.parametrize(
    "closing", [{"source": "closed"}, {"audience": ["staff"]}, {"hidden": True}]
)
def test_a_closed_post_joins_and_names_nobody_for_a_visitor(indexer, closing):
    def answers():
        return pseudonyms(indexer), by_author(indexer), indexer.ids("from:station")

    indexer.write(record("closed", "staff"), sent("north <north@a.example>", id="a"))
    indexer.write(sent("North Station <ns@a.example>", id="b"))
    before = answers()
    indexer.write(sent("North Station <north@a.example>", **closing))
    assert answers() == before and before[2] == {"b"}
    assert [row.count for row in by_author(indexer, viewer=OWNER).rows] == [3]


def test_a_pseudonym_lasts_and_owes_nothing_to_the_masked_part(indexer):
    indexer.write(sent("North Station <north@a.example>", id="a", date="2010-01-01"))
    first = pseudonyms(indexer)["a"]
    indexer.write(sent("North Station <north@a.example>", id="a", text="edited"))
    indexer.write(sent("North Station <north@a.example>", id="b", date="2001-01-01"))
    indexer.write(sent("North Station <ns@b.example>", id="c"), RemoveDocument("a"))
    assert pseudonyms(indexer) == {"b": first, "c": first}
    assert indexer.ids(f"person:{first}") == {"b", "c"}
    assert f"X-Sheaf-Person: {first}\n".encode() in indexer.download("", "mbox")
    indexer.write(RemoveDocument("b"), RemoveDocument("c"))
    indexer.write(sent("North Station <north@guess.example>", id="a"))
    assert pseudonyms(indexer) == {"a": first}


def test_a_migrated_store_has_the_pseudonyms_of_one_that_replays_old_events(tmp_path):
    def rows():
        return store.database.execute("SELECT * FROM identities").fetchall()

    store = DocumentStore(tmp_path / "store.db")
    for position in range(1, 9):
        put = PutDocument(sent("North Station <north@a.example>"))
        event = LogEvent(operation_id=str(position), operations=[put], version=1)
        state_machine.apply(store, [(position, event)], 0)
    replayed = rows()
    store.database.executescript("DELETE FROM identities; INSERT INTO unlisted VALUES (1)")
    list_migrated(store)
    assert rows() == replayed != []
    store.close()


def test_the_mailmap_joins_names_and_splits(indexer):
    def persons():
        return {row.value: indexer.ids(row.filter) for row in by_author(indexer).rows}

    senders = {
        "a": "Keeper Smith <smith@a.example>",
        "b": "lamp <old@b.example>",
        "c": "ks <bugs@a.example>",
        "d": "pilot <bugs@a.example>",
        "e": "Cape Light <cape@a.example>",
        "f": "Cape Light <cape@b.example>",
        "g": "tender <one@a.example>",
        "h": "boat <two@b.example>",
    }
    chat = post("i", "<wick> oil\n<pilot> tide", extra={"speakers": ["wick", "pilot"]})
    indexer.write(*(sent(sender, id=id) for id, sender in senders.items()), chat)
    before = persons()
    correct(
        indexer,
        "\ufeff# People\r\n\r\n"
        "<smith@a.example> <OLD@b.example>  # moved\r\n"
        "Head Keeper <smith@a.example> KS <bugs@a.example>\r\n"
        "Head Keeper <smith@a.example> wick <>\r\n"
        "Cape\xa0Light  Junior <cape@b.example> <cape@b.example>\r\n"
        "Tender <one@a.example>\r\nTender <two@b.example>\r\n",
    )
    after = persons()
    assert after["Head Keeper"] == indexer.ids("from:head") == indexer.ids("from:wick") == {*"abci"}
    assert (after["Cape Light Junior"], after["Tender"]) == ({"f"}, {"g", "h"})
    assert (indexer.ids("from:smith oil"), indexer.ids("from:smith tide")) == ({"i"}, set())
    indexer.write(sent("glass <old@b.example>", id="j"))
    assert indexer.ids("from:glass") == {*"abcij"}
    indexer.write(RemoveDocument("j"))
    correct(indexer, "")
    assert persons() == before and before["Cape Light"] == {"e", "f"}


@pytest.mark.parametrize(
    "line", ["North north@a", "North <north@a", "North <>", "<a@b> <c@d> <e@f>", "N\x1b <a@b>"]
)
def test_a_bad_line_is_named_and_changes_nothing(indexer, line):
    correct(indexer, "North <north@a>")
    with pytest.raises(BadInput, match="Line 2 "):
        correct(indexer, f"South <south@a>\n{line}")
    with pytest.raises(TooLarge):
        correct(indexer, "#" * 500_000)
    assert indexer.do(indexer.index.mailmap()) == "North <north@a>"


def test_an_erasure_lists_the_person_and_leaves_no_trace(indexer, tmp_path):
    others = [sent(f"Keeper {number} <k{number}@a.example>") for number in range(300)]
    own = sent("Quixotic Lantern <zebrafish@a.example>")
    indexer.write(*others[:150], own, *others[150:])
    indexer.write(sent("lamp <old@b.example>"), sent("Quixotic Lantern <q@c.example>", "far"))
    kept, dropped = "Keeper One <k1@a.example>\n", "<zebrafish@a.example> <old@b.example>\n"
    correct(indexer, kept + dropped)
    request = RuleRequest(action="forget", authors=["zebrafish@a.example"])
    plan = indexer.do(indexer.index.plan_rules(request))
    assert plan.aliases == {"lamp <old@b.example>": 1}
    assert plan.namesakes == {"Quixotic Lantern <q@c.example>": 1}
    assert files_holding(tmp_path, "zebrafish")
    indexer.do(indexer.index.apply_rules(plan.rules, dry_run=False))
    assert files_holding(tmp_path, "zebrafish") == set()
    correct(indexer, kept + dropped)
    assert indexer.do(indexer.index.mailmap()) == kept


def test_the_facet_is_exact_when_only_some_identities_are_looked_up(indexer, monkeypatch):
    chance = random.Random(0)
    senders = [f"Keeper Number{n} <k{n}@{host}.example>" for n in range(30) for host in "abc"]
    indexer.write(*map(sent, chance.choices(senders, [0.9**n for n in range(90)], k=600)))
    whole = by_author(indexer).rows
    monkeypatch.setattr(authors, "CANDIDATES", 8)
    assert [by_author(indexer, limit=limit).rows for limit in (1, 3, 10)] == [
        whole[:limit] for limit in (1, 3, 10)
    ]
