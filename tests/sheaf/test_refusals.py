import pytest

from indexer_service.search.model import SearchRequest
from sheaf import wire
from sheaf.document import Document
from sheaf.errors import BadInput


@pytest.mark.parametrize(
    ("body", "sentence"),
    [
        (b"", "The JSON is cut off, or is not UTF-8."),
        (b"{x", "The JSON has a mistake near byte 1."),
        (b"[]", "The JSON must be an object."),
        (b"{}", "The field 'url' is missing."),
        (b'{"url": "u", "keywords": [1]}', "keywords[0] must be text."),
        (b'{"url": "u", "publised": 1}', "There is no field 'publised': did you mean published?"),
    ],
)
def test_wrong_json(body, sentence):
    with pytest.raises(BadInput) as refusal:
        wire.decode(body, Document)
    assert str(refusal.value) == sentence


def test_a_text_that_is_too_long():
    with pytest.raises(BadInput, match=r"^q must be text of at most 16,384 characters\.$"):
        wire.convert({"q": "a" * 20_000}, SearchRequest)


def test_wrong_parameters_of_a_server(sheaf):
    sentences = {
        "/v1/search?limit=x": "limit must be a whole number from 0 to 1,000.",
        "/v1/search?sort=up": "sort must be newest, oldest or relevance.",
        "/v1/search?facets=maybe": "facets must be true or false.",
        "/v1/export?format=pdf": "format must be jsonl, mbox, csv, raw or parquet.",
        "/v1/runs?limit=x": "limit must be a whole number.",
        "/v1/runs?limit=0": "limit must be at least 1.",
    }
    with sheaf.serve("up") as server:
        assert {path: server.owner.get(path).json()["detail"] for path in sentences} == sentences
        assert "group must be true or false." in server.owner.get("/?q=a&group=maybe").text


@pytest.mark.parametrize(
    ("words", "sentence"),
    [
        ("search --limit x", "--limit must be a whole number."),
        ("search --sort up", "--sort must be relevance, newest or oldest."),
        ("search --limit", "--limit needs a value."),
        ("up --port 99999", "--port must be a whole number from 0 to 65,535."),
        ("up --prot 1", "There is no option --prot: did you mean --port?"),
        ("serch", "There is no command 'serch': did you mean search?"),
        ("tasks show", "TASK is missing: see 'sheaf tasks show --help'."),
    ],
)
def test_a_wrong_command(sheaf, words, sentence):
    assert sheaf.run(*words.split(), status=2).stderr == f"{sentence}\n"
