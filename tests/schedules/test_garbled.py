"""Whatever is typed for a task is understood, or refused in a sentence."""

import json
from contextlib import suppress
from itertools import islice
from zoneinfo import ZoneInfo

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harvester.task import NAME, Task
from schedules import timetable
from schedules.fields import names_for, task_from
from schedules.model import SiteKick
from schedules.routing import task_for
from sheaf import wire
from sheaf.errors import BadInput, NotFound
from sheaf_cli import config
from sheaf_cli.commands import harvest
from sheaf_cli.main import build
from tests.indexer_service.cluster.garbling import garbled, strung, values

KEEPERS = Task(name="keepers", uuid="u", address="https://example.org/keepers/", password="s3same")
SETTINGS = b"""port = 8700
site-logo = "~logo.png"
group = ["staff"]
public = true
[tasks.keepers]
address = "file://archive/keepers"
since = 2004-03-27
headers = {From = "office@example.org"}
"""
MAIL = b"""From north@example.org Sat Mar 27 14:00:00 2004
List-Id: =?utf-8?q?Keepers?= <keepers.example.org>
List-Archive: <https://example.org/keepers/>
Message-ID:
 <1@example.org>

Text
"""
cron_fields = st.sampled_from(["*", "1", "30", "*/7", "1-3"]) | strung(
    *"*/,-#L12", "LW", "MON", most=4
)


@given(
    st.lists(cron_fields, min_size=5, max_size=5).map(" ".join)
    | st.sampled_from(["30 1 * * *", "30 2 * * *"]),
    st.sampled_from(["UTC", "Europe/Lisbon", "Australia/Lord_Howe", "America/Santiago"]),
    st.floats(0, 4e9) | st.floats(1792886400, 1792897200),
)
def test_a_cron_line_comes_later_and_on_the_minute(monkeypatch, line, zone, moment):
    monkeypatch.setattr(timetable, "get_localzone", lambda: ZoneInfo(zone))
    with suppress(BadInput):
        due = timetable.cron_after(line, moment)
        assert due > moment and due % 60 == 0


@given(strung("1", "15", ".", "m", "hours", "never", most=4))
def test_a_period_is_at_least_a_second(period):
    with suppress(BadInput):
        assert (timetable.seconds_in(period) or 1) >= 1


@given(
    st.dictionaries(
        st.sampled_from(sorted({*Task.__struct_fields__} - {"ca_file"})), values, max_size=2
    ),
    st.none() | strung("http://", "/", "[", "]", "@", ":", "?", "example.org", "%"),
    st.sampled_from([None, KEEPERS]),
)
def test_fields_that_are_taken_can_be_stored_and_named(fields, address, old):
    with suppress(BadInput):
        task = task_from(fields if address is None else {**fields, "address": address}, old)
        assert msgspec.json.decode(msgspec.json.encode(task), type=Task) == task
        assert all(map(NAME.fullmatch, islice(names_for(task.address), 3)))


@pytest.fixture(scope="module")
def root():
    return build()


@given(garbled(SETTINGS))
def test_sheaf_toml_gives_plain_defaults(root, tmp_path, text):
    (path := tmp_path / "sheaf.toml").write_bytes(text)
    config.read.cache_clear()
    with suppress(BadInput):
        defaults = config.defaults_for(root, path)
        assert json.loads(json.dumps(defaults))["up"]["config"] == str(path)


@given(garbled(MAIL))
def test_a_mail_kicks_its_list_or_none(tmp_path, mail):
    (path := tmp_path / "mail").write_bytes(mail)
    names = {"archive": "List-Archive", "list_id": "List-Id", "message_id": "Message-ID"}
    with suppress(BadInput, NotFound):
        headers = harvest._headers_of(str(path))
        kick = {field: harvest._bare(headers.get(name)) for field, name in names.items()}
        assert task_for(wire.decode(msgspec.json.encode(kick), SiteKick), [KEEPERS]) == KEEPERS
        assert b"keepers" in mail
