import os
import random
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
from lxml import etree
from sickle import Sickle

from indexer_service import events
from indexer_service.events import DropSource, LogEvent, PutDocument, RemoveDocument
from indexer_service.search.visibility import ANONYMOUS, restriction_for
from indexer_service.storage import changes, state_machine
from indexer_service.storage.erasure import author_mark, rule_marks
from indexer_service.storage.store import MIGRATIONS, DocumentStore
from indexer_service.web.oai import provider
from sheaf.document import Document
from tests.support import catalogue_records
from tests.support.command import Sheaf, free_port
from tests.support.disk import files_holding
from tests.support.index_fixture import IndexFixture, post, record
from tests.support.needs import need

DC = {"metadataPrefix": "oai_dc"}
DAY = 86_400
ODD = post("odd", "a\0b <c> & \uffff north@example.org", title="]]>", source="#quay ~ž")
ERRORS = [
    ("", "badVerb"),
    ("verb=Identify&verb=Identify", "badVerb"),
    ("verb=Identify&%00=1", "badArgument"),
    ("verb=ListRecords", "badArgument"),
    ("verb=ListRecords&metadataPrefix=mods&metadataPrefix=mods", "badArgument"),
    ("verb=ListRecords&metadataPrefix=mods&resumptionToken=a", "badArgument"),
    ("verb=ListRecords&metadataPrefix=mods&from=2004-02-30", "badArgument"),
    ("verb=ListRecords&metadataPrefix=mods&from=2005-01-01&until=2004-01-01", "badArgument"),
    ("verb=ListRecords&metadataPrefix=a&from=2004-01-01&until=2005-01-01T00:00:00Z", "badArgument"),
    ("verb=ListRecords&metadataPrefix=mods&set=a+b", "badArgument"),
    ("verb=ListRecords&metadataPrefix=mods&from=0001-01-01&until=2004-01-01", "noRecordsMatch"),
    ("verb=ListRecords&metadataPrefix=mods&set=absent", "noRecordsMatch"),
    ("verb=ListRecords&metadataPrefix=absent", "cannotDisseminateFormat"),
    ("verb=ListRecords&resumptionToken=%22kQE=", "badResumptionToken"),
    ("verb=ListSets&resumptionToken=a", "badResumptionToken"),
    ("verb=GetRecord&metadataPrefix=oai_dc&identifier=a:b", "idDoesNotExist"),
    ("verb=ListMetadataFormats&identifier=a:b", "idDoesNotExist"),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    sheaf, port = Sheaf(tmp_path_factory.mktemp("oai")), free_port()
    with sheaf.serve("indexer", "--public-url", f"http://127.0.0.1:{port}", port=port) as server:
        posts = [post(f"p{n}", "fog", title=f"Post {n}", source="dev") for n in range(205)]
        secret = post("secret", title="Secret", source="staff", audience=["staff"])
        server.add(*msgspec.to_builtins([*posts, ODD, secret, catalogue_records.MODS]))
        yield server


@pytest.fixture(scope="module")
def schema():
    """The protocol's schema, made lax about metadata, whose schemas are not at hand."""
    path = Path(__file__).parents[4] / ".cache/OAI-PMH.xsd"
    need(path.is_file(), "run .ci/setup/catalogues.sh for the OAI-PMH schema")
    text = path.read_bytes()
    return etree.XMLSchema(etree.fromstring(text.replace(b'="strict"', b'="lax"')))


@pytest.fixture
def index(tmp_path):
    with IndexFixture(tmp_path) as index:
        yield index


def send(index, time, *things):
    operations = [PutDocument(one) if isinstance(one, Document) else one for one in things]
    event = LogEvent(operation_id=os.urandom(8).hex(), operations=operations, time=time)
    index.do(index.index.log.append([event]))


def counts(index, **arguments):
    """How many records are live, and how many deleted."""
    answer = index.oai("ListRecords", **DC, **arguments)
    return answer.count("<header>"), answer.count('<header status="deleted">')


def test_answers_follow_the_schema(server, schema):
    def ask(query):
        root = etree.fromstring(server.owner.get(f"/oai?{query}").raise_for_status().content)
        schema.assertValid(root)
        return root

    server.add({"id": "gone", "url": "http://example.org/gone"})
    server.add({"remove": "gone"})
    for query, code in ERRORS:
        assert ask(query).find("{*}error").get("code") == code, query
    for verb in ("Identify", "ListMetadataFormats"):
        assert len(ask(f"verb={verb}").find("{*}" + verb))
    sets = [one.text for one in ask("verb=ListSets").iter("{*}setSpec")]
    assert sets == ["~23quay~20~7E~C5~BE", "catalogue", "dev"]
    for verb in ("ListRecords", "ListIdentifiers"):
        token = ask(f"verb={verb}&metadataPrefix=oai_dc").findtext(".//{*}resumptionToken")
        assert ask(f"verb={verb}&resumptionToken={token}").findtext(".//{*}resumptionToken") == ""
    odd = ask(f"verb=ListRecords&metadataPrefix=oai_dc&set={sets[0]}")
    assert odd.findtext(".//{*}description").startswith("a b <c> &")
    assert b"north@example.org" not in etree.tostring(odd)
    [id] = ask("verb=ListIdentifiers&metadataPrefix=mods").iter("{*}identifier")
    got = f"verb=GetRecord&identifier={id.text}&metadataPrefix="
    assert ask(f"{got}mods").findtext(".//{http://www.loc.gov/mods/v3}title") == "Buoys"
    assert ask(f"{got}oai_dc").findtext(".//{*}contributor") == "Pilot, Chief"
    assert ask(f"{got}marc21").find("{*}error").get("code") == "cannotDisseminateFormat"


def test_sickle_and_another_sheaf_harvest_all_and_then_the_changes(server, harvester):
    url = f"{server.url}/oai"
    whole = [*Sickle(url).ListRecords(**DC, ignore_deleted=True)]
    assert len({one.header.identifier for one in whole}) == len(whole) == 207
    harvester.harvest(url)
    assert len(harvester.documents()) == 207
    time.sleep(1)
    since = Sickle(url).harvest(verb="Identify").xml.findtext("{*}responseDate")
    server.add(
        {"remove": "p0"},
        *msgspec.to_builtins([post("p1", hidden=True), post("p2", title="New", source="dev")]),
    )
    later = [*Sickle(url, http_method="POST").ListRecords(**DC, **{"from": since})]
    titles = {one.header.identifier: one.metadata["title"][0] for one in whole}
    assert {titles[one.header.identifier]: one.deleted for one in later} == {
        "Post 0": True,
        "Post 1": True,
        "Post 2": False,
    }
    harvester.harvest(url)
    copied = {one.title for one in harvester.documents().values()}
    assert copied == {*titles.values(), "New"} - {"Post 0", "Post 1", "Post 2"}


def test_only_what_was_public_is_reported_as_deleted(index):
    send(index, DAY, post("a", source="dev"), post("b", source="shut"), record("shut", "staff"))
    send(index, 2 * DAY, record("dev", "staff"), post("c", source="dev"), RemoveDocument("b"))
    assert counts(index) == counts(index, set="dev", until="1970-01-03") == (0, 1)
    assert counts(index, until="1970-01-02") == (0, 0)
    assert "shut" not in index.oai("ListSets")
    send(index, 3 * DAY, record("dev", "public"))
    assert counts(index, **{"from": "1970-01-04"}) == (2, 0)
    send(index, 1, DropSource("dev", "dev"))
    assert counts(index, **{"from": "1970-01-04"}) == (0, 2)


def test_an_erased_document_is_deleted_and_leaves_no_word(index, tmp_path):
    index.write(post("zanzibar", "zanzibar", author="Keeper"))
    index.write(events.ForgetMarks([author_mark("Keeper")]))
    assert counts(index) == (0, 1)
    assert not files_holding(tmp_path, "zanzibar")


def test_a_page_has_a_limited_size_and_its_token_survives_a_restart(index, monkeypatch):
    monkeypatch.setattr(provider, "PAGE_CHARACTERS", 3000)
    index.write(*(post(f"p{n}", "fog " * 400) for n in range(3)))
    first = index.oai("ListRecords", **DC)
    index.close()
    index.open()
    rest = index.oai("ListRecords", resumptionToken=re.search("Token>(.+?)<", first)[1])
    assert (first.count("<record>"), rest.count("<record>")) == (2, 1)
    assert len(set(re.findall(r"sheaf:\w+", first + rest))) == 3


def some_operation(chance):
    id, source = chance.choice("abcdef"), chance.choice("xy")
    closed = chance.choice([{}, {}, {"published": False}, {"audience": ["staff"]}])
    document = post(id, chance.choice("12"), source=source, message_id=f"{id}@x", **closed)
    rule = chance.choice([events.HideMarks, events.UnhideMarks] * 4 + [events.ForgetMarks])
    described = record(source, chance.choice(["public", "staff"]), hidden=chance.random() < 0.2)
    others = [RemoveDocument(id), DropSource(source, source), rule([*rule_marks(document)])]
    return chance.choice([PutDocument(document)] * 5 + [described] * 2 + others)


@pytest.mark.parametrize("seed", range(8))
def test_any_history_lists_what_visitors_see_and_saw_on_every_replica(tmp_path, seed):
    """The first events have no time, and the second replica is migrated after them."""
    chance, seen = random.Random(seed), set()
    first, second = (DocumentStore(tmp_path / name) for name in "12")
    for position in range(1, 50):
        operations = [some_operation(chance) for _ in range(chance.randint(1, 3))]
        time = position * (position > 15)
        event = LogEvent(operation_id=str(position), operations=operations, time=time)
        for store in (first, second):
            state_machine.apply(store, [(position, event)], 0)
        if position == 15:
            second.close()
            with closing(sqlite3.connect(second.path)) as database:
                [script] = [one for one in MIGRATIONS if "unlisted" in one]
                for table in re.findall(r"CREATE TABLE (\w+)", script):
                    database.execute(f"DROP TABLE {table}")
                database.executescript(f"ALTER TABLE state DROP unwanted; {script}")
            second = DocumentStore(second.path)
            changes.list_migrated(second)
        admits = restriction_for(ANONYMOUS, first.sources()).admits
        public = {row: one.id for row, one in first.written_after(0) if admits(one)}
        seen = {*public.values(), *(seen if time else ())}
        listed, copy = (
            changes.changes_after(one, (0, b""), 99, None, "oai_dc", 99) for one in (first, second)
        )
        assert ({one.row for one in listed} - {None}, len(listed)) == (public.keys(), len(seen))
        assert listed == copy
    first.close()
    second.close()
