import json
import os

import pytest

from harvester.spiders.files import folder as folder_kind
from harvester.sync import outbox
from harvester.sync.results import RunOptions
from indexer_service.events import PutDocument, RemoveDocument
from sheaf.errors import Unavailable
from tests.harvester.spiders.catalogues.records import iso, oai_dc
from tests.harvester.spiders.catalogues.servers import counts, titles


class Library:
    def __init__(self, path):
        self.path = path
        for number in (107, 108, 109):
            self.article(number)

    def write(self, name, content):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())

    def article(self, number, name=None, **fields):
        article = {
            "doc_id": f"article-{number}",
            "title": f"Article {number}",
            "body": "The lantern is lit.",
            "tags": ["lamps", "harbour"],
            "url": f"https://example.org/{number}",
            "audience": "public",
            "published": True,
        }
        self.write(name or f"{number}.json", json.dumps(article | fields))


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_kind, "_FRESH_NS", -1)  # So that stamps are trusted at once.
    return Library(tmp_path / "library")


@pytest.fixture
def task(library, harvester):
    name = harvester.task(library.path, public=True)
    assert counts(harvester.harvest(name)) == ("complete", 3, 0, 0)
    return name


@pytest.fixture
def sent(task, monkeypatch):
    """The writes that reach the index. Put an error first to have the next batch fail."""
    log, perform = [], outbox.perform

    async def watched(index, operations, *rest):
        writes = [one for one in operations if isinstance(one, PutDocument | RemoveDocument)]
        if writes and log and isinstance(log[0], Exception):
            raise log.pop()
        log.extend(
            one.document.title if isinstance(one, PutDocument) else "removal" for one in writes
        )
        return await perform(index, operations, *rest)

    monkeypatch.setattr(outbox, "perform", watched)
    return log


def by_title(harvester):
    return {document.title: document for document in harvester.documents().values()}


def test_only_the_differences_are_sent(library, harvester, task, sent):
    library.article(107, body="The lantern is out.")
    (library.path / "109.json").unlink()
    library.article(112)
    result = harvester.harvest(task)
    assert (counts(result), result.unchanged) == (("complete", 1, 1, 1), 1)
    assert sent == ["Article 107", "Article 112", "removal"]
    sent.clear()
    library.article(108)
    assert (harvester.harvest(task).unchanged, harvester.full(task).unchanged, sent) == (3, 3, [])


def test_a_document_is_replaced_whole_and_keeps_its_id(library, harvester, task):
    before = by_title(harvester)["Article 107"]
    (library.path / "107.json").unlink()
    library.article(107, "moved/a.json", tags=["lamps"], url="https://example.org/new")
    assert counts(harvester.harvest(task)) == ("complete", 0, 1, 0)
    after = by_title(harvester)["Article 107"]
    assert (after.id, after.keywords, after.url) == (
        before.id,
        ["lamps"],
        "https://example.org/new",
    )


def test_a_failed_batch_is_sent_again(library, harvester, task, sent):
    library.article(107, body="The lantern is out.")
    (library.path / "109.json").unlink()
    sent.append(Unavailable("The index is away."))
    assert harvester.harvest(task).status == "failed"
    assert counts(harvester.harvest(task)) == ("complete", 0, 1, 1)
    assert sent == ["Article 107", "removal"]


def test_an_empty_folder_removes_nothing_until_confirmed(library, harvester, task):
    for file in library.path.iterdir():
        file.unlink()
    for _ in range(2):
        assert counts(harvester.harvest(task)) == ("held", 0, 0, 0)
    assert harvester.harvest(task, RunOptions(confirm=True)).removed == 3


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.md", "---\nid: wick\nurl: https://example.org/w\n---\nTrim it."), ("a.txt", "Trim it.")],
)
def test_an_emptied_file_keeps_its_document_until_it_is_deleted(
    library, harvester, task, name, content
):
    library.write(name, content)
    harvester.harvest(task)
    library.write(name, "\n")
    for number, run in enumerate((harvester.harvest, harvester.harvest, harvester.full), 107):
        library.article(number + 10)
        (library.path / f"{number}.json").unlink()
        result = run(task)
        assert (counts(result), result.ignored) == (("complete", 1, 0, 1), 1)
        assert "until the file is deleted" in result.errors[0].reason
        assert len(harvester.documents("trim")) == 1
    (library.path / name).unlink()
    assert counts(harvester.harvest(task)) == ("complete", 0, 0, 1)
    assert not harvester.documents("trim")


