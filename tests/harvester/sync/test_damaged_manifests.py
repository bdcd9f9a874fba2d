"""A manifest is a cache, so damage to it fails nothing."""

import sqlite3
from contextlib import closing

import pytest

from harvester.sync.results import RunOptions

PAGE = 4096


def blank_page_of(name):
    def damage(path):
        with closing(sqlite3.connect(path)) as database:
            query = "SELECT rootpage FROM sqlite_master WHERE name = ?"
            [(page,)] = database.execute(query, (name,))
        with path.open("r+b") as file:
            file.seek((page - 1) * PAGE)
            file.write(bytes(PAGE))

    return damage


def altered(statement):
    def damage(path):
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(statement)

    return damage


DAMAGE = {
    "no database": lambda path: path.write_bytes(b"lantern " * 1000),
    "cut off": lambda path: path.write_bytes(path.read_bytes()[: 3 * PAGE]),
    **{name: blank_page_of(name) for name in ("facts", "items", "volumes", "by_due", "by_counter")},
    "a fact": altered("UPDATE facts SET value = x'7b'"),
    "a row": altered("UPDATE items SET listed = x'7b', due = 3"),
    "a hash": altered("UPDATE items SET hash = 'lantern'"),
}


@pytest.fixture(params=DAMAGE)
def damaged(request, harvester, archive):
    harvester.harvest(archive.fill(2, 4).url)
    DAMAGE[request.param](
        harvester.admin.runner.manifest_path(harvester.admin.task_store.task("keepers"))
    )
    archive.post(at="2015-02-20T00:00")
    return archive.publish()


def test_a_run_rebuilds_it(harvester, damaged):
    before = harvester.documents()
    plan = harvester.harvest("keepers", RunOptions(full=True, dry_run=True))
    assert (plan.status, plan.added, plan.errors) == ("complete", 1, [])
    result = harvester.full("keepers")
    assert (result.status, result.total, result.errors) == ("complete", 9, [])
    assert harvester.documents().items() > before.items()
    assert harvester.harvest("keepers").requests <= 3


def test_an_audit_rebuilds_it(harvester, damaged):
    audit = harvester.do(harvester.admin.audit("keepers", False))
    assert (audit.documents, audit.missing, audit.different, audit.unknown) == (8, [], [], [])
    assert (harvester.harvest("keepers").status, harvester.urls()) == ("complete", damaged.urls)


def test_an_item_that_is_due_without_a_row_is_passed_over(harvester, archive):
    harvester.harvest(archive.fill(1, 2).url)
    path = harvester.admin.runner.manifest_path(harvester.admin.task_store.task("keepers"))
    altered("INSERT INTO items (id, due) VALUES ('stray', 2)")(path)
    result = harvester.harvest("keepers")
    assert (result.status, result.errors) == ("complete", [])
