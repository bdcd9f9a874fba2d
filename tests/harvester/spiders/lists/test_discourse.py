"""Against an imitation that follows Discourse's controllers."""

import json
from urllib.parse import parse_qs

import pytest

from harvester.spiders.lists.discourse import DiscourseSpider
from tests.conformance.kinds.discourse import DiscourseSample, OlderDiscourseSample
from tests.support.host import Answer

PARENTS = {4: None, 5: 4, 6: 5, 9: None}


def forum_of(host, sample=DiscourseSample, **attributes):
    forum = sample(host, None)
    vars(forum).update(attributes)
    for day in range(1, 7):
        forum.add(f"2015-01-0{day}T12:00")
    forum.publish()
    return forum


@pytest.mark.parametrize("subfolder", ["", "/forum", "/faq"])
def test_any_page_names_the_forum(harvester, host, subfolder):
    forum = forum_of(host, subfolder=subfolder)
    paths = ["/", "/hot", "/about", "/faq", "/g/keepers", "/tags/c/lamps/4/oil", "/a-plugin/page"]
    host.pages |= {subfolder + path: forum.front for path in paths}
    names = {harvester.task(host.url + subfolder + path) for path in paths}
    assert len(names) == 1
    result = harvester.harvest(names.pop())
    assert (result.status, result.added) == ("complete", 6)
    assert f"{host.url}{subfolder}/t/lantern/7/1" in harvester.urls()


def test_a_page_that_discourses_robots_txt_forbids_is_not_fetched(harvester, host):
    forum_of(host)
    host.pages["/robots.txt"] = "User-agent: *\nDisallow: /forum/g\n"
    assert harvester.harvest(f"{host.url}/forum/g/keepers").added == 6
    assert "/forum/g/keepers" not in host.paths


def test_a_task_stored_with_a_page_for_its_subfolder(harvester, host, monkeypatch):
    forum_of(host)

    async def as_it_was(probe):
        return f"{host.url}/forum/hot/"

    monkeypatch.setattr(DiscourseSpider, "recognise", as_it_was)
    assert harvester.harvest(f"{host.url}/forum/hot", kind="discourse").added == 6
    assert f"{host.url}/forum/t/lantern/7/1" in harvester.urls()


@pytest.mark.parametrize("site", ["whole", "lazy", "lazy with a sidebar"])
def test_a_category_holds_those_below_it_and_no_hidden_post(harvester, host, site):
    forum = forum_of(host)
    for post, category in zip(reversed(forum.posts), (4, 6, 6, 9, 9, 9), strict=True):
        post |= {"category_id": category, "hidden": post["post_number"] == 3}
    rows = {id: {"id": id, "parent_category_id": parent} for id, parent in PARENTS.items()}

    def find(visit):
        found = [rows[int(id)] for id in parse_qs(visit.query_string).get("ids[]", [])]
        return json.dumps({"categories": found}) if found else Answer("", 404)

    answer = {"categories": [*rows.values()]}
    if site != "whole":
        answer = {"lazy_load_categories": True}
        answer |= {"categories": [rows[9]]} if "sidebar" in site else {}
        host.pages["/forum/categories/find.json"] = find
    host.pages["/forum/site.json"] = json.dumps(answer)
    host.pages["/forum/c/lamps/4/l/hot"] = forum.front
    assert harvester.harvest(f"{host.url}/forum/c/lamps/4/l/hot").status == "complete"
    question, reply = sorted(harvester.documents().values(), key=lambda one: one.date)
    assert reply.url == f"{host.url}/forum/t/lantern/7/2"
    assert reply.thread == reply.parent == question.id


def test_an_older_forum_whose_last_posts_are_private(harvester, host):
    forum = forum_of(host, OlderDiscourseSample, private_at_end=700, id_step=130)
    # The front page omits a topic, as it does those of muted categories.
    topics = [{"id": 7, "last_posted_at": "2015-01-03"}]
    host.pages["/forum/latest.json"] = json.dumps({"topic_list": {"topics": topics}})
    first = harvester.harvest(forum.address)
    assert (first.status, first.added) == ("partial", 6)
    forum.add("2015-01-08T12:00")
    forum.private_at_end = 0
    forum.publish()
    quick = harvester.harvest(forum.address)
    assert (quick.status, quick.added, quick.removed) == ("complete", 1, 0)


def test_a_first_run_that_cannot_reach_an_older_forums_last_post_is_partial(harvester, host):
    forum = forum_of(host, OlderDiscourseSample, private_at_end=60, id_step=600)
    topics = [{"id": 7, "last_posted_at": "2015-01-03"}]
    host.pages["/forum/latest.json"] = json.dumps({"topic_list": {"topics": topics}})
    result = harvester.harvest(forum.address)
    assert (result.status, result.added) == ("partial", 3)


def test_posts_beyond_the_reach_of_an_older_forums_front_page_stay(harvester, host):
    forum = forum_of(host, OlderDiscourseSample, id_step=600)
    assert harvester.harvest(forum.address).added == 6
    forum.private_at_end = 60
    topics = [{"id": 7, "last_posted_at": "2015-01-03"}]
    host.pages["/forum/latest.json"] = json.dumps({"topic_list": {"topics": topics}})
    for run in (harvester.harvest, harvester.full):
        result = run(forum.address)
        assert (result.status, result.removed, result.held) == ("partial", 0, 0)
    assert len(harvester.documents()) == 6
