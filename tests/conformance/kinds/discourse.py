import json

from tests.conformance.sample import Sample

FRONT = '<html><meta name="generator" content="Discourse 3.4.0"></html>'


class DiscourseSample(Sample):
    kind = "discourse"
    id_step = 70

    def publish(self):
        self.address = f"{self.host.url}/forum/t/lantern/7"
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
        self.serve({"/forum/t/lantern/7": FRONT, "/forum/posts.json": self._latest})

    def _latest(self, visit):
        return json.dumps({"latest_posts": self.page(int(visit.query.get("before", 0)))})

    def page(self, before):
        return [post for post in self.posts if not before or post["id"] < before][:50]


class OlderDiscourseSample(DiscourseSample):
    """Its pages are windows of ids, and many are empty."""

    def page(self, before):
        before = before or self.posts[0]["id"]
        return [post for post in self.posts if before - 50 < post["id"] <= before]
