import json

import pytest

from harvester.records import xml
from harvester.spiders.files import formats
from tests.harvester.spiders.files import test_folder
from tests.harvester.spiders.files.test_folder import by_title

library, task = test_folder.library, test_folder.task

SHAPES = {
    "dot": "---\ndc.title: Rota\n{}\n---\nText",
    "dollar": "---\n$schema: page.json\n{}\n---\nText",
    "odd-key": '---\n"títle (draft?)": Rota\n{}\n---\nText',
    "language": "---yaml\n{}\n---\nText",
    "directive": "%YAML 1.2\n--- # Fields\n{}\n...\nText",
    "comment": "<!--\nOne\nTwo\n\nThree\n-->\n---\ntitle: Rota\n{}\n---\nText",
    "long-comment": "<!--" + "Licence.\n" * 9000 + "-->\n---\n{}\n---\nText",
    "hashes": "# One\n# Two\n# Three\n# Four\n---\n{}\n---\nText",
    "in-comment": "<!-- {} -->\n\nText",
    "fence-in-value": "---\nsummary: |\n  One\n  ---\n  ...\n{}\n---\nText",
    "second-block": "---\ntitle: Rota\n---\n---\n{}\n---\nText",
    "twice": "---\n{}\npublished: true\ndraft: false\naudience: public\n---\nText",
    "merged": "---\nbase: &base\n  {}\n<<: *base\n---\nText",
    "params": "---\nparams:\n  {}\n---\nText",
    "unfenced": "Title: Rota\n{}\n\nText",
    "no-opening": "title: Rota\n{}\n---\nText",
    "field-list": "Rota\n====\n\n:{}\n\nText",
    "zero-width": "\u200b---\n{}\n---\nText",
}
OTHERS = {
    "toml.md": '---toml\n"dc.title" = "Rota"\ndraft = true\n---\nText',
    "table.md": '+++\n[params]\naudience = "staff"\n+++\nText',
    "json.md": '---json\n{"draft": true}\n---\nText',
    "hexo.md": ';;;\n"published": false\n;;;\nText',
    "hugo.md": '{\n"title": "Rota",\n\n"draft": true\n}\nText',
    "twice.json": '{"title": "Rota", "published": false, "published": true}',
    "meta.html": '<meta name="draft" content="true"><p>Text',
    "bare.html": '<meta name="Draft"><p>Text',
    "metas.html": '<meta name="audience" content="staff"><meta name="audience" content=""><p>Text',
    "both.html": '---\npublished: true\n---\n<meta name="published" content="false"><p>Text',
    "deep.html": "<div>" * 4000 + '<meta name="draft" content="yes">Text',
}


def is_public(document):
    return document.published and "public" in (document.audience or ["public"])


def public(harvester):
    return sorted(one.title for one in harvester.documents().values() if is_public(one))


def test_a_restriction_takes_effect_in_every_shape_of_front_matter(library, harvester):
    files = dict(OTHERS)
    for number, line in enumerate(["published: false", "draft: true", "audience: staff"]):
        files |= {f"{name}{number}.md": shape.format(line) for name, shape in SHAPES.items()}
    for name, content in files.items():
        library.write(f"in/{name}", content)
    result = harvester.harvest(library.path / "in", public=True)
    assert (result.errors, result.added) == ([], len(files))
    assert [one.url for one in harvester.documents().values() if is_public(one)] == []


def test_examples_and_prose_restrict_nothing(library, harvester):
    files = {
        "fenced.md": "Write:\n\n```\n---\ndraft: true\n---\n```",
        "indented.md": "Write:\n\n    ---\n    draft: true\n    ---\n",
        "rule.md": "---\nA rule above prose.\n\n---\nMore.",
        "book.txt": "Title: Tides\nPublished: 1923\n\nText",
        "talk.md": "---\ntitle: Talk\n---\nAudience: beginners",
        "open.html": '<meta name="draft" content="false"><p>Text',
    }
    for name, content in files.items():
        library.write(f"in/{name}", content)
    assert harvester.harvest(library.path / "in").errors == []
    assert len(public(harvester)) == len(files)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("a.md", "---\ntitle: Rota\n---\nText", "---\ntitle: Rota: new\n---\nText"),
        ("a.md", "---\nid: r\ntitle: Rota\n---\nText", "---\nid: r\ndraft: true\nText"),
        ("a.md", "# Rota", "---\ntitle: Rota\naudience: {staff: yes}\n---\nText"),
        ("a.md", "# Rota", "---\n{title: Rota, draft:true}\n---\nText"),
        ("a.md", "# Rota", "---js\n{draft: 1 > 0}\n---\nText"),
        ("a.json", '{"id": 1, "title": "Rota"}', '{"id": 1, "published": false,}'),
    ],
)
def test_what_cannot_be_read_closes_the_last_good_copy(library, harvester, task, name, good, bad):
    library.write(name, good)
    harvester.harvest(task)
    before = by_title(harvester)["Rota"]
    library.write(name, bad)
    for run in (harvester.harvest, harvester.full):
        (problem,) = run(task).errors
        assert problem.url.endswith(name) and "only the owner" in problem.reason
        assert (by_title(harvester)["Rota"].id, len(public(harvester))) == (before.id, 3)
    library.write(name, good)
    assert (harvester.harvest(task).errors, by_title(harvester)["Rota"]) == ([], before)


def test_no_earlier_copy_of_a_restricted_file_stays_public(library, harvester):
    library.write("a.md", "# Rota")
    task = harvester.task(library.path, public=True, validation="required")
    harvester.harvest(task)
    library.write("a.md", "---\nid: new\ndraft: true\n---\n# Rota")
    library.article(107, published=False, body="")  # Fails validation.
    library.article(108, audience="staff")
    library.article(108, "twin.json", audience="staff")
    library.write("109.json", "{")  # Stops all removals.
    harvester.harvest(task)
    assert public(harvester) == ["Article 109"]


def test_a_post_is_dated_by_its_name_and_empty_front_matter_is_no_text(library, harvester):
    library.write("in/2014-05-06-lamp-oil.md", "---\ntitle: Oil\n---\nTrim the wick.")
    library.write("in/2014-05-07-wicks.md", "---\ntitle: Wicks\ndate: 2015-01-02\n---\nText")
    library.write("in/2014-13-45.md", "---\n---\nText")
    assert harvester.harvest(library.path / "in").errors == []
    assert {name: (one.date, one.text) for name, one in by_title(harvester).items()} == {
        "Oil": ("2014-05-06T00:00:00Z", "Trim the wick."),
        "Wicks": ("2015-01-02T00:00:00Z", "Text"),
        "2014-13-45": (None, "Text"),
    }


LARGE = {
    "entries.json": ("250,000 entries", lambda: "{}" * (formats.MAX_DOCUMENTS + 1)),
    "values.json": ("names and values", lambda: json.dumps({"id": [0] * formats.MAX_JSON_VALUES})),
    "nodes.xml": ("elements and attributes", lambda: f"<a>{'<b/>' * xml.MAX_NODES}</a>"),
    "entity.xml": ("entity", lambda: f'<!DOCTYPE a [<!ENTITY e "<b/>">]><a>{"&e;" * 2**19}</a>'),
    "tags.html": ("tags or lines", lambda: "<p>" * (formats.MAX_HTML_PARTS + 1)),
}


@pytest.mark.parametrize("name", LARGE)
def test_a_file_of_too_many_parts_is_refused(library, harvester, task, name):
    cause, content = LARGE[name]
    library.write(name, content())
    (problem,) = harvester.harvest(task).errors
    assert (cause in problem.reason, problem.counter) == (True, "bad_format")
