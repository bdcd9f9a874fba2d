"""An invented Pipermail archive that a test can add to, edit and rebuild."""

from datetime import UTC, datetime, timedelta
from itertools import count

from sheaf_cli.demo.render import DemoPost, render


class Archive:
    def __init__(self, host, name="keepers"):
        self.name = name
        self.posts = []
        self._serial = count()
        self._published = set()
        self.move_to(host, f"/pipermail/{name}/")

    def move_to(self, host, root):
        self.host, self.root, self.url = host, root, host.url + root
        return self.publish()

    def post(self, text=None, *, at=None, subject=None, author="North Station", parent=None):
        """Unless told otherwise, an hour after the last one, with a word of its own."""
        serial = next(self._serial)
        at = datetime.fromisoformat(at).replace(tzinfo=UTC) if at else self._next_hour()
        post = DemoPost(
            number=self.posts[-1].number + 1 if self.posts else 1,
            time=at,
            subject=subject or f"Report {serial}",
            author=author,
            address=f"{author.lower().replace(' ', '-')}@example.org",
            text=text or f"The lantern is lit. marker{serial}",
            message_id=f"{serial}.{self.name}@example.org",
            in_reply_to=parent.message_id if parent else "",
        )
        self.posts.append(post)
        return post

    def fill(self, months, each):
        """From January 2015 on."""
        for month in range(months):
            for number in range(each):
                start = datetime(2015 + month // 12, month % 12 + 1, 2, tzinfo=UTC)
                self.post(at=(start + timedelta(minutes=number)).isoformat())
        return self.publish()

    def rebuild(self, first):
        for number, post in enumerate(self.posts, first):
            post.number = number
        return self.publish()

    def publish(self):
        pages = {self.root + path: page for path, page in render(self.name, self.posts).items()}
        self.host.pages.update(pages)
        for path in self._published - pages.keys():
            self.host.pages.pop(path, None)
        self._published = set(pages)
        return self

    def url_of(self, post):
        return self.url + post.path

    @property
    def urls(self):
        return {self.url_of(post) for post in self.posts}

    def _next_hour(self):
        past = [post.time for post in self.posts if post.time < datetime.now(UTC)]
        return max(past, default=datetime(2015, 1, 2, tzinfo=UTC)) + timedelta(hours=1)
