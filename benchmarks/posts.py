"""Any number of posts made from an export of real ones, and queries drawn from them."""

import random
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sheaf.document import Document
from sheaf.mailtext import split_own

_WORD = re.compile(r"\b[^\W\d_]{5,20}\b")
_RARE_LETTERS = "bfgjkqvwxyz"
_NAMES = ("id", "url", "source", "message_id", "thread", "parent")


class Posts(Sequence[Document]):
    """The export over and over, each time as other lists whose words have other rare letters."""

    def __init__(self, export: Path, count: int) -> None:
        self._real = msgspec.json.Decoder(Document).decode_lines(export.read_bytes())
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: int) -> Document:
        copy, place = divmod(range(self._count)[number], len(self._real))
        post, letters = self._real[place], _letters_of(copy)
        return replace(
            post,
            **{name: f"{value}{copy}" for name in _NAMES if (value := getattr(post, name))},
            references=[f"{one}{copy}" for one in post.references],
            title=post.title.translate(letters),
            text=post.text.encode().translate(letters).decode(),
            keywords=" ".join(post.keywords).translate(letters).split(),
        )

    def sample(self, count: int, among_first: int) -> list[Document]:
        return [self[one] for one in random.Random(0).choices(range(among_first), k=count)]


@cache
def _letters_of(copy: int) -> bytes:
    shuffled = "".join(random.Random(copy).sample(_RARE_LETTERS, len(_RARE_LETTERS)))
    return bytes.maketrans(_RARE_LETTERS.encode(), (shuffled if copy else _RARE_LETTERS).encode())


def queries_from(texts: Sequence[str], count: int = 2) -> Iterator[str]:
    """Words from the start of one text. No query comes twice, unless the texts are very few."""
    chance, given = random.Random(0), set[str]()
    choices = [found for text in texts if len(found := _WORD.findall(text[:600])) >= count]

    def draw() -> str:
        for _ in range(100):
            if (query := " ".join(chance.sample(chance.choice(choices), count))) not in given:
                break
        given.add(query)
        return query

    return iter(draw, None)


def questions_from(texts: Sequence[str], length: int = 10) -> Iterator[str]:
    """Runs of words that posts have in their own text, each with a question mark."""
    chance = random.Random(0)
    owns = (re.findall(r"[^\W\d_]+", split_own(text[:2000])[0])[:60] for text in texts)
    choices = [words for words in owns if len(words) > length]
    while True:
        start = chance.randrange(len(words := chance.choice(choices)) - length)
        yield " ".join(words[start : start + length]) + "?"
