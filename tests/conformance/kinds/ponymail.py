import json

from tests.conformance.sample import Sample
from tests.support.mail import grouped, mbox_of


class PonyMailSample(Sample):
    kind = "ponymail"

    def publish(self):
        self.address = f"{self.host.url}/list.html?keepers@example.org:2015-2"
        months = grouped(self.items)

        def stats(visit):
            hits = len(months.get(visit.query["d"], []))
            sizes = {name: len(items) for name, items in months.items()}
            return json.dumps({"active_months": sizes, "hits": hits})

        self.serve(
            {
                "/list.html": "<html>Powered by Apache Pony Mail</html>",
                "/api/stats.lua": stats,
                "/api/mbox.lua": lambda visit: mbox_of(months[visit.query["d"]]),
            }
        )
