import gzip

import pytest

from sheaf.errors import BadInput
from tests.support.mail import listed

SAID = "<north> Is the lámp lit?\n* south looks\n<south> It is."
LOGS = {
    "irssi.log": "--- Log opened Mon Mar 02 09:00:00 2015\n"
    "11:59 -!- south [s@example.org] has joined #keepers\n12:00 <@north> Is the lámp lit?\n"
    "12:01  * south looks\n12:02 < south> \x0304,01It \x02is\x0f.\n",
    "irssi-de.log": "--- Day changed Mo Mär 02 2015\n"
    "12:00< north> Is the lámp lit?\n12:01 * south looks\n12:02< south> It is.\n",
    "irssi-zh.log": "--- Day changed 一  3月 02 2015\n"
    "12:00   north| Is the lámp lit?\n12:01   * | south looks\n12:01   * | west joined #keepers\n"
    "12:02   south| It is.\n",
    "irssi-unmarked.log": "12:00 < north> Is the lámp lit?\n12:01  * south looks\n"
    "12:02 < south> It is.\n--- Day changed Tue Mar 03 2015\n",
    "irc.net.#keepers.weechatlog": "2015-03-02 11:59:00\t-->\tsouth (s@example.org) has joined\n"
    "2015-03-02 12:00:00\t@north\tIs the lámp lit?\n2015-03-02 12:01:00\t *\tsouth looks\n"
    "2015-03-02 12:01:00\t<--\twest has quit\n2015-03-02 12:01:00\t--\tMode +o\n"
    "2015-03-02 12:02:00\tsouth\tIt is.\n",
    "znc_#keepers_20150302.log": "[11:59:00] *** Joins: south (s@example.org)\n"
    "[12:00:00] <north> Is the lámp lit?\n[12:01:00] * south looks\n[12:02:00] <south> It is.\n",
    "supybot.log": "2015-03-02T11:59:00  *** south has joined #keepers\n"
    "2015-03-02T12:00:00  <north> Is the lámp lit?\n2015-03-02T12:01:00  * south looks\n"
    "2015-03-02T12:02:00  <south> It is.\n",
    "old-supybot.log": "[02-Mar-2015 12:00:00]  <north> Is the lámp lit?\n"
    "[02-Mar-2015 12:01:00]  * south looks\n[02-Mar-2015 12:02:00]  <south> It is.",
    "xhtml.log.html": '<html><meta content="irclog2html.py 2.11">\n<div class="irclog">\n'
    '<p class="servermsg">--- Day changed Mon Mar 02 2015</p>\n'
    '<p id="t12:00" class="comment"><a href="#t12:00" class="time">12:00</a> '
    '<span class="nick">&lt;north&gt;</span> <span class="text">Is the lámp lit?</span></p>\n'
    '<p id="t12:01" class="action"><a href="#t12:01" class="time">12:01</a> * south looks</p>\n'
    '<p id="t12:01" class="part"><a href="#t12:01" class="time">12:01</a> * west left</p>\n'
    '<p id="t12:02" class="comment"><span class="nick">&lt;south&gt;</span> It is.</p>\n</html>',
}
CLEAN = LOGS["irssi.log"]
FORMS = {
    "crlf.log": CLEAN.replace("\n", "\r\n").encode(),
    "cr.log": CLEAN.replace("\n", "\r").encode(),
    "bom.log": CLEAN.encode("utf-8-sig"),
    "latin.log": CLEAN.encode("latin-1"),
    "wide.log": CLEAN.encode("utf-16"),
    "spaced.log": ("The keepers' log\n\n" + CLEAN.replace("\n", "\n\n")).encode(),
    "packed.log.gz": gzip.compress(CLEAN.encode()),
}


def conversations(harvester):
    return sorted(harvester.documents().values(), key=lambda one: one.date)


def test_every_format_and_form_is_recognised_and_gives_the_same_stretch(harvester, tmp_path):
    files = {name: log.encode() for name, log in LOGS.items()} | FORMS
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
        harvester.harvest(tmp_path / name, settings={"timezone": "Europe/Prague"})
    documents = conversations(harvester)
    for one in documents:
        said = one.text, one.date, one.extra["speakers"]
        assert said == (SAID, "2015-03-02T11:00:00Z", ["north", "south"]), one.url
    assert len(documents) == len(files)


