import json
import re

from tests.conformance.sample import Sample
from tests.support.host import Answer
from tests.support.mail import grouped, mail_of, mbox_of


class PonyMailSample(Sample):
    """Follows Foal's endpoints. `hidden` and `edited` are an admin's work, by item number."""

    kind = "ponymail"
    max_hits = 5000

    def __init__(self, host, folder):
        super().__init__(host, folder)
        self.hidden, self.edited = set(), {}

    def publish(self):
        self.address = f"{self.host.url}/list.html?keepers@example.org:2015-2"
        self.serve(
            {
                "/list.html": "<html>Powered by Apache Pony Mail</html>",
                "/api/stats.lua": self._stats,
                "/api/mbox.lua": self._mbox,
                "/api/source.lua": self._source,
                "/api/email.lua": lambda visit: json.dumps(self._email(self._named(visit))),
            }
        )

    def _found(self, period):
        public = [item for item in self.items if item.number not in self.hidden]
        if days := re.fullmatch(r"dfr=(.+)\|dto=(.+)", period):
            after, before = f"{days[1]} 00:00:00", f"{days[2]} 23:59:59"
            return [item for item in public if after < str(item.time)[:19] < before]
        return grouped(public).get(period, [])

    def _stats(self, visit):
        hits = self._found(visit.query["d"])[: self.max_hits + 1]
        sizes = {name: len(items) for name, items in grouped(self.items).items()}
        emails = [self._email(item) | {"body": "The start..."} for item in hits]
        return json.dumps({"active_months": sizes, "hits": len(hits), "emails": emails})

    def _mbox(self, visit):
        found = self._found(visit.query["d"])
        return b"".join(b"\n" if one.number in self.edited else mbox_of([one]) for one in found)

    def _source(self, visit):
        item = self._named(visit)
        return Answer("Email not found", 404) if item.number in self.edited else mail_of(item)

    def _named(self, visit):
        return next(item for item in self.items if f"m{item.number}" == visit.query["id"])

    def _email(self, item):
        return {
            "mid": f"m{item.number}",
            "message-id": f"<{item.message_id}>",
            "epoch": int(item.time.timestamp()),
            "from": "North Station <no...@example.org>",
            "subject": item.subject,
            "body": self.edited.get(item.number, item.text),
            "in-reply-to": "",
            "attachments": [],
        }
