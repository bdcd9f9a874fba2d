"""Nothing is removed that the owner was not shown."""

import os
import pty
import re

import pytest

from tests.support.command import eventually


def typed(sheaf, answer, *arguments):
    """The exit status and what a terminal showed."""
    terminal, other_end = pty.openpty()
    with sheaf.start(*arguments, stdin=other_end, stderr=other_end) as process:
        os.write(terminal, f"{answer}\n".encode())
        status = process.wait(120)
    shown = os.read(terminal, 2**16).decode()
    os.close(terminal)
    os.close(other_end)
    return status, shown


@pytest.fixture
def sheaf(sheaf, archive):
    sheaf.harvest(archive.fill(1, 30).url, "--no-preview")
    return sheaf


def test_a_terminal_is_shown_the_count_and_asked(sheaf):
    status, shown = typed(sheaf, "", "tasks", "remove", "keepers")
    assert (status, len(sheaf.export())) == (1, 30)
    assert "Remove keepers and its 30 documents?" in shown
    assert (typed(sheaf, "y", "tasks", "remove", "keepers")[0], sheaf.export()) == (0, {})


def test_a_frozen_task_needs_yes_in_a_script_and_its_page_says_why(sheaf):
    with sheaf.serve("up") as server:
        server.owner.patch("/v1/tasks/keepers", json={"state": "frozen"})
        refusal = sheaf.run("tasks", "remove", "keepers", status=2, stdin="y\n").stderr
        for said in (refusal, server.owner.get("/admin/tasks/keepers/remove").text):
            assert "30 documents" in said and "may exist nowhere else" in said
        assert server.owner.get("/v1/status").json()["documents"] == 30
        sheaf.run("tasks", "remove", "keepers", "--yes")
        assert server.owner.get("/v1/status").json()["documents"] == 0


def test_an_outdated_page_confirms_only_what_it_showed(sheaf, archive):
    def run(server, **order):
        id = server.owner.post("/v1/tasks/keepers/runs", json=order).json()["id"]
        return server.owner.get(f"/v1/runs/{id}", params={"wait": 30}).json()

    with sheaf.serve("up") as server:
        del archive.posts[:7]
        archive.publish()
        assert run(server, full=True)["held"] == 7
        page = server.owner.get("/admin/tasks/keepers").text
        form = dict(re.findall(r'type="hidden" name="(\w+)" value="(\w*)"', page))
        del archive.posts[:20]
        archive.publish()
        assert run(server, full=True)["held"] == 27
        server.owner.post("/admin/tasks/keepers/held/confirm", data=form)
        eventually(lambda: server.owner.get("/v1/runs").json()[0]["removed"])
        assert server.owner.get("/v1/status").json()["documents"] == 23

        archive.host.pages.clear()
        assert run(server)["status"] == "failed"
        assert "20 removals are held" in server.owner.get("/admin/tasks/keepers").text
        assert 'held_removals{task="keepers"} 20' in server.owner.get("/metrics").text
        advice = sheaf.run("tasks", "check", status=1).stdout
        archive.publish()
        command = re.search("'sheaf (tasks confirm .*)'", advice)[1]
        assert sheaf.json(*command.split())["removed"] == 20
