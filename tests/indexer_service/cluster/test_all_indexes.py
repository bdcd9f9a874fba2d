"""One search over all indexes, which two rendezvous list."""

import csv
import io

from bs4 import BeautifulSoup
from pyarrow import parquet

from sheaf.tokens import fingerprint
from tests.indexer_service.cluster.rig import ClusterRig
from tests.support.command import eventually


def test_searches_and_pages_cover_every_index_for_their_own_viewer(tmp_path):
    with ClusterRig(tmp_path) as rig:
        spare = rig.start("rendezvous", "--lease", 2)
        urls = f"{spare.url}, {rig.start_rendezvous('--lease', 2).url}"
        front = rig.start("indexer", "--rendezvous", urls, "--all-indexes")
        far = rig.start("indexer", "--rendezvous", urls, "--all-indexes", "--rate-limit", 0.01)
        rig.await_listed(front, far)
        spare.wait().kill()
        common = {"title": "tide", "text": "tide table, says north@example.org"}
        front.add(*({"id": f"n{n}", "url": f"n{n}", "source": "near", **common} for n in range(15)))
        far.add(*({"id": f"f{n}", "url": f"f{n}", "source": "far", **common} for n in range(15)))
        far.add(
            {"id": "best/é", "url": "b", "source": "far", "title": "neap", "text": "neap neap"},
            {"id": "staff", "url": "s", "text": "tide for the staff", "audience": ["staff"]},
        )
        front.add({"id": "worse", "url": "w", "text": "a long text that has neap in it but once"})
        for name, members in {"both": [front, far], "near": [front]}.items():
            reader = {"name": name, "fingerprint": fingerprint(name), "groups": ["staff"]}
            write = {"operation_id": name, "operations": [{"type": "admit", "reader": reader}]}
            for member in members:
                member.owner.post("/v1/operations", json=write).raise_for_status()

        def search(client=front.anonymous, **params):
            return client.get("/v1/search", params=params).raise_for_status().json()

        eventually(lambda: front.total("tide") == 30)
        viewers = {"both": front.client("both"), "near": front.client("near"), "": front.owner}
        assert [front.total("tide", client) for client in viewers.values()] == [31, 30, 31]
        assert front.client("stranger").get("/v1/search").status_code == 401
        assert rig.client.json("search", "tide", "--rendezvous", urls)["total"] == 31
        hits = search(q="neap")["hits"]
        assert [(hit["id"], hit.get("score")) for hit in hits] == [
            ("best/é", None),
            ("worse", None),
        ]
        first = search(q="tide", limit=20, facets=True)
        rest = search(q="tide", limit=20, cursor=first["next"])
        assert len({hit["id"] for hit in first["hits"] + rest["hits"]}) == 30
        assert "next" not in rest and "north@example.org" not in str(first)
        assert [one["count"] for one in first["facets"]["source"]] == [15, 15]
        table = front.anonymous.get("/v1/export?q=tide&format=csv").content.decode("utf-8-sig")
        assert len([*csv.DictReader(io.StringIO(table))]) == 30
        columns = front.anonymous.get("/v1/export?q=tide&format=parquet").content
        assert parquet.read_table(io.BytesIO(columns)).num_rows == 30
        counts = front.anonymous.get("/v1/count?q=tide&by=source&offset=1").json()
        assert (counts["total"], [row["value"] for row in counts["rows"]]) == (30, ["near"])

        page = BeautifulSoup(front.anonymous.get("/?q=neap").text, "lxml")
        assert "neap</mark>" in front.anonymous.get(page.select_one(".hit a")["href"]).text
        assert 'rel="next"' in front.anonymous.get("/?q=tide").text
        assert "/sources/far" in front.anonymous.get("/").text
        source = front.anonymous.get("/sources/far").raise_for_status().text
        assert front.url in source and far.url not in source
        for path in ("/documents/staff", "/v1/documents/staff"):
            statuses = [one.get(path).status_code for one in (front.anonymous, *viewers.values())]
            assert statuses == [404, 200, 404, 200]
        cookie = {"Cookie": "sheaf_reader=both"}
        assert "/documents/staff" in front.anonymous.get("/?q=staff", headers=cookie).text
        forged = {"Sheaf-Member": "guess"}
        assert "score" not in front.anonymous.get("/v1/search?q=neap", headers=forged).text

        views = front.owner.get("/v1/replicas").json()
        [name] = [view["index"] for view in views if view["url"] == far.url]
        far.kill()
        found = search(q="tide")
        assert (found["total"], found["unreachable"]) == (15, [name])
        rig.await_listed(front)
        for path, status in {
            "/": 200,
            "/?q=tide": 200,
            "/sources": 200,
            "/documents/f1": 503,
            "/v1/export": 503,
        }.items():
            answer = front.anonymous.get(path)
            assert answer.status_code == status
            assert f"The index {name} is out of reach" in answer.text and far.url not in answer.text
        spare.start()
        spare.wait()
        rig.client.run("replicas", "--retire", far.url, "--rendezvous", urls)
        eventually(lambda: "unreachable" not in search(q="tide"))
