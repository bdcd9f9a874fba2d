"""The real headers of a volume's text file."""

import pytest

from tests.support.host import Answer


@pytest.fixture
def reply(archive):
    """A reply in the month after its question, which only the text file tells."""
    question = archive.post("Does it leak?", at="2015-01-20T10:00", subject="Valve")
    reply = archive.post("It does.", at="2015-02-20T10:00", subject="Gaskets")
    path = archive.publish().root + "2015-February.txt"
    cited = f"In-Reply-To: <{question.message_id}> from <north at example.org>\nMessage-ID:"
    archive.host.pages[path] = archive.host.pages[path].replace("Message-ID:", cited)
    return path, question, reply


def references(harvester):
    return {one.title: one.references for one in harvester.documents().values() if one.references}


def test_a_reply_names_its_parent_in_another_volume(harvester, archive, reply):
    harvester.harvest(archive.url)
    assert [*references(harvester).values()] == [[reply[1].message_id]]


@pytest.mark.parametrize("failure", [Answer(status=500), "<p>Try again later."])
def test_headers_outlast_a_failure_of_the_file(harvester, archive, host, reply, failure):
    harvester.harvest(archive.url)
    known = references(harvester)
    host.pages[reply[0]] = failure
    host.pages[archive.root + "2015-February/thread.html"] += "\n"
    assert harvester.harvest(archive.url).updated == 0
    assert references(harvester) == known != {}


def test_a_file_that_is_behind_is_read_again(harvester, archive, host, reply):
    text, host.pages[reply[0]] = host.pages[reply[0]], ""
    harvester.harvest(archive.url)
    assert references(harvester) == {}
    for _ in range(2):
        harvester.harvest(archive.url)
        assert [one.status for one in host.log if one.path == reply[0]][-1] == 304
    host.pages[reply[0]] = text
    assert harvester.harvest(archive.url).updated == 1
    assert references(harvester)


def test_an_old_volume_is_listed_again_until_its_file_arrives(harvester, archive, host):
    path = archive.fill(months=3, each=1).root + "2015-January.txt"
    text, host.pages[path] = host.pages[path], Answer(status=400)
    harvester.harvest(archive.url)
    host.pages[path] = text
    assert harvester.harvest(archive.url).updated == 1
    host.log.clear()
    harvester.harvest(archive.url)
    assert not any("January" in path for path in host.paths)
