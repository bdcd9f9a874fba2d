"""The events, stamps and file names of each client and bot."""

import pytest

from harvester.spiders.irc import conversations, keys, lines

SAID = "<north> Is the lamp lit?\n* south has quit smoking\n<south> It is."
HEXCHAT_EVENTS = [
    "Now talking on #keepers",
    "Topic for #keepers is: Oil",
    "Topic for #keepers set by west!w@example.org (Sun Mar  1 10:00:00 2015)",
    "south (s@example.org) has joined",
    "south (s@example.org) hat den Raum betreten",
    "west has quit (Ping timeout: 240 seconds)",
    "west is now known as east",
    "ChanServ gives channel operator status to north",
    "north sets ban on *!*@example.net",
    "north sets mode +m on #keepers",
    "north has kicked west from #keepers (fog)",
    "north has changed the topic to: Wicks",
    "You are now known as north_",
    "[west] is logged in as west",
    "Disconnected (Connection reset by peer)",
]
MIRC_EVENTS = [
    "Now talking in #keepers",
    "Topic is 'Oil'",
    "Set by west!w@example.org on Sun Mar 01 10:00:00 2015",
    "Joins: south (s@example.org)",
    "west (w@example.org) Quit (Quit: bye)",
    "west has left #keepers",
    "north sets mode: +o south",
    "north changes topic to 'Wicks'",
    "west was kicked by north (fog)",
    "Attempting to rejoin channel #keepers",
    "Disconnected",
]
EGGDROP = (
    "[11:58:00] south (s@example.org) joined #keepers.\n[11:58:10] Nick change: west -> east\n"
    "[11:58:20] #keepers: mode change '+o south' by north!n@example.org\n"
    "[11:58:30] east (w@example.org) left irc: Quit: bye\n[11:59:00] @<north> For operators.\n"
    "[12:00:00] <north> Is the lamp lit?\n[12:01:00] Action: south has quit smoking\n"
    "[12:02:00] <south> It is.\n"
)
LOGS = {
    "hexchat.log": "**** BEGINNE LOGBUCH UM Mon Mar  2 11:00:00 2015\n\n"
    + "".join(f"Mär 02 11:59:00 *\t{event}\n" for event in HEXCHAT_EVENTS)
    + "Mär 02 12:00:00 <north>\tIs the lamp lit?\nMär 02 12:01:00 *\tsouth has quit smoking\n"
    "Mär 02 12:01:30 -west-\tA notice.\nMär 02 12:02:00 <south>\tIt is.\n",
    "mirc.log": "\nSession Start: Sun Mar 01 23:00:00 2015\nSession Ident: #keepers\n"
    + "".join(f"\x0303[23:00] * {event}\n" for event in MIRC_EVENTS)
    + "Session Time: Mon Mar 02 00:00:00 2015\n[12:00] <@north> Is the lamp lit?\n"
    "\x0306[12:01] * @south has quit smoking\n[12:02] <south> It is.\n",
    "untimed.log": "Session Start: Mon Mar 02 12:00:00 2015\nSession Ident: #keepers\n"
    f"* Now talking in #keepers\n* west has quit (bye)\n{SAID}\n",
    "eggdrop.log.02Mar2015": EGGDROP,
    "eggdrop.log.yesterday": f"{EGGDROP}[00:00:00] --- Tue Mar  3 2015\n",
    "2015-03-02.log": "[03:00:00] * west joined the channel\n[05:00:00] * west has quit\n"
    "[12:00:00] <north!n@example.org> Is the lamp lit?\n[12:01:00] * south has quit smoking\n"
    "[12:02:00] <south> It is.\n[18:00:00] * south left the channel\n",
}


def harvested(harvester, path, log):
    path.write_text(log)
    result = harvester.harvest(path)
    return result, sorted(harvester.documents().values(), key=lambda one: one.date)


@pytest.mark.parametrize("name", LOGS)
def test_only_speech_is_read(harvester, tmp_path, name):
    result, (one,) = harvested(harvester, tmp_path / name, LOGS[name])
    assert (one.text, one.date, one.published) == (SAID, "2015-03-02T12:00:00Z", True)
    assert (result.status, result.errors) == ("complete", [])


def test_a_star_is_always_an_action_where_joins_have_their_own_mark(harvester, tmp_path):
    actions = ["* north has quit", "* north is now known as Keeper", "* north has left the room"]
    log = "".join(f"[12:00:00] {one}\n" for one in ["*** Joins: north (n@example.org)", *actions])
    _, (one,) = harvested(harvester, tmp_path / "#a_20150302.log", log)
    assert one.text.splitlines() == actions


def test_events_in_a_page_are_no_actions(harvester, tmp_path):
    rows = "".join(
        f'<tr id="t02 Mar {time}"><td class="action" colspan="2">* {text}</td></tr>\n'
        for time, text in [("08:00", "Topic is 'Oil'"), ("12:00", "north looks")]
    )
    page = f'<html><meta content="irclog2html.py">\n<table class="irclog">\n{rows}</table></html>'
    _, (one,) = harvested(harvester, tmp_path / "2015-03-02.log.html", page)
    assert (one.text, one.date) == ("* north looks", "2015-03-02T12:00:00Z")


