import gzip

from tests.conformance.sample import Sample
from tests.support.mail import grouped, listed, mail_of, mbox_of, write_epoch


class MboxSample(Sample):
    kind = "mbox"
    is_local = True

    def publish(self):
        self.address = self.folder / "keepers.mbox"
        self.serve({"keepers.mbox": mbox_of(self.items)})


class MboxesByUrlSample(Sample):
    kind = "mbox"
    is_folder = True

    def publish(self):
        self.address = f"{self.host.url}/mail/"
        months = grouped(self.items).items()
        files = {f"{name}.mbox.gz": gzip.compress(mbox_of(some), mtime=0) for name, some in months}
        self.serve(listed(files | self.strays, "/mail/"))


class MaildirSample(Sample):
    kind = "maildir"
    is_folder = True
    is_local = True

    def publish(self):
        self.address = self.folder
        (self.folder / "tmp").mkdir(exist_ok=True)
        self.serve({self._path_of(item): mail_of(item) for item in self.items} | self.strays)

    def _path_of(self, item):
        name = f"{item.time.timestamp():.0f}.{item.number}.station"
        return f"new/{name}" if item is self.items[-1] else f"cur/{name}:2,S"


class MessagesByUrlSample(Sample):
    kind = "maildir"
    is_folder = True

    def publish(self):
        self.address = f"{self.host.url}/mail"
        files = {f"{item.number}.eml": mail_of(item) for item in self.items}
        self.serve(listed(files | self.strays, "/mail/"))


class PublicInboxMirrorSample(Sample):
    kind = "public-inbox-v2"
    is_local = True

    def publish(self):
        self.address = self.folder
        for number, some in enumerate((self.items[:4], self.items[4:])):
            write_epoch(self.folder / f"git/{number}.git", [("m", mail_of(one)) for one in some])
