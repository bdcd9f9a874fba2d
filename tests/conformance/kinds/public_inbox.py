import gzip

from tests.conformance.sample import Sample
from tests.support.host import Answer
from tests.support.mail import mbox_of


class PublicInboxSample(Sample):
    kind = "public-inbox"
    repeat_requests = 4

    def publish(self):
        self.address = f"{self.host.url}/keepers/"
        raw = {f"/keepers/{one.message_id}/raw": mbox_of([one]) for one in self.items}
        self.serve({"/keepers/": self._front, "/keepers/new.atom": atom(self.items[:-4:-1])} | raw)

    def _front(self, visit):
        if "q" not in visit.query:
            return '<html><input\nname=q\ntype=text /><a\nhref="_/text/help/">help</a></html>'
        start, _, last = visit.query["q"].removeprefix("rt:").partition("..")
        found = [o for o in self.items if int(start) <= o.time.timestamp() <= int(last or 2**40)]
        if not found:
            return Answer("No results found\n", 404)
        if visit.method == "POST":
            return gzip.compress(mbox_of(found[::-1]))
        return atom(found[:1] if visit.query.get("o") == "-1" else found[-1:])


def atom(items):
    entries = "".join(
        f'<entry><link href="{one.message_id}/"/><updated>{one.time.isoformat()}</updated></entry>'
        for one in items
    )
    return f'<feed xmlns="http://www.w3.org/2005/Atom">{entries}</feed>'
