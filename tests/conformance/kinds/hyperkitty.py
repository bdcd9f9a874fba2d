import gzip
import json
from base64 import b32encode
from hashlib import sha1

from tests.conformance.sample import Sample
from tests.support.mail import mbox_of

LIST = "list/keepers@example.org/"


class HyperKittySample(Sample):
    kind = "hyperkitty"
    download = '<a href="export/keepers.mbox.gz">Download</a>'

    def publish(self):
        self.address = f"{self.host.url}/archives/{LIST}latest"
        months = range(1, self.items[-1].time.month + 1)
        links = "".join(f'<a href="/archives/{LIST}2015/{month}/">month</a>' for month in months)
        overview = f"<html>HyperKitty {self.download}{links}</html>"
        pages = {LIST: overview, f"api/{LIST}emails/": self._emails}
        pages |= {f"{LIST}export/2015-{month:02}.mbox.gz": self._export for month in months}
        for email in map(self._email, self.items):
            pages[f"api/{LIST}email/{email['message_id_hash']}/"] = json.dumps(email)
        self.serve({f"/archives/{path}": page for path, page in pages.items()})

    def _export(self, visit):
        start, end = visit.query.get("start", "0"), visit.query.get("end", "9")
        return gzip.compress(mbox_of(one for one in self.items if start <= str(one.time) < end))

    def _emails(self, visit):
        newest = self.items[::-1][int(visit.query["offset"]) :][: self.page_size]
        return json.dumps({"count": len(self.items), "results": [*map(self._email, newest)]})

    def _email(self, item):
        return {
            "message_id": item.message_id,
            "message_id_hash": b32encode(sha1(item.message_id.encode()).digest()).decode(),
            "date": item.time.isoformat(),
            "subject": item.subject,
            "content": item.text,
        }


class HyperKittyWithoutExportSample(HyperKittySample):
    download = ""
