"""No link, cookie, form, kick or SOAP message makes the server fail."""

import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from schedules.pages.task_form import EDITABLE
from tests.indexer_service.cluster.garbling import garbled, strung, values, words
from tests.indexer_service.web.soap.test_soap import procurar, wrapped
from tests.support import documents
from tests.support.archive import Archive
from tests.support.command import Sheaf
from tests.support.host import Host

queries = strung(*' ()"-*\n', "lantern", " OR ", "date:2004", "from:", "thread:ask", "after:0001")
MESSAGES = [
    wrapped(procurar("fog+signal"), '<S:Header><h S:mustUnderstand="0"/></S:Header>'),
    wrapped("<adicionar><arg0><keywords>a&#13;</keywords><url>&lt;u</url></arg0></adicionar>"),
    wrapped("<xml:remover><arg0><![CDATA[id]]></arg0></xml:remover>"),
    '<?xml version="1.0" encoding="utf-8"?>' + wrapped(procurar("a", "urn:a?b&amp;c")),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Host() as host, Sheaf(tmp_path_factory.mktemp("garbled")).serve("up") as server:
        # Frozen, it fetches nothing, wherever a form may point it.
        task = {
            "address": Archive(host).fill(1, 1).url,
            "name": "still",
            "state": "frozen",
            "delay": 0,
        }
        server.owner.post("/v1/tasks", json=task).raise_for_status()
        server.add(*documents.ALL)
        yield server
    assert "Traceback" not in server.log.read_text()


@given(
    st.sampled_from(["/", "/feed.atom", "/login", "/admin/tasks/still", "/admin/runs/x"]),
    queries,
    st.dictionaries(
        st.sampled_from(
            [
                "sort",
                "match",
                "group",
                "offset",
                "cursor",
                "passed",
                "within",
                "then",
                "ticket",
                "done",
            ]
        ),
        strung("oldest", "any", "score-1-", "newest-", "20", most=3),
        max_size=2,
    ),
)
def test_any_link(server, path, query, more):
    response = server.owner.get(path, params={"q": query, **more})
    assert response.status_code < 500
    if path == "/feed.atom" and response.is_success:
        assert etree.fromstring(response.content).tag.endswith("feed")


@given(
    st.sampled_from(["documents", "messages", "threads", "sources", "static", "admin/tasks"]),
    words,
    garbled(b'sheaf_owner=9999999999.a.b; sheaf_reader="\\303"'),
)
def test_any_path_and_cookie(server, kind, name, cookie):
    cookie = bytes(byte for byte in cookie if byte >= 32 and byte != 127).strip()
    headers = {"Cookie": cookie, "Accept": "text/html"}
    response = server.anonymous.get(f"/{kind}/{quote(name, safe='')}", headers=headers)
    assert response.status_code < 500 and "Log out" not in response.text


@given(
    st.datetimes().map(lambda moment: moment.isoformat()),
    strung("\n", "> ", "https://", "(", ")"),
    st.dictionaries(
        st.sampled_from(["anchors", "speakers", "bbox", "identifiers", "type", "raw"]),
        values,
        max_size=3,
    ),
)
def test_any_document_can_be_shown(server, date, text, extra):
    fields = {"id": "odd", "url": "u", "source": "odd", "title": text, "author": text}
    server.add({**fields, "date": date, "text": text, "extra": extra})
    for path in ("/documents/odd", "/threads/odd", "/sources/odd", "/?q=source:odd"):
        assert server.anonymous.get(path).status_code == 200


@given(
    st.dictionaries(
        st.sampled_from([one.name for one in EDITABLE if one.name != "ca_file"]),
        strung("\r\n", "a: b", "{", "}", '"a"', "1", "http://", "@daily", most=4)
        | values.map(json.dumps),
        max_size=2,
    )
)
def test_any_edit(server, form):
    assert server.owner.post("/admin/tasks/still/edit", data=form).status_code in (200, 303, 400)
    assert server.owner.get("/admin/tasks/still/edit").status_code == 200


@given(garbled(b"token=a%FF&then=%2Fadmin%3F%0D%0A"))
def test_any_login(server, body):
    assert server.anonymous.post("/login", content=body).status_code == 401


@given(
    st.sampled_from(["/v1/kick", "/v1/tasks/still/kick"]),
    garbled(
        b'{"url": "http://[::1/a%", "message_id": "<\\ud800>"}', b'{"list_id": "K <keepers.x>"}'
    ),
)
def test_any_kick(server, path, body):
    assert server.owner.post(path, content=body).status_code in (400, 404, 409)


@given(
    garbled(*map(str.encode, MESSAGES)) | st.sampled_from(MESSAGES),
    st.sampled_from(
        ["", "=utf-8", "=utf-16", "=none", '=""', "=idna", "*=x''%00", "*=idna''%ff", "*0*=a'b'%ff"]
    ),
)
def test_any_soap_message_gets_a_soap_answer(server, body, charset):
    headers = {"Content-Type": f"text/xml; charset{charset}"}
    response = server.owner.post("/indexer", content=body, headers=headers)
    [[answer]] = etree.fromstring(response.content)
    assert answer.tag.endswith("Fault" if response.status_code == 500 else "Response")