def test_an_unreadable_file_stops_removals_but_not_the_other_files(library, harvester, task):
    library.write("107.json", '{"doc_id": "article-107", "tit')
    library.write("empty.json", "")
    (library.path / "109.json").unlink()
    library.article(112)
    result = harvester.harvest(task)
    assert (counts(result), result.bad_format) == (("partial", 1, 0, 0), 2)
    library.article(107)
    result = harvester.harvest(task)
    assert (result.removed, [one.url.rpartition("/")[2] for one in result.errors]) == (
        0,
        ["empty.json"],
    )
    (library.path / "empty.json").unlink()
    result = harvester.harvest(task)
    assert (counts(result), result.errors) == (("complete", 0, 0, 1), [])


def test_two_files_with_one_id_are_both_named_and_neither_wins(library, harvester, task):
    library.article(107, "107 copy.json", title="Copy")
    for run in (harvester.harvest, harvester.harvest, harvester.full):
        result = run(task)
        assert counts(result) == ("partial", 0, 0, 0)
        assert "107 copy.json and 107.json" in result.errors[0].reason
    (library.path / "107.json").unlink()
    result = harvester.harvest(task)
    assert (counts(result), result.errors) == (("complete", 0, 1, 0), [])


def test_files_that_come_back_with_their_old_stamps_are_read_again(
    library, harvester, task, tmp_path
):
    library.article(200, "shelf/a.json")
    harvester.harvest(task)
    (library.path / "shelf").rename(tmp_path / "aside")
    library.article(107, "twin.json")
    assert harvester.harvest(task).removed == 1
    (tmp_path / "aside").rename(library.path / "shelf")
    assert harvester.harvest(task).added == 1


def test_unchanged_files_are_not_opened(library, harvester, task, monkeypatch):
    opened, read = [], folder_kind.FolderSpider._read
    monkeypatch.setattr(
        folder_kind.FolderSpider,
        "_read",
        lambda self, path: opened.append(path) or read(self, path),
    )
    library.article(112)
    harvester.harvest(task)
    harvester.harvest(task)
    assert opened == ["112.json"]