def test_a_hit_links_to_its_line_and_from_matches_any_speaker(sheaf, tmp_path):
    (log := tmp_path / "keepers.log.html").write_text(LOGS["xhtml.log.html"])
    sheaf.harvest(log, "--base-url", "https://example.org/keepers.html")
    (hit,) = sheaf.json("search", "looks from:south")["hits"]
    assert hit["url"] == "https://example.org/keepers.html#t12:01"


def chatter(hours, word="tide"):
    return "".join(
        f"[{hour:02}:{minute:02}:00] <north> The {word} is at {minute} {'.' * 80}\n"
        for hour in hours
        for minute in range(25)
    )


def test_only_the_new_part_of_a_log_is_fetched_and_a_rewrite_is_noticed(harvester, host):
    path = "/logs/#keepers.2015-03-02.log"

    def harvest(log):
        host.pages.update(listed({path.removeprefix("/logs/"): log}, "/logs/"))
        host.log.clear()
        result = harvester.harvest(f"{host.url}/logs/")
        statuses = [visit.status for visit in host.log if visit.path == path]
        return statuses, result.added, result.updated, result.removed

    log = chatter(range(0, 12, 2))
    harvest(log)
    ids = [one.id for one in conversations(harvester)]
    assert harvest(log) == ([304], 0, 0, 0)
    log += "[10:26:00] <south> So it is.\n" + chatter([14])
    assert harvest(log) == ([206], 1, 1, 0)
    assert [one.id for one in conversations(harvester)][:6] == ids
    assert harvest(log.replace("tide", "mist", 1)) == ([206, 200], 0, 1, 0)
    assert harvest(log.removeprefix(chatter([0])) + chatter([16, 18])) == ([206, 200], 2, 0, 1)
    assert harvest(chatter([2, 4, 6, 8])) == ([416, 200], 0, 0, 4)
    host.etags = False  # And no ranges either.
    assert harvest(chatter([2, 4, 6, 8, 20])) == ([200], 1, 0, 0)


def test_every_channel_is_followed_and_so_is_the_end_of_yesterday(harvester, host):
    logs = {f"#{name}.2015-03-0{day}.log": chatter([1]) for name in "ab" for day in (1, 2)}
    host.pages.update(listed(logs, "/logs/"))
    harvester.harvest(f"{host.url}/logs/")
    logs["#a.2015-03-02.log"] += chatter([5])
    logs["#b.2015-03-02.log"] += chatter([5])
    logs["#b.2015-03-03.log"] = "[00:01:00] *** Joins: south (s@example.org)\n"
    host.pages.update(listed(logs, "/logs/"))
    assert harvester.harvest(f"{host.url}/logs/").added == 2


def test_days_roll_over_without_markers_and_no_stretch_is_endless(harvester, tmp_path):
    flood = "23:00 <north> Fog.\n" * 450
    (log := tmp_path / "2015-03-02.log").write_text(f"{flood}23:59 <a> Lit?\n00:01 <b> Yes.\n")
    log.write_text(log.read_text() + "09:00 <a> Morning.\n")
    harvester.harvest(log)
    shapes = [(one.date[8:16], one.text.count("\n") + 1) for one in conversations(harvester)]
    assert sorted(shapes) == [
        *[("02T23:00", 50), ("02T23:00", 200), ("02T23:00", 200)],
        *[("02T23:59", 2), ("03T09:00", 1)],
    ]


def test_a_line_in_another_encoding_spoils_no_other(harvester, tmp_path):
    lines = ["燈塔".encode(), "燈塔".encode("big5")]
    (log := tmp_path / "a.log").write_bytes(b"".join(b"12:00 <a> %b\n" % one for one in lines))
    harvester.harvest(log, settings={"encoding": "big5"})
    assert conversations(harvester)[0].text == "<a> 燈塔\n<a> 燈塔"


def test_what_is_ambiguous_or_mistyped_is_named(harvester, tmp_path):
    (log := tmp_path / "a.log").write_text("02/03/2015 12:00 <north> Lit.\n")
    assert "02/03/2015 can be read in two ways" in harvester.harvest(log).errors[0].reason
    with pytest.raises(BadInput, match="'Lisbon' is no time zone"):
        harvester.task(log, settings={"timezone": "Lisbon"})
