"""Top-level settings of sheaf.toml, and the tasks that it declares."""

from schedules.fields import for_table
from tests.support.archive import Archive


def settings(sheaf, *lines):
    (sheaf.data / "sheaf.toml").write_text("\n".join(lines))


def shown(sheaf, *keys):
    return {one["name"]: [one[key] for key in keys] for one in sheaf.json("tasks", "list")}


def test_top_level_options_reach_declared_tasks_but_their_tables_win(sheaf, archive, host):
    tables = [
        f'[tasks.plain]\naddress = "{archive.fill(1, 1).url}"',
        f'[tasks.own]\naddress = "{Archive(host, "own").fill(1, 1).url}"\ngroups = ["board"]',
    ]
    top = ["public = false", 'group = "staff"', "delay = 0", "since = 2001", 'name = "other"']
    settings(sheaf, *top, *tables)
    sheaf.run("harvest", "own")
    assert shown(sheaf, "is_public", "groups", "delay", "since") == {
        "plain": [False, ["staff"], 0, "2001"],
        "own": [False, ["board"], 0, "2001"],
    }
    settings(sheaf, "public = true", "delay = 0", *tables)
    sheaf.run("harvest", "plain")
    assert shown(sheaf, "is_public", "since") == {"plain": [False, ""], "own": [False, ""]}


def test_a_top_level_public_opens_only_new_tasks(sheaf, tmp_path):
    (tmp_path / "a.txt").write_text("lantern")
    settings(sheaf, "public = true")
    sheaf.run("harvest", tmp_path / "a.txt", "--name", "notes")
    assert shown(sheaf, "is_public") == {"notes": [True]}
    sheaf.run("tasks", "change", "notes", "--private")
    sheaf.run("harvest", "notes")
    assert shown(sheaf, "is_public") == {"notes": [False]}


def test_the_environment_closes_declared_tasks(sheaf, archive):
    settings(sheaf, f'[tasks.plain]\naddress = "{archive.fill(1, 1).url}"\ndelay = 0')
    sheaf.environment["SHEAF_PUBLIC"] = "false"
    sheaf.run("tasks", "run", "plain")
    assert shown(sheaf, "is_public") == {"plain": [False]}


def test_top_level_credentials_go_to_no_declared_host(sheaf, archive, host):
    secrets = ['username = "u"', 'password = "p"', 'header = ["X-Key: k", "From: desk"]']
    settings(sheaf, *secrets, f'[tasks.a]\naddress = "{archive.fill(1, 1).url}"\ndelay = 0')
    sheaf.run("harvest", "a")
    sent = {tuple(one.headers[n] for n in ("Authorization", "X-Key", "From")) for one in host.log}
    assert sent - {(None, None, None)} == {(None, None, "desk")}  # robots.txt gets no header.


def test_a_password_goes_only_to_a_table_that_names_its_user():
    defaults = {"username": "keeper", "password": "p"}
    assert for_table(defaults, {"username": "keeper"}) == {"password": "p"}
    assert for_table(defaults, {"username": "pilot"}) == {}


def test_a_tables_period_and_groups_outrank_a_top_level_cron_and_public():
    table = {"period": "1d", "groups": ["staff"]}
    assert for_table({"cron": "@hourly", "public": True}, table) == {}
