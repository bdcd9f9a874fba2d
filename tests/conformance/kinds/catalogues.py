from tests.conformance.sample import Sample
from tests.harvester.spiders.catalogues import providers


class OaiPmhSample(Sample):
    kind = "oai-pmh"
    is_newest_first = False

    def __init__(self, host, folder):
        super().__init__(host, folder)
        self.repository = providers.OaiProvider(host)
        self.address = self.repository.url

    def publish(self):
        self.repository.page_size = self.page_size
        self.repository.entries.clear()
        for item in self.items:
            stamp = f"{item.time:%Y-%m-%dT%H:%M:%SZ}"
            self.repository.put(item.number, stamp, description=item.text)
        self.repository.now = stamp


class CswSample(Sample):
    kind = "csw"
    is_newest_first = False

    def __init__(self, host, folder):
        super().__init__(host, folder)
        self.catalogue = providers.CswProvider(host)
        self.address = self.catalogue.url

    def publish(self):
        self.catalogue.most = self.page_size
        self.catalogue.records.clear()
        for item in self.items:
            self.catalogue.put(f"r{item.number}", f"{item.time:%Y-%m-%d}", abstract=item.text)


class GeoNetwork3Sample(Sample):
    kind = "geonetwork"
    version = "3.12.11"
    repeat_requests = 5

    def __init__(self, host, folder):
        super().__init__(host, folder)
        self.portal = providers.GeoNetworkProvider(host, self.version)
        self.address = self.portal.url

    def publish(self):
        self.portal.most = self.page_size
        self.portal.records.clear()
        for item in self.items:
            self.portal.put(f"r{item.number}", f"{item.time:%Y-%m-%dT%H:%M:%S}", abstract=item.text)


class GeoNetwork4Sample(GeoNetwork3Sample):
    version = "4.4.5"
