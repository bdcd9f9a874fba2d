import json
from urllib.parse import urlsplit

from tests.conformance.sample import Sample


def page_of(root):
    """The head of any page of a forum at `root`, which has no final slash."""
    folder = urlsplit(root).path
    return (
        '<html><meta name="generator" content="Discourse 3.4.0">'
        + (folder and f'<meta name="discourse-base-uri" content="{folder}">')
        + '<link rel="search" type="application/opensearchdescription+xml" '
        + f'href="{root}/opensearch.xml" title="Search"></html>'
    )


class DiscourseSample(Sample):
    kind = "discourse"
    id_step = 70
    subfolder = "/forum"

    def publish(self):
        self.address = f"{self.host.url}{self.subfolder}/t/lantern/7"
        self.posts = [
            {
                "id": 1 + item.number * self.id_step,
                "topic_id": 7 + item.number // 3,
                "post_number": 1 + item.number % 3,
                "topic_title": "Lantern",
                "topic_slug": "lantern",
                "username": "north",
                "created_at": item.time.isoformat(),
                "cooked": f"<p>{item.text}</p>",
            }
            for item in reversed(self.items)
        ]
        self.front = page_of(self.host.url + self.subfolder)
        pages = {"/": self.front, "/t/lantern/7": self.front, "/posts.json": self._latest}
        topics = {}
        for post in reversed(self.posts):
            topics.setdefault(post["topic_id"], []).append(post)
        for id, posts in topics.items():
            pages[f"/t/{id}.json"] = json.dumps(
                {"post_stream": {"stream": [p["id"] for p in posts]}}
            )
        rows = [{"id": id, "last_posted_at": one[-1]["created_at"]} for id, one in topics.items()]
        pages["/latest.json"] = json.dumps({"topic_list": {"topics": rows}})
        self.serve({self.subfolder + path: page for path, page in pages.items()})

    def _latest(self, visit):
        return json.dumps({"latest_posts": self.page(int(visit.query.get("before", 0)))})

    def page(self, before):
        return [post for post in self.posts if not before or post["id"] < before][:50]


class OlderDiscourseSample(DiscourseSample):
    """Its pages are windows of ids, and many are empty."""

    private_at_end = 0
    """How many ids after the last public post belong to private messages."""

    def page(self, before):
        before = before or self.posts[0]["id"] + self.private_at_end
        return [post for post in self.posts if before - 50 < post["id"] <= before]