def test_hidden_excluded_and_linked_files_stay_out(library, harvester, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/secret.md").write_text("# Secret")
    (library.path / "link.md").symlink_to(tmp_path / "outside/secret.md")
    (library.path / "linked").symlink_to(tmp_path / "outside")
    os.mkfifo(library.path / "pipe.txt")
    for name in (
        ".git/a.md",
        "a/.b.md",
        "a/Drafts/c.md",
        "a/d.TXT",
        "a/e.md",
        "f.png",
        "g\udce9.md",
    ):
        library.write(name, "Text")
    result = harvester.harvest(library.path, settings={"exclude": "drafts/, *.txt,10[78].json"})
    assert (result.status, titles(harvester)) == ("partial", ["Article 109", "e", "g\ufffd"])
    assert sorted(one.url.rpartition("/")[2] for one in result.errors) == [
        "f.png",
        "link.md",
        "linked",
    ]
    assert result.ignored == 3
    assert (
        harvester.harvest(library.path, name="some", settings={"include": ["a/**/*.md"]}).added == 2
    )


CLEAN = {"title": "Marés", "text": "High water.", "keywords": ["a", "b"], "audience": ["staff"]}
FRONT = "title: Marés\ntags: [a, b]\naudience: staff\ndate: 2024-03-27\n"
AS_SAVED = {
    "clean.md": f"---\n{FRONT}---\nHigh water.\n",
    "windows.MD": f"\ufeff\n--- \n{FRONT}---\n\nHigh water.".replace("\n", "\r\n"),
    "flow.md": "---\n{title: Marés, tags: [a, b], audience: staff, date: 2024-03-27}\n---\n"
    "High water. ",
    "a.md": "---\nTitle: Marés\nTags: a; b\nAudience: staff\nDate: 27/03/2024\n---\nHigh water.",
    "b.md": '+++\ntitle="Marés"\ntags=["a","b"]\naudience="staff"\ndate=2024-03-27\n+++\n'
    "High water.",
    "notepad.txt": f"---\n{FRONT}---\nHigh water.".encode("utf-16"),
    "legacy.json": (
        '{"Title": " Marés", "Body": "High water.", "Tags": "a, b", "Audience": ["staff"], '
        '"Date": "March 27, 2024", "Published": "TRUE", "revision": 3}'
    ).encode("cp1252"),
    "lines.jsonl": (
        '\n{"title": "Marés", "text": "High water.", "keywords": ["a", "b"], "audience": "staff", '
        '"date": "27.03.2024"}\r\n\r\n'
    ),
    "page.html": (
        '<meta charset="latin1"><title>Marés</title><meta name="Keywords" content="a, b">'
        '<meta name="audience" content="staff"><meta name="date" content="2024/03/27">'
        "<script>x</script><p>High water."
    ).encode("latin-1"),
}


def test_files_as_people_save_them_read_like_clean_ones(library, harvester):
    for name, content in AS_SAVED.items():
        library.write(f"saved/{name}", content)
    assert harvester.harvest(library.path / "saved").errors == []
    documents = harvester.documents().values()
    assert len(documents) == len(AS_SAVED)
    for document in documents:
        assert {name: getattr(document, name) for name in CLEAN} == CLEAN, document.url
        assert (document.date, document.published) == ("2024-03-27T00:00:00Z", True), document.url


def test_a_doubtful_value_is_named_and_never_opens_a_document(library, harvester, task):
    library.article(107, published="soon")
    library.article(108, audience="staff", date="01/02/2024")
    library.write("open.md", "---\naudience: staff\nThe fence is missing.")
    reasons = " ".join(one.reason for one in harvester.harvest(task).errors)
    assert all(cause in reasons for cause in ("'soon'", "'01/02/2024'", "no closing ---"))
    documents = by_title(harvester)
    assert (len(documents), documents["Article 107"].published) == (3, False)
    assert (documents["Article 108"].audience, documents["Article 108"].date) == (["staff"], None)


def test_front_matter_below_a_title_line_still_hides(library, harvester, task):
    library.write("a.md", "# Rota\n\n---\naudience: staff\n---\nText")
    library.write("b.md", "# Rule\n\n---\nNote: no front matter\n---\nText")
    harvester.harvest(task)
    documents = by_title(harvester)
    assert (documents["Rota"].audience, documents["Rule"].audience) == (["staff"], [])
    assert "Note: no front matter" in documents["Rule"].text


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", "[" * 100_000, "nests too deeply"),
        ("a.md", "---\na: " + "[" * 2000 + "\n---\n", "nests too deeply"),
        ("a.md", f"---\na: &a x\nbody: [{'*a, ' * 200}]\n---\n", "aliases"),
        ("a.json", '{"title": {"en": "Tides"}}', "title holds a structure"),
    ],
    ids=["deep JSON", "deep YAML", "aliases", "structure"],
)
def test_odd_files_are_refused_by_name(library, harvester, task, name, content, cause):
    library.write(name, content)
    (problem,) = harvester.harvest(task).errors
    assert (problem.url.rpartition("/")[2], problem.counter) == (name, "bad_format")
    assert cause in problem.reason


def test_links_come_from_the_file_or_the_base_url(library, harvester):
    library.article(107, url="/news/107")
    library.article(108, "a b/108.json", url="javascript:alert(1)")
    (library.path / "108.json").unlink()
    harvester.harvest(library.path, base_url="https://example.org/files")
    assert harvester.urls() == {
        "https://example.org/news/107",
        "https://example.org/files/a%20b/108.json",
        "https://example.org/109",
    }


XSD = """<schema xmlns="http://www.w3.org/2001/XMLSchema" targetNamespace="{}">{}</schema>"""


