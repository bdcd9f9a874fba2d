"""Every kind's originals give its documents again, and lose what is erased."""

from io import BytesIO

from harvester.originals.warc import export_warc
from harvester.sync.results import RunOptions
from indexer_service.events import RemoveDocument
from indexer_service.index import perform
from tests.conformance.test_kinds import each
from tests.support.disk import files_holding, unpacked_all


@each(lambda one: not one.is_local)
def test_originals_are_reparsed_and_erased(source, harvester, task):
    harvester.harvest(task)
    documents, word = harvester.documents(), source.items[5].word
    assert files_holding(kept := harvester.folder.path / "originals", word)
    harvester.do(perform(harvester.index, [RemoveDocument(id) for id in documents]))
    source.host.log.clear()
    again = harvester.harvest(task, RunOptions(reparse=True))
    assert (again.status, again.errors, source.host.log) == ("complete", [], [])
    assert harvester.documents() == documents

    (id,) = (one.id for one in documents.values() if word in one.text)
    harvester.apply("hide", query=word)
    warc, store = BytesIO(), harvester.admin.runner.originals
    harvester.do(export_warc(store, harvester.index, "", False, warc, is_gzip=False))
    exported = b"".join(unpacked_all(warc.getvalue()))
    assert word.encode() not in exported
    # A chat log is given up whole.
    is_one_log = source.kind == "irc" and not source.address.endswith("/")
    assert (source.items[0].word.encode() in exported) != is_one_log

    harvester.apply("forget", posts=[id])
    for _ in range(2):
        for erased in (word, source.items[5].subject):
            assert not files_holding(kept, erased)
        harvester.full(task)
    assert bool(files_holding(kept, source.items[0].word)) != is_one_log
    del documents[id]
    harvester.harvest(task, RunOptions(reparse=True))
    assert harvester.documents() == documents
