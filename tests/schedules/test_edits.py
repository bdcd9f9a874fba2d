"""Edits, typed addresses and kept replacements, beneath the pages."""

import asyncio

import pytest

from harvester.sync.results import RunOptions
from harvester.task import lacks_scheme
from harvester.visit import Denied, Unreachable
from sheaf.errors import BadInput, Conflict
from tests.support.host import Answer, Host


@pytest.mark.parametrize(
    ("typed", "is_url"),
    [
        *(
            (one, True)
            for one in ("example.org", "a.example.org:8080/x", "127.0.0.1/x", "lists:81")
        ),
        *((one, False) for one in ("keepers", "mail/a.mbox", "./a.b/c", "/a.b", "1.5", "a@b.org/")),
    ],
)
def test_what_is_a_url_without_its_scheme(typed, is_url):
    assert lacks_scheme(typed) == is_url


def test_credentials_never_go_to_a_guessed_plain_address(harvester, archive, host):
    typed = archive.fill(1, 1).url.removeprefix("http://")
    with pytest.raises(Unreachable, match="does not answer in HTTPS"):
        harvester.task(typed, username="keeper", password="hunter")
    assert not any("Authorization" in visit.headers for visit in host.log)
    assert harvester.harvest(typed).added == 1


def test_two_additions_at_once_make_one_task(harvester, archive):
    fields = {"address": archive.fill(1, 1).url, "delay": 0}

    async def twice():
        adding = [harvester.admin.add(fields) for _ in range(2)]
        return await asyncio.gather(*adding, return_exceptions=True)

    assert sorted(isinstance(one, Conflict) for one in harvester.do(twice())) == [False, True]


def test_a_move_that_needs_the_login_again_says_so(harvester, archive):
    name = harvester.task(archive.fill(1, 1).url, username="keeper", password="hunter")
    with Host() as other:
        other.fault = lambda visit: Answer("", 401)
        with pytest.raises(Denied, match=r"never follow a task to another host \(password, user"):
            harvester.do(harvester.admin.change(name, {"address": other.url + archive.root}))


def test_a_stored_period_without_a_unit_stays_but_a_typed_one_is_refused(harvester, archive):
    name, tasks = harvester.task(archive.fill(1, 1).url), harvester.admin.task_store
    task = tasks.task(name)
    task.period = "900"
    tasks.save(task, tasks.task_state(name))
    assert harvester.do(harvester.admin.change(name, {"retries": 1}))["next_run"]
    with pytest.raises(BadInput, match="needs a unit"):
        harvester.do(harvester.admin.change(name, {"full_period": 30}))


def test_the_command_prints_a_query_for_exactly_the_posts_left_out(sheaf, archive):
    sheaf.harvest(archive.fill(months=4, each=1).url.removeprefix("http://"))
    said = sheaf.run(
        "tasks", "change", "keepers", "--since", "2015-02", "--until", "2015-03"
    ).stderr
    query = said.partition("sheaf hide ")[2].strip("'\n")
    assert {one["title"] for one in sheaf.export(query).values()} == {"Report 0", "Report 3"}


def test_a_kept_replacement_leaves_the_document_as_it_was(harvester, archive):
    name = harvester.harvest(archive.fill(1, 8).url).task
    before = harvester.documents()
    for post in archive.posts:
        post.text = "Buy cheap watches now from our shop with free shipping."
    archive.publish()
    assert harvester.full(name).held == 8
    for run in (harvester.harvest(name, RunOptions(keep=True)), harvester.full(name)):
        assert (run.status, harvester.documents()) == ("complete", before)
    assert harvester.harvest(name, RunOptions(release=True)).held == 8


def test_a_kept_page_that_answers_404_is_held_again_on_release(harvester, archive, host):
    name = harvester.harvest(archive.fill(1, 8).url).task
    for post in archive.posts[1:]:
        del host.pages[archive.root + post.path]
    assert [harvester.full(name).held for _ in range(2)] == [0, 7]
    for run in (harvester.harvest(name, RunOptions(keep=True)), harvester.full(name)):
        assert (run.status, len(harvester.documents())) == ("complete", 8)
    assert harvester.harvest(name, RunOptions(release=True)).held == 7