def test_eggdrops_days_are_read_in_order(harvester, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    for suffix in ("28Feb2015", "01Mar2015", "01Apr2015"):
        (folder / f"keepers.log.{suffix}").write_text(EGGDROP.replace("bye", suffix))
    harvester.harvest(folder)
    days = sorted(one.date[:10] for one in harvester.documents().values())
    assert days == ["2015-02-28", "2015-03-01", "2015-04-01"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Dec 31 23:55:00", "Jan 01 01:05:00"),
        ("[31 Dec 23:55]", "[01 Jan 01:05]"),
        ("déc. 31 23:55:00", "janv. 01 01:05:00"),
        ("12月 31 23:55:00", " 1月 01 01:05:00"),
        ("[31/12/19 23:55]", "[01/01/20 01:05]"),
        ("[31.12. 23:55]", "[01.01. 01:05]"),
        ("[12/31 11:55pm]", "[01/01 1:05am]"),
        ("[Tue 23:55]", "[Wed 01:05]"),
        ("[Tue Dec 31 23:55:00 2019]", "[Wed Jan  1 01:05:00 2020]"),
        ("[2019-12-31] [23:55:00]", "[2020-01-01] [01:05:00]"),
        ("1577836500", "1577840700"),
    ],
)
def test_stamps_over_new_year(harvester, tmp_path, before, after):
    log = f"{before} <north> Oil.\n{after} <south> Wick.\n"
    _, found = harvested(harvester, tmp_path / "#a.2019-12-31.log", log)
    assert [one.date for one in found] == ["2019-12-31T23:55:00Z", "2020-01-01T01:05:00Z"]


def test_a_replayed_line_and_a_later_marker_give_the_earlier_year(harvester, tmp_path):
    log = (
        "Aug 01 10:00:00 <north>\tOil.\n**** BEGIN LOGGING AT Thu Jan  2 09:00:00 2020\n"
        "Dec 30 10:00:00 <north>\tWick.\nJan 02 10:00:00 <north>\tFog.\n"
    )
    _, found = harvested(harvester, tmp_path / "#a.log", log)
    assert [one.date[:10] for one in found] == ["2019-08-01", "2019-12-30", "2020-01-02"]


def test_mircs_window_for_one_person_is_private(harvester, tmp_path):
    log = LOGS["untimed.log"].replace("Ident: #keepers", "Ident: south")
    _, (one,) = harvested(harvester, tmp_path / "2015-03-02.log", log)
    assert not one.published


@pytest.mark.parametrize(
    "unread", ["(12:05:00) south: It is.\n", "day 2, 12h05 <south> It is.\n", "<south> Yes.\n" * 2]
)
def test_lines_in_an_unknown_format_are_reported(harvester, tmp_path, unread):
    log = "[12:00] <north> Lit?\n" * (1 if unread[0] == "<" else 4) + unread
    result, (_,) = harvested(harvester, tmp_path / "#a.2015-03-02.log", log)
    assert result.status == harvester.harvest(tmp_path / "#a.2015-03-02.log").status == "partial"
    assert "in an unknown format" in result.errors[0].reason


def test_a_conversation_keeps_its_id_when_its_start_is_read_otherwise(harvester, host, monkeypatch):
    log = "".join(f"[0{hour}:00] <north> {'Fog. ' * 400}\n" for hour in range(4))
    host.pages["/#a.2015-03-02.log"] = log = f"{log}[11:50] * west has quit\n[12:00] <north> Oil.\n"
    url = f"{host.url}/%23a.2015-03-02.log"
    with monkeypatch.context() as patch:
        patch.setattr(lines, "LIKELY_EVENT", conversations.OWN_MARK)
        harvester.harvest(url)
    ids = set(harvester.documents())
    assert (harvester.full(url).updated, set(harvester.documents())) == (1, ids)
    host.pages["/#a.2015-03-02.log"] = f"{log}[12:01] <south> Wick.\n"
    assert (harvester.harvest(url).updated, set(harvester.documents())) == (1, ids)
    assert host.log[-1].status == 206


def test_a_conversation_that_was_dated_a_year_early_keeps_its_id(harvester, tmp_path, monkeypatch):
    log = "**** BEGIN LOGGING AT {}\nJan 01 01:05:00 <north>\tOil.\n"
    path = tmp_path / "#a.log"
    with monkeypatch.context() as patch:  # As stored by 0.2.0, whose keys have no day.
        patch.setattr(keys.ConversationKeys, "_slot", lambda self, clock: clock.seconds)
        _, (before,) = harvested(harvester, path, log.format("Tue Jan  1 00:00:00 2019"))
    for more in ("", "\n"):
        _, (one,) = harvested(harvester, path, log.format("Tue Dec 31 23:00:00 2019") + more)
        assert (one.id, one.date) == (before.id, "2020-01-01T01:05:00Z")
