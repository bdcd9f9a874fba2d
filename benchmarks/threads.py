"""How often a guessed parent is wrong, by the headers that the guess was not shown.

python -m benchmarks.threads EXPORT.jsonl...    each the owner's export of one Pipermail list

"Across volumes" hides the headers, and leaves the archive's threading: a list without text files.
"Every reply" hides that as well. The guess is tuned on twisted-web alone.
"""

import sys
from pathlib import Path

import msgspec
from msgspec.structs import replace

from indexer_service.analysis.thread_tree import threads_of
from indexer_service.analysis.threading import links_of
from sheaf.document import Document, unresolved


def measure(posts: list[Document], shown: list[Document]) -> str:
    ids = {post.message_id for post in posts}
    truth = {
        row: post.references[-1]
        for row, post in enumerate(posts)
        if post.references and post.references[-1] in ids and not shown[row].parent
    }
    right = wrong = joined = openers = 0
    links = (links_of(row, post) for row, post in enumerate(shown))
    for thread in threads_of(links, lambda row: posts[row].text):
        for message in thread:
            row = message.copies[0].row
            if not message.guessed:
                continue
            if row not in truth:
                openers += message.parent is not None and not posts[row].references
            elif message.parent is None:
                joined += 1
            elif thread[message.parent].copies[0].message_id == truth[row]:
                right += 1
            else:
                wrong += 1
    return (
        f"of {len(truth):,} replies, {right + wrong:,} got a parent, {wrong} a wrong one "
        f"({wrong / max(right + wrong, 1):.1%}), and {joined:,} only a thread; "
        f"{openers:,} guesses have no header to check them by"
    )


def check(path: Path) -> None:
    exported = msgspec.json.Decoder(Document).decode_lines(path.read_bytes())
    posts = [*map(unresolved, exported)]
    in_volumes = [replace(post, references=[]) for post in posts]
    alone = [replace(post, parent="", thread=post.id) for post in in_volumes]
    print(f"{path.stem}, across volumes: {measure(posts, in_volumes)}")
    print(f"{path.stem}, every reply: {measure(posts, alone)}")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        check(Path(name))
