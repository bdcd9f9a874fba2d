from tests.conformance.sample import Sample
from tests.support.archive import Archive


class PipermailSample(Sample):
    kind = "pipermail"

    def __init__(self, host, folder):
        super().__init__(host, folder)
        self.archive = Archive(host)
        self.address = self.archive.url
        self.posts = {}

    def publish(self):
        for item in self.items:
            if item.number not in self.posts:
                self.posts[item.number] = self.archive.post(at=item.time.isoformat())
            self.posts[item.number].text = item.text
        self.archive.posts = [self.posts[item.number] for item in self.items]
        self.archive.publish()
