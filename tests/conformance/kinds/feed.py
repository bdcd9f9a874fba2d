from email.utils import format_datetime

from tests.conformance.sample import Sample


class FeedSample(Sample):
    kind = "feed"
    shows_removals = False

    def publish(self):
        self.address = f"{self.host.url}/news/feed.xml"
        self.serve({"/news/feed.xml": self._page})

    def _page(self, visit):
        first = int(visit.query.get("from", 0))
        following = first + self.page_size
        items = "".join(
            f"<item><title>{one.subject}</title><link>/news/{one.number}</link>"
            f"<pubDate>{format_datetime(one.time)}</pubDate><description>{one.text}</description>"
            "</item>"
            for one in self.items[::-1][first:following]
        )
        more = f'<a:link rel="next" href="?from={following}"/>' * (following < len(self.items))
        return f'<rss xmlns:a="http://www.w3.org/2005/Atom"><channel>{more}{items}</channel></rss>'
