"""The trials of the relevance benchmark: documents, queries, and the right answers."""

import math
import random
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from harvester.parsing.keywords import keywords_of
from sheaf.document import Document
from sheaf.mailtext import split_own

QUESTIONS = Path(__file__).with_name("questions.toml")
LEADERS = re.compile(r"^(?:\s*(?:\[[^\]]*\]|re:|fwd?:))+", re.I)


def reciprocal_rank(ranking: list[str], answers: set[str]) -> float:
    return next((1 / rank for rank, id in enumerate(ranking[:10], 1) if id in answers), 0)


def ndcg(ranking: list[str], answers: set[str]) -> float:
    gain = sum(1 / math.log2(rank + 1) for rank, id in enumerate(ranking[:10], 1) if id in answers)
    return gain / sum(1 / math.log2(rank + 2) for rank in range(min(10, len(answers))))


def success(ranking: list[str], answers: set[str]) -> float:
    return float(not answers.isdisjoint(ranking[:5]))


MEASURES: dict[str, Callable[[list[str], set[str]], float]] = {
    "MRR@10": reciprocal_rank,
    "nDCG@10": ndcg,
    "top five": success,
}


@dataclass
class RelevanceTrial:
    name: str
    measure: str
    documents: list[Document]
    queries: list[tuple[str, set[str]]]
    """Each with the ids of the documents that answer it."""

    def scores(self, rankings: list[list[str]]) -> list[float]:
        pairs = zip(rankings, self.queries, strict=True)
        return [MEASURES[self.measure](ranking, answers) for ranking, (_, answers) in pairs]


def thread_trials(posts: list[Document], size: int) -> Iterator[RelevanceTrial]:
    """Queries that a list's posters wrote. The archive's own threading says what is right."""

    def trial(name: str, documents: list[Document], asked: list[tuple[str, str]]) -> RelevanceTrial:
        members = defaultdict(set)
        for one in documents:
            members[one.thread or one.id].add(one.id)
        sample = random.Random(0).sample(sorted(asked), min(size, len(asked)))
        return RelevanceTrial(
            name, "MRR@10", documents, [(text, members[id]) for text, id in sample]
        )

    starts = {one.id: one for one in posts if not one.parent and not quotes(one)}
    openings = [(opening(one.text), one.thread) for one in posts if one.parent in starts]
    asked = [
        (text, thread) for text, thread in openings if thread in starts and text.count(" ") > 6
    ]
    yield trial("a reply finds its thread", list(starts.values()), asked)

    subjects = defaultdict(list)
    for start in starts.values():
        subjects[as_words(LEADERS.sub("", start.title)).lower()].append(start.thread or start.id)
    asked = [(text, ids[0]) for text, ids in subjects.items() if len(ids) == 1 and " " in text]
    # Keywords are drawn from the subject too, so they are made again without it.
    untitled = [replace(one, title="", keywords=keywords_of("", one.text)) for one in posts]
    yield trial("a subject finds its thread", untitled, asked)


def quotes(post: Document) -> bool:
    """Then it answers a post of an earlier volume, and starts nothing."""
    return bool(post.references or re.search(r"^> ", post.text, re.M))


def opening(text: str) -> str:
    sentences = re.split(r"(?<=[.?!])\s+", " ".join(split_own(text)[0].split()))
    return " ".join(as_words(" ".join(sentences[:2])).split()[:40])


def as_words(text: str) -> str:
    """Without what only one of the two would read as syntax."""
    return " ".join(re.sub(r'["()*:]|(?<!\w)-|\b(?:OR|AND)\b', " ", text).split())


def cisi_trial(folder: Path) -> RelevanceTrial:
    """The abstracts of CISI, and those of its questions that have judgements."""
    documents = [
        Document(
            id=id,
            url=f"https://cisi.example.org/{id}",
            source="cisi",
            title=fields["T"],
            text=fields["W"],
            keywords=keywords_of(fields["T"], fields["W"]),
        )
        for id, fields in cisi_records(folder / "CISI.ALL")
    ]
    relevant = defaultdict(set)
    for line in (folder / "CISI.REL").read_text().splitlines():
        question, abstract, *_ = line.split()
        relevant[question].add(abstract)
    queries = [
        (as_words(fields["W"]), relevant[id])
        for id, fields in cisi_records(folder / "CISI.QRY")
        if id in relevant
    ]
    return RelevanceTrial("CISI", "nDCG@10", documents, queries)


def cisi_records(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """Each record's number, and its fields by their letters."""
    for record in re.split(r"^\.I ", path.read_text(), flags=re.M)[1:]:
        id, *parts = re.split(r"^\.([A-Z]) *$", record, flags=re.M)
        texts = (" ".join(part.split()) for part in parts[1::2])
        yield id.strip(), dict(zip(parts[::2], texts, strict=True))


def question_trial(posts: list[Document]) -> RelevanceTrial:
    """The questions and errors as typed. An answer is one post, which stands for its thread."""
    labelled = tomllib.loads(QUESTIONS.read_text())
    ids = {f"{one.source}/{'/'.join(one.url.split('/')[-2:])}": one.id for one in posts}
    queries = []
    for one in labelled["question"] + labelled["error"]:
        if absent := [page for page in one["answers"] if page not in ids]:
            raise SystemExit(f"The export lacks the post {absent[0]}.")
        queries.append((one["text"], {ids[page] for page in one["answers"]}))
    return RelevanceTrial("questions and pasted errors", "top five", posts, queries)
