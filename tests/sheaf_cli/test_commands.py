import json
import os
import random
import signal
import socket

import pytest

from sheaf.errors import BadInput
from sheaf_cli import config
from tests.support.command import Sheaf, eventually, free_port
from tests.support.host import Answer


def one_sentence(completed):
    [line] = completed.stderr.splitlines()
    return line


def test_the_demo_harvests_and_serves(sheaf):
    with sheaf.serve("demo") as server:
        eventually(lambda: "Try " in server.log.read_text())
        hit = sheaf.json("search", "Fresnel")["hits"][0]
        assert "Fresnel" in server.anonymous.get(hit["url"]).text
    assert server.process.returncode == 0


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        ("<html><body>Welcome to the harbour</body></html>", "not an archive"),
        ('<html><form><input type="password"></form></html>', "login page"),
        (Answer("", 404), "404"),
        (Answer("", 302, {"Location": "/page/"}), "redirects more than"),
        (Answer("", 301, {"Location": "http://127.0.0.2:1/page/"}), "use its new URL"),
    ],
)
def test_a_url_that_is_no_archive(sheaf, host, page, cause):
    host.pages["/page/"] = page
    assert cause in one_sentence(sheaf.run("harvest", host.url + "/page/", "--delay", 0, status=1))
    assert sheaf.json("tasks", "list") == []


def test_a_host_that_is_down(sheaf):
    url = f"http://127.0.0.1:{free_port()}/pipermail/keepers/"
    assert "is down" in one_sentence(sheaf.run("harvest", url, "--delay", 0, status=1))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["harvest", "lists/keepers.mbox"], "no URL, file, folder or task"),
        (["harvest", "http://127.0.0.1:1/", "--since", "last week"], "year first"),
        (["search", "fog", "--server", "localhost"], "starts with http://"),
    ],
)
def test_wrong_usage(sheaf, arguments, cause):
    assert cause in one_sentence(sheaf.run(*arguments, status=2))


def test_a_terminal_that_lacks_a_letter_gets_a_question_mark(sheaf, archive):
    sheaf.harvest(archive.fill(1, 1).url, "--category", "café")
    sheaf.environment["PYTHONIOENCODING"] = "ascii"
    assert "caf?" in sheaf.run("tasks", "show", "keepers").stdout
    assert sheaf.json("tasks", "show", "keepers")["categories"] == ["café"]


def test_a_port_in_use(sheaf):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in one_sentence(sheaf.run("up", "--port", taken.getsockname()[1], status=1))


def test_a_data_folder_that_is_a_file(sheaf):
    (sheaf.data / "file").touch()
    assert "data folder" in one_sentence(sheaf.run("search", "fog", "--data", "file", status=1))


def test_the_token_is_generated_for_the_owner_alone(sheaf, archive):
    del sheaf.environment["SHEAF_TOKEN"]
    with sheaf.serve("indexer") as server:
        token = sheaf.data / "token"
        assert token.stat().st_mode & 0o777 == 0o600
        assert sheaf.harvest(archive.fill(1, 2).url)["added"] == 2
        assert server.client(token.read_text().strip()).get("/v1/status").json()["documents"] == 2


def test_options_come_from_the_line_then_the_environment_then_the_file(sheaf, archive):
    sheaf.harvest(archive.fill(1, 5).url)
    (sheaf.data / "sheaf.toml").write_text("limit = 1\njson = true\n")

    def hits(*arguments):
        return len(json.loads(sheaf.run("search", "lantern", *arguments).stdout)["hits"])

    assert hits() == 1
    sheaf.environment["SHEAF_LIMIT"] = "2"
    assert (hits(), hits("--limit", 3)) == (2, 3)
    (sheaf.data / "sheaf.toml").write_text("limti = 1\n")
    assert "did you mean limit?" in one_sentence(sheaf.run("search", "lantern", status=2))


def test_a_harvest_is_searchable_as_it_goes_and_stops_cleanly(sheaf, archive):
    archive.fill(12, 20)
    with sheaf.start("harvest", archive.url, "--delay", 0.2, "--json", "--no-preview") as harvest:
        try:
            eventually(lambda: len(archive.host.log) > 6, 60)
            early = eventually(sheaf.export)
            assert "Another Sheaf" in one_sentence(sheaf.run("harvest", archive.url, status=1))
        finally:
            harvest.send_signal(signal.SIGINT)
        stdout, stderr = harvest.communicate()
    assert archive.url_of(archive.posts[-1]) in {document["url"] for document in early.values()}
    result = json.loads(stdout)
    assert (harvest.returncode, result["status"]) == (1, "cancelled") and "Traceback" not in stderr
    assert result["added"] + sheaf.harvest(archive.url)["added"] == 240


def test_kills_change_nothing_and_little_is_fetched_twice(sheaf, archive, host, tmp_path):
    archive.fill(20, 50)
    undisturbed = Sheaf(tmp_path / "undisturbed")
    needed = undisturbed.harvest(archive.url, "--no-preview")["requests"]
    host.log.clear()
    for point in sorted(random.Random(7).sample(range(needed), 4)):
        with sheaf.start("harvest", archive.url, "--delay", 0.002, "--no-preview") as harvest:
            eventually(
                lambda point=point: len(host.log) >= point or harvest.poll() is not None, 120
            )
            harvest.kill()
    assert sheaf.harvest(archive.url, "--no-preview")["status"] == "complete"
    assert sheaf.export() == undisturbed.export()
    assert len(host.log) < needed * 1.6


def test_an_argument_that_is_not_utf_8(sheaf):
    assert "cannot be written" in one_sentence(sheaf.run("tasks", "show", "caf\udce9", status=2))


def test_another_users_settings_are_not_taken_unasked(tmp_path, monkeypatch):
    planted = tmp_path / "sheaf.toml"
    planted.touch()
    if os.geteuid() == 0:
        os.chown(planted, 54321, -1)
    monkeypatch.setattr(os, "geteuid", lambda: 12345)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BadInput, match="another user's"):
        config.find(None, tmp_path / "data")
    assert config.find(planted, None) == config.find(None, tmp_path) == planted
