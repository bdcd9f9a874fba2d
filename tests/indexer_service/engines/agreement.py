"""Both engines on one store, asked the same generated queries."""

import random
import re

from indexer_service.engines.config import EngineConfig
from indexer_service.engines.settings import OpenSearchSettings
from indexer_service.search.compiler import QueryCompiler
from indexer_service.search.view import View
from indexer_service.search.visibility import ANONYMOUS, OWNER

SHAPES = [
    "{a}",
    "{a} {z}",
    "{a} OR {z}",
    "{a} -{z}",
    '"{a} {b}"',
    '"{a} {b} {c}"',
    "{a:.4}*",
    "{a}.{b:.2}*",
    "subject:{title} {a}",
    "from:{name} {a}",
    "{a} after:{year}",
    "({a} OR {z}) before:{year} source:{source}",
    '{a} -"{a} {b}"',
    "thread:{id}",
]


def generated(documents, count):
    chance = random.Random(0)
    while count:
        one = chance.choice(documents)
        words, title, name = (re.findall(r"\w+", x) for x in (one.text, one.title, one.author))
        if len(words) > 3 and title and name and one.date:
            start, count = chance.randrange(len(words) - 2), count - 1
            yield chance.choice(SHAPES).format(
                **dict(zip("abc", words[start:], strict=False)),
                z=chance.choice(words),
                title=chance.choice(title),
                name=name[-1],
                year=one.date[:4],
                source=one.source,
                id=one.id,
            )


def compared(replica, url, count):
    """Each query, with the rows that either engine matches."""
    store = replica.store
    config = EngineConfig("g", OpenSearchSettings(url, shards=2), f"sheaf-{store.state().identity}")
    remote = config.open(store.path.parent, live=True)
    remote.catch_up(store)
    documents = [document for _, document in store.written_after(0)]
    for number, query in enumerate(generated(documents, count)):
        viewer = (ANONYMOUS, OWNER)[number % 2]
        views = [View(store, one.snapshot(), viewer) for one in (replica.engine, remote)]
        yield query, *({*view.find(QueryCompiler(view, query).node, 10**6).rows} for view in views)
    remote.close()
