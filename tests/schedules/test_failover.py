"""Two schedulers with one set of tasks. The fault test kills them under Kafka."""

import base64
import time
from collections import Counter
from itertools import pairwise

from tests.indexer_service.cluster.rig import ClusterRig
from tests.support.command import Sheaf, eventually

DELAY = 0.15


def test_a_standby_takes_over_from_a_leader_that_hangs(tmp_path, archive):
    archive.fill(months=2, each=25)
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
        eventually(lambda: len(archive.host.log) > 35)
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
        assert (indexer.total("lantern"), indexer.total("lantern", indexer.owner)) == (0, 50)

        visits = archive.host.log
        assert min(after.time - one.time for one, after in pairwise(visits)) >= DELAY
        pages = Counter(v.path for v in visits if archive.host.url + v.path in archive.urls)
        assert len(pages) == 50 and pages.total() < 50 + 2.5 / DELAY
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
        eventually(lambda: indexer.total("lantern", indexer.owner) == 51)
        fetched = {archive.host.url + visit.path for visit in visits[before:]}
        assert fetched & archive.urls == {archive.url_of(new)}

        refusal = second.sheaf.run("harvest", "keepers", "--server", indexer.url, status=1)
        assert "--failover keepers" in refusal.stderr
        stranger = Sheaf(tmp_path / "stranger")
        stranger.run("tasks", "add", archive.url, "--name", "own", "--server", indexer.url)
        assert "would replace" in stranger.run(*joining, "--port", 0, status=1).stderr
        assert [one["name"] for one in stranger.json("tasks", "list")] == ["own"]
