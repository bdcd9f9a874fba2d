"""Harvested records, as a user of the commands meets them."""

from lxml import etree

from tests.harvester.records.test_mappings import DATACITE, DOI
from tests.harvester.spiders.catalogues.providers import OaiProvider


def test_records_are_found_by_place_and_facet_shown_once_and_exported(host, sheaf, tmp_path):
    repository = OaiProvider(host)
    repository.put(1, title="Tide gauges", identifier=f"https://doi.org/{DOI}", language="por")
    repository.put(2, title="Tide tables", type="Text", language="English")
    (folder := tmp_path / "records").mkdir()
    (folder / "gauges.xml").write_text(DATACITE)
    with sheaf.serve("up") as server:
        sheaf.harvest(repository.url, "--name", "repository")
        sheaf.harvest(folder, "--public")
        assert server.total("tide") == 2
        assert server.total("bbox:-10,36,-8,38") == 1
        assert server.total("bbox:10,36,12,38") == 0
        assert server.total("language:en type:text") == 1
        (hit,) = server.anonymous.get("/v1/search", params={"q": "gauges"}).json()["hits"]
        copies = {one["source"]: one["id"] for one in (hit, *hit["copies"])}
        assert copies.keys() == {"repository", "records"}
        assert server.anonymous.get(f"/v1/originals/{copies['records']}").text == DATACITE
        raw = sheaf.run("export", "--format", "raw").stdout
        assert len(etree.fromstring(f"<all>{raw}</all>")) == 3
