"""With tasks.db lost, the index's records keep private sources private."""

import asyncio

import pytest

from schedules.declared import declare
from sheaf.folder import DataFolder
from sheaf_cli.backup.restoring import restore
from sheaf_cli.backup.taking import back_up
from tests.support.archive import Archive


def lose_tasks(harvester):
    harvester.close()
    (harvester.folder.path / "harvest/tasks.db").unlink()
    harvester.open()


def groups(harvester):
    return {one.name: one.groups for one in harvester.index.store.sources()}


@pytest.mark.parametrize("name", ["keepers", "secret"])
@pytest.mark.parametrize("again", [{}, {"defaults": {"public": True}}])
def test_harvesting_again_opens_nothing(harvester, archive, name, again):
    harvester.harvest(archive.fill(1, 1).url, name=name, groups=["staff"])
    lose_tasks(harvester)
    assert harvester.harvest(archive.url, **again).status == "complete"
    assert groups(harvester) == {name: ("staff",)}


def test_only_an_explicit_word_opens_it(harvester, archive):
    harvester.harvest(archive.fill(1, 1).url, public=False)
    lose_tasks(harvester)
    harvester.harvest(archive.url, name="copy")
    harvester.harvest(archive.url, name="keepers", public=True)
    assert groups(harvester) == {"copy": (), "keepers": ("public",)}


def test_declaring_again_opens_nothing(harvester, archive):
    tables = {"lights": {"address": archive.fill(1, 1).url.rstrip("/"), "delay": 0}}
    harvester.do(declare(harvester.admin, tables, {}))
    harvester.harvest("lights", public=False)
    lose_tasks(harvester)
    for _ in range(2):
        harvester.do(declare(harvester.admin, tables, {"public": True}))
        assert harvester.harvest("lights").status == "complete"
    assert groups(harvester) == {"lights": ()}


def publish(host, *names):
    for name in names:
        Archive(host, name).fill(1, 1)
    links = "".join(f'<a href="{name}/">{name}/</a>\n' for name in names)
    host.pages["/pipermail/"] = f"<html><title>Index of /pipermail</title><pre>{links}</pre></html>"
    return host.url + "/pipermail/"


def harvest_all(harvester, url, **fields):
    for name in harvester.harvest(url, **fields).members:
        harvester.harvest(name)


def test_a_private_list_of_a_public_host_stays_private(harvester, host):
    harvest_all(harvester, url := publish(host, "keepers", "pilots"), public=True)
    harvester.task("pilots", public=False)
    lose_tasks(harvester)
    harvest_all(harvester, url, public=True)
    assert groups(harvester) == {"keepers": ("public",), "pilots": ()}


def test_a_private_host_stays_private_for_new_lists_too(harvester, host):
    harvest_all(harvester, publish(host, "keepers", "pilots"), public=False)
    lose_tasks(harvester)
    harvest_all(harvester, publish(host, "keepers", "pilots", "tides"))
    assert "tides" in groups(harvester) and set(groups(harvester).values()) == {()}


def test_a_restored_host_reopens_no_list_that_is_newer_than_the_backup(harvester, host, tmp_path):
    harvest_all(harvester, publish(host, "keepers", "pilots"))
    back_up(harvester.folder, tmp_path / "backup")
    harvest_all(harvester, url := publish(host, "keepers", "pilots", "shut", "removed", "new"))
    harvester.task("shut", public=False)
    harvester.do(harvester.admin.remove("removed"))
    harvester.close()
    asyncio.run(restore(DataFolder(harvester.folder.path), tmp_path / "backup", [], force=True))
    harvester.open()
    harvest_all(harvester, url)
    assert groups(harvester) == dict.fromkeys(["keepers", "pilots", "new"], ("public",)) | {
        "shut": ()
    }
