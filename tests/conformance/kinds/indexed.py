from email.utils import format_datetime

from tests.conformance.sample import Sample
from tests.support.mail import grouped


class MHonArcSample(Sample):
    """Flat, with an index of several pages, in a folder that the server does not list."""

    kind = "mhonarc"
    repeat_requests = 5
    page_size = 3
    root = "/keepers/"

    def publish(self):
        self.address = self.folder if self.is_local else self.host.url + self.root
        pages = {f"msg{item.number:05}.html": self._message(item) for item in self.items}
        size = self.page_size
        groups = [self.items[first : first + size] for first in range(0, len(self.items), size)]
        names = ["maillist.html", *(f"mail{number + 1}.html" for number in range(1, len(groups)))]
        for number, group in enumerate(groups):
            rows = "".join(
                f'<li><a name="{one.number:05}" href="msg{one.number:05}.html">{one.subject}</a>'
                for one in group
            )
            near = "".join(f'<a href="{name}">Page</a>' for name in names[number + 1 : number + 2])
            pages[names[number]] = f"<!-- MHonArc v2.6.19 --><html>{near}<ul>{rows}</ul></html>"
        self.serve({self.root + path: page for path, page in pages.items()})

    def _message(self, item):
        return (
            f"<!-- MHonArc v2.6.19 -->\n<!--X-Subject: {item.subject} -->\n"
            f"<!--X-Date: {format_datetime(item.time)} -->\n"
            f"<!--X-Message-Id: {item.message_id} -->\n<!--X-Head-End--><html>"
            f"<!--X-Body-of-Message--><pre>{item.text}</pre><!--X-Body-of-Message-End--></html>"
        )


class MHonArcOnDiskSample(MHonArcSample):
    is_local = True
    root = ""


class HypermailSample(Sample):
    """By period. Its thread indexes, which the front page links to, omit posts."""

    kind = "hypermail"
    repeat_requests = 4

    def publish(self):
        self.address = f"{self.host.url}/keepers/"
        head = '<html><meta name="generator" content="hypermail 2.3.0" />'
        pages, front = {}, head
        for period, items in grouped(self.items, "%Y%b").items():
            rows = [f'<li><a href="{one.number:04}.html">{one.subject}</a></li>' for one in items]
            front += f'<tr><td><a href="{period}/thread.html">thread</a><td>{len(items)}</tr>'
            pages[f"{period}/thread.html"] = f'{head}<a href="date.html">date</a>{rows[0]}</html>'
            pages[f"{period}/date.html"] = f"{head}{''.join(rows)}</html>"
            for item in items:
                pages[f"{period}/{item.number:04}.html"] = (
                    f'{head}\n<!-- isosent="{item.time:%Y%m%d%H%M%S}" -->\n'
                    f'<!-- subject="{item.subject}" -->\n'
                    f'<!-- body="start" -->{item.text}<br />\n<!-- body="end" --></html>'
                )
        pages["index.html"] = f"{front}</html>"
        self.serve({f"/keepers/{path}": page for path, page in pages.items()})
