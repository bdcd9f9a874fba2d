"""With tasks.db lost, the index's records keep private sources private."""

import asyncio

import pytest

from schedules.declared import declare
from sheaf.folder import DataFolder
from sheaf_cli.backup.restoring import restore
from sheaf_cli.backup.taking import back_up
from tests.support.archive import Archive


def lose_tasks(station):
    station.close()
    (station.folder.path / "harvest/tasks.db").unlink()
    station.open()


def groups(station):
    return {one.name: one.groups for one in station.index.store.sources()}


@pytest.mark.parametrize("name", ["keepers", "secret"])
@pytest.mark.parametrize("again", [{}, {"defaults": {"public": True}}])
def test_harvesting_again_opens_nothing(station, archive, name, again):
    station.harvest(archive.fill(1, 1).url, name=name, groups=["staff"])
    lose_tasks(station)
    assert station.harvest(archive.url, **again).status == "complete"
    assert groups(station) == {name: ("staff",)}


def test_only_an_explicit_word_opens_it(station, archive):
    station.harvest(archive.fill(1, 1).url, public=False)
    lose_tasks(station)
    station.harvest(archive.url, name="copy")
    station.harvest(archive.url, name="keepers", public=True)
    assert groups(station) == {"copy": (), "keepers": ("public",)}


def test_declaring_again_opens_nothing(station, archive):
    tables = {"lights": {"address": archive.fill(1, 1).url.rstrip("/"), "delay": 0}}
    station.do(declare(station.admin, tables, {}))
    station.harvest("lights", public=False)
    lose_tasks(station)
    for _ in range(2):
        station.do(declare(station.admin, tables, {"public": True}))
        assert station.harvest("lights").status == "complete"
    assert groups(station) == {"lights": ()}


def publish(host, *names):
    for name in names:
        Archive(host, name).fill(1, 1)
    links = "".join(f'<a href="{name}/">{name}/</a>\n' for name in names)
    host.pages["/pipermail/"] = f"<html><title>Index of /pipermail</title><pre>{links}</pre></html>"
    return host.url + "/pipermail/"


def harvest_all(station, url, **fields):
    for name in station.harvest(url, **fields).members:
        station.harvest(name)


def test_a_private_list_of_a_public_host_stays_private(station, host):
    harvest_all(station, url := publish(host, "keepers", "pilots"), public=True)
    station.task("pilots", public=False)
    lose_tasks(station)
    harvest_all(station, url, public=True)
    assert groups(station) == {"keepers": ("public",), "pilots": ()}


def test_a_private_host_stays_private_for_new_lists_too(station, host):
    harvest_all(station, publish(host, "keepers", "pilots"), public=False)
    lose_tasks(station)
    harvest_all(station, publish(host, "keepers", "pilots", "tides"))
    assert "tides" in groups(station) and set(groups(station).values()) == {()}


def test_a_restored_host_reopens_no_list_that_is_newer_than_the_backup(station, host, tmp_path):
    harvest_all(station, publish(host, "keepers", "pilots"))
    back_up(station.folder, tmp_path / "backup")
    harvest_all(station, url := publish(host, "keepers", "pilots", "shut", "removed", "new"))
    station.task("shut", public=False)
    station.do(station.admin.remove("removed"))
    station.close()
    asyncio.run(restore(DataFolder(station.folder.path), tmp_path / "backup", [], force=True))
    station.open()
    harvest_all(station, url)
    assert groups(station) == dict.fromkeys(["keepers", "pilots", "new"], ("public",)) | {
        "shut": ()
    }