@pytest.mark.parametrize(("mode", "invalid"), [("none", 0), ("required", 1), ("xsd", 3)])
def test_validation_modes(host, library, harvester, tmp_path, mode, invalid):
    dc = "http://purl.org/dc/elements/1.1/"
    library.write("in/good.xml", oai_dc(title="Good", identifier="1"))
    library.write("in/untitled.xml", oai_dc(identifier="2"))
    library.write("in/odd.xml", oai_dc(title="Odd", identifier="3", source="Elsewhere"))
    library.write("in/without-xsd.xml", iso("4"))
    library.write("in/pom.xml", "<project/>")
    library.write("in/cut.xml", iso("5")[:-30])
    library.write("in/photo.png", "")
    library.write(
        "xsd/dc.xsd", XSD.format(dc, '<element name="title"/><element name="identifier"/>')
    )
    root = (
        f'<import namespace="{dc}" schemaLocation="{host.url}/schemas/dc.xsd"/><element name="dc">'
        f'<complexType><sequence><any namespace="{dc}" maxOccurs="9"/></sequence>'
        "</complexType></element>"
    )
    library.write("xsd/oai_dc.xsd", XSD.format("http://www.openarchives.org/OAI/2.0/oai_dc/", root))
    result = harvester.harvest(
        library.path / "in", validation=mode, settings={"schemas": str(library.path / "xsd")}
    )
    assert (result.added, result.does_not_validate, result.total) == (4 - invalid, invalid, 7)
    assert (result.unknown_schema, result.bad_format, result.ignored) == (1, 1, 1)
    assert (len(result.errors), host.log) == (3 + invalid, [])


def test_staff_and_unpublished_documents_leave_the_public_search(library, sheaf):
    with sheaf.serve("up") as server:
        sheaf.harvest(library.path, "--public")
        assert server.total("lantern") == 3
        library.article(107, audience="staff")
        library.article(108, published=False)
        assert sheaf.harvest(library.path)["updated"] == 2
        assert (server.total("lantern"), server.total("lantern", server.owner)) == (1, 3)


def test_one_file_of_many_records_is_a_source(library, harvester):
    library.write("all.xml", f"<records>{iso('a', 'First')}{iso('b', 'Second')}</records>")
    assert counts(harvester.harvest(library.path / "all.xml")) == ("complete", 2, 0, 0)
    library.write("all.xml", f"<records>{iso('b', 'Second')}</records>")
    assert counts(harvester.harvest(library.path / "all.xml")) == ("complete", 0, 0, 1)
    (library.path / "all.xml").unlink()
    assert counts(harvester.harvest(library.path / "all.xml")) == ("failed", 0, 0, 0)


def test_a_file_is_read_again_once_a_dispute_over_its_record_ends(library, harvester, task):
    library.write("all.xml", f"<records>{iso('a', 'First')}{iso('b', 'Second')}</records>")
    harvester.harvest(task)
    library.write("b.xml", iso("b", "Rival"))
    assert counts(harvester.harvest(task)) == ("partial", 0, 0, 0)
    (library.path / "b.xml").unlink()
    result = harvester.harvest(task)
    assert (counts(result), result.errors, result.unchanged) == (("complete", 0, 0, 0), [], 5)


def test_a_full_run_opens_every_file(library, harvester, task, monkeypatch):
    opened, read = [], folder_kind.FolderSpider._read
    monkeypatch.setattr(
        folder_kind.FolderSpider,
        "_read",
        lambda self, path: opened.append(path) or read(self, path),
    )
    harvester.full(task)
    assert opened == ["107.json", "108.json", "109.json"]


def test_a_file_in_an_unknown_schema_is_unread_until_it_is_excluded(library, harvester):
    library.write("in/pom.xml", "<project/>")
    result = harvester.harvest(library.path / "in")
    assert (result.status, result.unknown_schema) == ("partial", 1)
    library.write("in/a.xml", iso("a"))
    assert counts(harvester.harvest(library.path / "in")) == ("partial", 1, 0, 0)
    without = harvester.harvest("in", settings={"exclude": "pom.xml"})
    assert counts(without) == ("complete", 0, 0, 0)


def test_terminal_colours_are_no_part_of_a_text(library, harvester):
    library.write("in/a.txt", "\x1b[32mTrim\x1b[0m it.")
    harvester.harvest(library.path / "in")
    assert [one.text for one in harvester.documents().values()] == ["Trim it."]
