from tests.conformance.sample import Sample
from tests.harvester.spiders.catalogues import providers


def files_of(items):
    return {
        f"{item.time:%Y}/a {item.number}.md": f"---\ndate: {item.time:%Y-%m-%d}\n---\n{item.text}"
        for item in items
    }


class FolderSample(Sample):
    kind = "folder"
    is_folder = True
    is_local = True
    is_newest_first = False

    def publish(self):
        self.address = str(self.folder)
        self.serve(files_of(self.items) | self.strays)


class WebDavSample(Sample):
    kind = "webdav"
    is_folder = True
    is_newest_first = False
    describe = staticmethod(providers.dav_listing)

    def publish(self):
        self.address = f"{self.host.url}/files/"
        files = files_of(self.items) | self.strays
        self.serve(providers.folder_pages("/files/", files, self.describe))


class WebFolderSample(WebDavSample):
    kind = "web-folder"
    describe = staticmethod(providers.apache_listing)
