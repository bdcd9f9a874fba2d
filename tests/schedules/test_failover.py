"""Two schedulers with one set of tasks. The fault test kills them under Kafka."""

import asyncio
import base64
import time
from collections import Counter
from itertools import pairwise

import httpx

from indexer_service.events import ShareValue
from indexer_service.local import open_for_writing
from schedules.failover import election
from sheaf.folder import DataFolder
from tests.indexer_service.cluster.rig import ClusterRig
from tests.support.command import TOKEN, Sheaf, eventually, kept_port

DELAY = 0.2


def test_a_standby_takes_over_from_a_leader_that_hangs(tmp_path, archive):
    archive.fill(months=2, each=18)
    with ClusterRig(tmp_path) as rig:
        url = rig.start_rendezvous().url
        indexer = rig.start("indexer", "--rendezvous", url)
        rig.await_listed(indexer)
        joining = ["scheduler", "--rendezvous", url, "--failover", "keepers"]
        first = rig.start(*joining).wait()
        second = rig.start(*joining).wait()

        def task(scheduler):
            answer = scheduler.owner.get("/v1/tasks/keepers")
            return answer.json() if answer.is_success else {}

        fields = {"address": archive.url, "delay": DELAY, "public": True}
        fields |= {"username": "keeper", "password": "a-secret-word"}
        eventually(lambda: second.owner.get("/v1/tasks").is_success)
        second.owner.post("/v1/tasks", json=fields).raise_for_status()
        assert second.anonymous.get("/v1/tasks").status_code == 401
        with httpx.Client(base_url=second.url, timeout=60) as browser:
            browser.post("/login", data={"token": TOKEN})
            page = browser.get("/admin/tasks/keepers").raise_for_status().text
            assert "keepers" in page and first.url not in page
        eventually(lambda: len(archive.host.log) > 12)
        early = [visit.path for visit in archive.host.log if visit.path[-6:-5].isdigit()]
        eventually(lambda: len(archive.host.log) > 30)
        asked = {"name": "hook", "task": "keepers"}
        kicker = second.client(first.owner.post("/v1/kick-tokens", json=asked).json())
        first.owner.patch("/v1/tasks/keepers", json={"public": False}).raise_for_status()
        first.pause()
        paused = time.monotonic()
        eventually(lambda: "leads the group" in second.log.read_text(), 60)
        first.resume()
        assert task(second)["is_public"] is False
        eventually(lambda: (task(second).get("last_run") or {}).get("status") == "complete")
        eventually(lambda: task(first) == task(second))
        assert (indexer.total("lantern"), indexer.total("lantern", indexer.owner)) == (0, 36)

        visits = archive.host.log
        assert min(after.time - one.time for one, after in pairwise(visits)) >= DELAY
        pages = Counter(v.path for v in visits if archive.host.url + v.path in archive.urls)
        assert len(pages) == 36 and {pages[path] for path in early} == {1}
        login = base64.b64encode(b"keeper:a-secret-word").decode()
        assert visits[-1].time > paused and visits[-1].headers["Authorization"] == f"Basic {login}"
        shared = indexer.owner.get("/v1/shared?prefix=keepers/tasks/").json()
        assert len(shared) == 2
        assert not any(b"secret" in base64.b64decode(value) for value in shared.values())

        time.sleep(2)  # For the last copy of the manifest.
        second.process.terminate()
        second.process.wait(30)
        eventually(lambda: first.log.read_text().count("leads the group") == 2, 8)
        before = len(visits)
        new = archive.post()
        archive.publish()
        first.anonymous.post("/v1/tasks/keepers/kick", headers=kicker.headers).raise_for_status()
        eventually(lambda: indexer.total("lantern", indexer.owner) == 37)
        fetched = {archive.host.url + visit.path for visit in visits[before:]}
        assert fetched & archive.urls == {archive.url_of(new)}

        refusal = second.sheaf.run("harvest", "keepers", "--server", indexer.url, status=1)
        assert "--failover keepers" in refusal.stderr
        stranger = Sheaf(tmp_path / "stranger")
        stranger.run("tasks", "add", archive.url, "--name", "own", "--server", indexer.url)
        assert "would replace" in stranger.run(*joining, "--port", 0, status=1).stderr
        assert [one["name"] for one in stranger.json("tasks", "list")] == ["own"]


def test_only_a_leader_that_is_cut_off_from_the_log_is_replaced(tmp_path, monkeypatch):
    for name, seconds in {"LEASE": 1, "SILENCE": 0.05, "TICK": 0.02}.items():
        monkeypatch.setattr(election, name, seconds)

    async def scenario():
        async with open_for_writing(DataFolder(tmp_path)) as index:
            urls = (f"http://127.0.0.1:{kept_port()}" for _ in range(2))  # Neither answers.
            old, new = (election.SchedulerElection(index, "g", url, TOKEN) for url in urls)
            assert (await old.found([]), await new.found([])) == (True, False)
            leading, standing_by = asyncio.create_task(old.lose()), asyncio.create_task(new.win())
            assert not (await asyncio.wait([leading, standing_by], timeout=2))[0]
            await old.hold_lease()
            leading.cancel()
            await standing_by
            fetching = asyncio.create_task(old.hold_lease())
            assert not (await asyncio.wait([fetching], timeout=0.2))[0]
            assert not await old.write([ShareValue("g/tasks/stale", "value")], old.fence)
            assert await index.shared_values("g/tasks/") == {}
            await old.lose()

    asyncio.run(asyncio.wait_for(scenario(), 60))
