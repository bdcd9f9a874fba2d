import gzip
import json
from base64 import b32encode
from hashlib import sha1

from tests.conformance.sample import Sample
from tests.support.host import Answer
from tests.support.mail import mbox_of

LIST = "list/keepers@example.org/"


class HyperKittySample(Sample):
    kind = "hyperkitty"
    version = "1.3.12"
    download = f'<a href="/archives/{LIST}export/keepers.mbox.gz">Download</a>'

    def publish(self):
        self.address = f"{self.host.url}/archives/{LIST}latest"
        months = range(1, self.items[-1].time.month + 1)
        links = "".join(f'<a href="/archives/{LIST}2015/{month}/">month</a>' for month in months)
        footer = f"Powered by <a>HyperKitty</a> version {self.version}."
        pages = {LIST: f"<html>{self.download}{links}{footer}</html>"}
        pages[f"api/{LIST}emails/"] = self._emails
        for name in ["none", "message", *(f"2015-{month:02}" for month in months)]:
            pages[f"{LIST}export/{name}.mbox.gz"] = self._export
        for email in map(self._email, self.items):
            pages[f"api/{LIST}email/{email['message_id_hash']}/"] = json.dumps(email)
        self.serve({f"/archives/{path}": page for path, page in pages.items()})

    def _export(self, visit):
        start, end = visit.query.get("start", "0"), visit.query.get("end", "9")
        items = [one for one in self.items if start <= str(one.time) < end]
        if hashed := visit.query.get("message"):
            items = [one for one in items if self._email(one)["message_id_hash"] == hashed]
        packed = gzip.compress(mbox_of(items))
        is_broken = any(len(one.subject.splitlines()) > 1 for one in items)
        return packed[:10] if is_broken else packed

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

    def _export(self, visit):
        return Answer("Archive download disabled.", 400)


class OlderHyperKittySample(HyperKittySample):
    """Its overview has no link to the export, and its API has no pages."""

    version = "1.3.7"
    download = ""
    repeat_requests = 4

    def _emails(self, visit):
        return json.dumps([*map(self._email, self.items[::-1])])
