"""A client's folder of logs: what of it is public, and what a rotation does."""

import gzip
import shutil

import pytest

from harvester.spiders.irc.keys import ConversationKeys
from harvester.spiders.irc.spider import IrcSpider
from tests.support.mail import listed

OPENED = "--- Log opened Mon Mar 02 09:00:00 2015\n"
IRSSI = OPENED + "12:00 <north> Lit?\n12:01 <south> Yes.\n"
WEECHAT = "2015-03-02 12:00:00\tnorth\tLit?\n2015-03-02 12:01:00\tsouth\tYes.\n"
ZNC = "[12:00:00] <north> Lit?\n[12:01:00] <south> Yes.\n"
JOIN = "12:02 -!- west [w@example.org] has joined #{}\n"
CLIENTS = {
    "irssi": (
        {"net/#keepers.log": IRSSI, "net/&local.log": IRSSI, "net/#c#.log": IRSSI},
        {
            "net/north.log": IRSSI + "12:03 <west> I was south.\n",
            "net/nickserv.log": OPENED + "12:00 <south> identify lantern\n",
            "net/west.log": OPENED + "12:00 <south> Hello?\n12:05 <south_> Hello?\n",
            "net/west#1234.log": IRSSI,
            "net/+15550100.log": IRSSI,
            "net/&bitlbee.log": IRSSI,
            "net/all.log": IRSSI + JOIN.format("a") + JOIN.format("b"),
            "net/pasted.log": IRSSI + "12:02 <north> -!- west has joined #keepers\n",
        },
    ),
    "weechat": (
        {"irc.net.#keepers.weechatlog": WEECHAT},
        dict.fromkeys(
            ["irc.net.west.weechatlog", "irc.server.net.weechatlog", "core.weechat.weechatlog"],
            WEECHAT,
        ),
    ),
    "znc": (
        {"net/#keepers/2015-03-02.log": ZNC, "me_net_#lamps_20150302.log": ZNC},
        {
            "net/north/2015-03-02.log": ZNC,
            "net/west/2015-03-02.log": "[12:00:00] <south> Hello?\n",
            "jan/2015-03-02.log": "[12:00:00] <south> Hello?\n",
            "net/status/2015-03-02.log": ZNC,
            "me_net_north_20150302.log": ZNC,
        },
    ),
    "published": (
        {
            "2015-03-02.log": "[12:00:00] <north> A quiet day.\n",
            "keepers/2015/03/02.txt": ZNC,
            "lamps.2015-03-02.log": ZNC,
            "oil.log.2015-03-02": ZNC,
            "wicks.log": IRSSI + JOIN.format("wicks"),
            "bot.log": IRSSI + "12:02  *** west <west!w@example.org> has joined #bot\n",
            "horns.log": IRSSI + "12:03 <west> Good.\n",
        },
        {"unknown.log": IRSSI, "north/2015-03-02.log": ZNC},
    ),
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def paths(harvester, folder, published):
    links = {file.as_uri(): str(file.relative_to(folder)) for file in folder.rglob("*")}
    documents = harvester.documents().values()
    return {links[one.url] for one in documents if one.published == published}


@pytest.mark.parametrize("client", CLIENTS)
def test_only_channels_are_public(harvester, tmp_path, client):
    channels, others = CLIENTS[client]
    logs = write(tmp_path / "logs", channels | others)
    result = harvester.harvest(logs, public=True)
    assert (paths(harvester, logs, True), paths(harvester, logs, False)) == ({*channels}, {*others})
    assert (result.status, len(result.errors)) == ("complete", len(others))


def test_a_query_is_private_as_a_source_of_its_own_too(harvester, tmp_path):
    logs = write(tmp_path / "logs", CLIENTS["znc"][0] | CLIENTS["znc"][1])
    harvester.harvest(logs / "net/west", public=True)
    assert paths(harvester, logs, False) == {"net/west/2015-03-02.log"}


def test_private_lines_in_a_channels_log_are_left_out(harvester, tmp_path):
    private = [
        *["[west(w@example.org)] secret", "[msg(west)] secret", "[msg(west)] | secret"],
        *["-NickServ(s@services)- secret", "<NickServ> secret", "<*status> secret"],
        *["<west:#board> secret", "<west:@#keepers> secret", " * west:#board secret"],
        *[" (*) west secret", "*west* secret"],
    ]
    log = IRSSI + "".join(f"{hour}:03 {line}\n" for hour in (12, 15) for line in private)
    harvester.harvest(write(tmp_path / "logs", {"#keepers.log": log}), public=True)
    assert [one.text for one in harvester.documents().values()] == ["<north> Lit?\n<south> Yes."]


def test_settings_choose_logs_and_name_channels(harvester, tmp_path):
    names = ["a/#a.log", "a/#b.log", "a/#b.log.1", "a/quiet.log", "a/old/#a.log", "b/#a.log"]
    logs = write(tmp_path / "logs", dict.fromkeys(names, IRSSI))
    settings = {"include": "a/", "exclude": "#b.log, old/", "channels": "quiet.log"}
    assert harvester.harvest(logs, settings=settings).added == 2
    assert paths(harvester, logs, True) == {"a/#a.log", "a/quiet.log"}


def day(number):
    """Every day's stretches begin at the same times."""
    return "".join(
        f"2019-12-{number:02} {hour}:00:00\tnorth\tDay {number}, {hour}.\n" for hour in (10, 15)
    )


def test_a_growing_log_is_judged_anew(harvester, host):
    log = "".join(day(number) * 40 for number in (1, 2, 3))
    for channel, published in (("", False), ("#a", True), ("#b", False)):
        log += f"2019-12-03 16:00:00\t-->\twest (w@example.org) has joined {channel}\n"
        host.pages["/a.log"] = log
        harvester.harvest(f"{host.url}/a.log")
        assert {one.published for one in harvester.documents().values()} == {published}


def ids(harvester):
    return {one.text: one.id for one in harvester.documents().values()}


def rotate(log, style, number):
    if style == "dated":
        log.rename(f"{log}-201912{number:02}")
        return
    for count in range(9, 0, -1):
        for old in log.parent.glob(f"{log.name}.{count}*"):
            old.rename(str(old).replace(f"{log.name}.{count}", f"{log.name}.{count + 1}"))
    old = log.rename(f"{log}.1")
    if style == "gzip":
        (log.parent / f"{old.name}.gz").write_bytes(gzip.compress(old.read_bytes()))
        old.unlink()


@pytest.mark.parametrize("style", ["numbered", "dated", "gzip"])
def test_stretches_keep_their_ids_through_rotations(harvester, tmp_path, style):
    logs = write(tmp_path / "logs", {"#a.log": day(1)})
    harvester.harvest(logs)
    for number in (2, 3, 4):
        before = ids(harvester)
        rotate(logs / "#a.log", style, number)
        for text in (None, "", day(number)):
            write(logs, {} if text is None else {"#a.log": text})
            result = harvester.harvest(logs)
            assert (result.status, result.added, result.removed) == ("complete", 2 * bool(text), 0)
        assert before.items() < ids(harvester).items()
    before = ids(harvester)
    others = sorted(set(logs.iterdir()) - {logs / "#a.log"})
    others[0 if style == "dated" else -1].unlink()
    assert (harvester.harvest(logs).removed, harvester.full(logs).updated) == (2, 0)
    assert ids(harvester) == {text: id for text, id in before.items() if "Day 1" not in text}


@pytest.mark.parametrize("loses_manifest", [False, True])
def test_ids_without_a_day_are_kept(harvester, tmp_path, monkeypatch, loses_manifest):
    """Those of version 1, which did not read rotated files."""
    name = "irc.net.#a.weechatlog"
    logs = write(tmp_path / "logs", {name: day(2) + day(3)})
    with monkeypatch.context() as patch:
        patch.setattr(IrcSpider, "version", 1)
        patch.setattr(ConversationKeys, "_slot", lambda _, clock: clock.seconds)
        harvester.harvest(logs)
    before = ids(harvester)
    write(logs, {f"{name}.2": day(1), f"{name}.1": day(2) + day(3), name: day(4)})
    if loses_manifest:
        harvester.close()
        shutil.rmtree(harvester.folder.part("harvest") / "manifests")
        harvester.open()
    for run in (harvester.harvest, harvester.full):
        assert (run(logs).removed, len(ids(harvester))) == (0, 8)
        assert before.items() < ids(harvester).items()


def test_a_source_of_one_file_keeps_what_was_rotated_out(harvester, tmp_path):
    log = write(tmp_path / "logs", {"#a.log": day(1)}) / "#a.log"
    harvester.harvest(log)
    before = ids(harvester)
    rotate(log, "numbered", 2)
    log.write_text(day(2))
    for run in (harvester.harvest, harvester.full):
        assert (run(log).status, len(ids(harvester))) == ("complete", 4)
    assert before.items() < ids(harvester).items()


def test_an_old_part_that_cannot_be_read_removes_nothing(harvester, tmp_path):
    logs = write(tmp_path / "logs", {"#a.log": day(1), "#b.log": day(1)})
    harvester.harvest(logs)
    write(logs, {"#a.log": day(2), "#a.log.1.zip": "PK\3\4\0\0"})
    result = harvester.harvest(logs)
    assert (result.status, result.removed) == ("partial", 0)
    assert "cannot be decompressed" in result.errors[0].reason


def test_a_rotation_during_a_run_removes_nothing(harvester, tmp_path, monkeypatch):
    logs = write(tmp_path / "logs", {"#a.log": day(1), "#b.log": day(1)})
    harvester.harvest(logs)
    listing = IrcSpider.listing

    def overtaken(self, volume, *rest):
        if volume.key == "#a":
            write(logs, {"#a.log.1": day(1), "#a.log": day(2)})
        return listing(self, volume, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(IrcSpider, "listing", overtaken)
        result = harvester.harvest(logs)
    assert (result.status, result.removed) == ("partial", 0)
    assert (harvester.harvest(logs).status, len(harvester.documents())) == ("complete", 6)


def test_old_parts_are_not_fetched_again_while_a_log_grows(harvester, host):
    for text in (day(2), day(2) + day(3)):
        host.pages.update(listed({"#a.log.1": day(1), "#a.log": text}, "/logs/"))
        host.log.clear()
        harvester.harvest(f"{host.url}/logs/")
    assert len(ids(harvester)) == 6
    assert [one.status for one in host.log if "#a.log" in one.path] == [206]
