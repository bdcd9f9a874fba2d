"""`sheaf hide` and `sheaf unhide`."""

import shutil

import pytest

from indexer_service.rules import RuleRequest
from indexer_service.search import rules
from sheaf.errors import BadInput
from tests.support.archive import Archive


def test_a_hidden_post_is_in_no_visitors_answer_until_it_is_shown(sheaf, archive, host):
    spam = archive.fill(1, 2).post("Cheap casino lantern", author="Casino")
    sheaf.harvest(archive.publish().url, "--group", "staff", "--public", "--period", "never")
    token = sheaf.json("readers", "add", "staff")["token"]
    with sheaf.serve("up") as server:
        assert sheaf.json("hide", "casino", "--dry-run")["hidden"] == [archive.url_of(spam)]
        assert server.total("casino") == 1
        [hidden] = sheaf.json("hide", "casino")["documents"]
        for client in (server.anonymous, server.client(token)):
            for path in ("/?q=lantern", "/v1/export", "/feed.atom", "/v1/search?facets=true"):
                assert "casino" not in client.get(path).raise_for_status().text.lower()
            assert client.get(f"/v1/documents/{hidden['id']}").status_code == 404
        assert server.total("casino", server.owner) == 1

        assert sheaf.harvest(archive.url)["requests"] <= 3
        sheaf.run("audit")
        spam.text += " edited"
        sheaf.harvest(archive.rebuild(first=50).url, "--full")
        mirror = Archive(host, "mirror")
        mirror.posts = archive.posts
        sheaf.harvest(mirror.publish().url)
        assert (server.total("casino"), server.total("lantern")) == (0, 2)

        assert sheaf.json("unhide", "casino")["shown"].count(archive.url_of(spam)) == 1
        assert server.total("casino edited") == 1
        sheaf.run("audit")


def test_a_hidden_post_follows_a_renumbering_and_outlives_the_store(sheaf, archive):
    spam = archive.fill(1, 2).post("casino")
    sheaf.harvest(archive.publish().url)
    sheaf.run("hide", "casino")
    sheaf.harvest(archive.rebuild(first=50).url)
    assert [one["url"] for one in sheaf.export("casino").values()] == [archive.url_of(spam)]
    shutil.rmtree(sheaf.data / "index")
    sheaf.harvest(archive.url)
    assert [one["hidden"] for one in sheaf.export("casino").values()] == [True]


def test_only_a_query_shows_what_its_sender_kept_out(sheaf):
    with sheaf.serve("up") as server:
        shy = {"url": "a", "text": "shy lamp", "hidden": True}
        server.add(shy, {"url": "b", "text": "spam lamp"})
        assert "query" in sheaf.run("hide", status=2).stderr
        sheaf.run("hide", "spam")
        assert sheaf.json("unhide")["shown"] == ["b"]
        assert sheaf.json("unhide", "shy")["shown"] == ["a"]
        server.add(shy)
        assert server.total("lamp") == 2


def test_a_hidden_chat_stays_hidden_as_it_grows(sheaf, tmp_path):
    log = tmp_path / "#keepers-2015-03-02.log"
    log.write_text("10:00 <north> hello\n10:01 <bot> casino\n")
    sheaf.harvest(log)
    sheaf.run("hide", "casino")
    sheaf.run("forget", "--author", "north")
    log.write_text(log.read_text() + "10:02 <south> go away\n")
    sheaf.harvest(log)
    [chat] = sheaf.export().values()
    assert (chat["text"], chat["hidden"]) == ("<bot> casino\n<south> go away", True)


def test_too_broad_a_query_is_refused(harvester, archive, monkeypatch):
    harvester.harvest(archive.fill(1, 3).url)
    monkeypatch.setattr(rules, "MAX_HIDDEN", 2)
    with pytest.raises(BadInput, match="narrow it"):
        harvester.do(harvester.index.plan_rules(RuleRequest(action="hide", query="lantern")))
