from tests.conformance.sample import Sample
from tests.support.mail import grouped, listed


class Irclog2htmlSample(Sample):
    kind = "irc"
    is_folder = True

    def publish(self):
        self.address = f"{self.host.url}/logs/"
        pages = {
            f"#keepers.{day}.log.html": '<html><meta content="irclog2html.py 2.14.0">\n'
            '<table class="irclog">\n' + "".join(map(self._row, items)) + "</table></html>"
            for day, items in grouped(self.items, "%Y-%m-%d").items()
        }
        self.serve(listed(pages | self.strays, "/logs/"))

    def _row(self, item):
        return (
            f'<tr id="t{item.time:%Y-%m-%dT%H:%M:%S}"><th class="nick">north</th>'
            f'<td class="text">{item.text}</td></tr>\n'
        )


class IrssiByUrlSample(Sample):
    """One file that grows, long enough for only its end to be fetched."""

    kind = "irc"

    def publish(self):
        self.address = f"{self.host.url}/keepers.log"
        joins = "11:00 -!- south [south@example.org] has joined #keepers\n" * 20
        days = (
            f"--- Day changed {item.time:%a %b %d %Y}\n{joins}12:00 <@north> {item.text}\n"
            for item in self.items
        )
        self.serve({"/keepers.log": "".join(days)})


class ZncOnDiskSample(Sample):
    kind = "irc"
    is_local = True
    is_folder = True

    def publish(self):
        self.address = self.folder
        self.serve(
            {
                f"#keepers/{item.time:%Y-%m-%d}.log": f"[12:00:00] <north> {item.text}\n"
                for item in self.items
            }
            | self.strays
        )
