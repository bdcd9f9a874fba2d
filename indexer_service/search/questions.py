"""Questions and pasted text: which words they ask for, and how their matches are ranked."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from indexer_service.analysis.languages import ENGLISH, language_of, stop_words
from indexer_service.analysis.masking import masked
from indexer_service.analysis.stemming import folded
from indexer_service.analysis.tokens import UNSPACED, written_words
from indexer_service.engines.base import RankedRows
from indexer_service.engines.query_tree import AllOf, Node, RowsQuery, any_of, without
from indexer_service.meaning.fusion import RESCORED, fused
from indexer_service.search import ranking
from indexer_service.search.parser import TextClause
from indexer_service.search.view import View

MOST_KEYWORDS = 4
MOST_WORDS = 64
"""Of a longer text, half are taken from its start and half from its end, where an error is."""
ERROR_WEIGHT = 2
REPEATED = 0.5
"""A word that a question has n times counts n to this power."""
RERANKED = 100
LATER_POST = 0.1
"""How much a discussion's second-best post counts. The third counts this squared, and so on."""

_ERROR = re.compile(r"\w*(?:Error|Exception|Failure|Warning)\w*:|\berrors?\.[A-Z]\w+")
# What every traceback says, and the folders, which differ from one machine to the next.
_FRAME = re.compile(
    r'Traceback \(most recent call last\)|File "(?:[^"]{0,300}[/\\])?([^"/\\]{0,80})", line \d+'
)
_PAIRS = 24
_FREQUENCIES = (25_000, 100_000, 400_000)
_FEWEST_LEADING = 3


class Question:
    """The words of a query's plain text, without its stop words. Any one of them makes a match."""

    def __init__(self, view: View, texts: Sequence[TextClause]) -> None:
        self._view = view
        text = _FRAME.sub(r" \1 ", masked(" ".join(one.value for one in texts)))
        errors = [match.start() for match in _ERROR.finditer(text)]
        self._written = _words_in(text)
        stop = _stop_words_in(text, self._written)
        self._content = [one for one in self._written if folded(one) not in stop] or self._written
        stressed = set(_words_in(text[errors[-1] :])) if errors else set()
        times = Counter(self._content)
        words = list(times)
        if len(words) > MOST_WORDS:
            words = words[: MOST_WORDS // 2] + words[-MOST_WORDS // 2 :]
        if errors:  # What a traceback repeats is its frame, not its topic.
            self.weights = {word: ERROR_WEIGHT if word in stressed else 1.0 for word in words}
        else:
            self.weights = {word: times[word] ** REPEATED for word in words}
        self.prose = "" if errors else text
        """The text to rank by meaning. An error is best found by its exact words."""
        self._length = sum(max(1, len(UNSPACED.findall(one.value)) // 2) for one in texts)
        self._is_asked = text.rstrip().endswith(("?", "？"))

    @property
    def is_sentence(self) -> bool:
        """Whether the text is more than a few keywords."""
        has_stop_words = len(self._content) < len(self._written)
        if self._length > MOST_KEYWORDS or (self._length > 1 and self._is_asked):
            return True
        return self._length > 2 and has_stop_words

    @property
    def has_several_words(self) -> bool:
        return self._length > 1

    def nodes(self) -> dict[str, Node]:
        return {
            word: self._view.remembered(ranking.word_node, word, weight)
            for word, weight in self.weights.items()
        }

    def bonuses(self) -> list[Node]:
        """Queries that favour the words in their typed form, and neighbours that stay near."""
        weights = {word: its for word, its in self.weights.items() if " " not in word}
        words = [word for word in self._content if word in weights]
        near = [pair for pair in dict.fromkeys(pairwise(words)) if pair[0] != pair[1]]
        # A word beside a stop word is a sign of the same sentence, as in an error message.
        fixed = [
            pair
            for pair in dict.fromkeys(pairwise(self._written))
            if (pair[0] in weights) != (pair[1] in weights) and " " not in "".join(pair)
        ]
        return [
            *(ranking.same_form(folded(word), its) for word, its in weights.items()),
            *(ranking.near(pair, min(map(weights.__getitem__, pair))) for pair in near[-_PAIRS:]),
            *(ranking.near(pair, 1, slop=0) for pair in fixed[-_PAIRS:]),
        ]

    def rarer_words(self) -> list[str]:
        """In a large index, the words that pick the leading posts. The others only score them."""
        stems = {word: self._view.stems_of(word) for word in self.weights}
        wanted = [stem for its in stems.values() for stem in its]
        for frequency in _FREQUENCIES:
            common = set(self._view.might_hold(wanted, ["text_stems"], frequency))
            rarer = [word for word, its in stems.items() if common.isdisjoint(its)]
            if len(rarer) >= min(len(stems), _FEWEST_LEADING):
                return rarer
        return [*stems]


class DiscussionRanking:
    """Orders a question's matches. The best post of each leading discussion comes first.

    Nearness is costly to score, so only the best matches by their words alone are ranked again.
    """

    def __init__(self, view: View, question: Question, query: Node) -> None:
        self._view, self._query = view, query
        nodes = question.nodes()
        if len(rarer := question.rarer_words()) < len(nodes):
            leading = AllOf((any_of(nodes[word] for word in rarer), query))
            rows, self._total = view.find(leading, RERANKED).rows, view.count(query)
            found = view.find(AllOf((RowsQuery(tuple(rows)), query)), RERANKED)
        else:
            found = view.find(query, RERANKED)
            self._total = found.total
        scores = dict(zip(found.rows, found.values, strict=True))
        self._leaders = self._by_discussion(scores, question) if scores else {}

    def find(self, limit: int, offset: int) -> RankedRows:
        rows = [*self._leaders][offset : offset + limit]
        scores = [self._leaders[row] for row in rows]
        if len(rows) < limit and self._total > len(self._leaders):
            others = without(self._query, RowsQuery(tuple(self._leaders)))
            found = self._view.find(others, limit - len(rows), max(0, offset - len(self._leaders)))
            lowest = min(self._leaders.values(), default=0)
            rows, scores = rows + found.rows, scores + [min(one, lowest) for one in found.values]
        return RankedRows(self._total, rows, scores)

    def _by_discussion(self, scores: dict[int, float], question: Question) -> dict[int, float]:
        discussions = self._view.numbers_of([*scores], "discussion")
        best = RowsQuery(tuple(scores))
        bonuses = self._view.find(AllOf((best,), (), (*question.bonuses(),)), RERANKED)
        for row, bonus in zip(bonuses.rows, bonuses.values, strict=True):
            scores[row] += bonus
        ranked = sorted(scores.items(), key=lambda pair: -pair[1])
        posts: defaultdict[int, list[tuple[float, int]]] = defaultdict(list)
        for row, score in ranked:
            posts[discussions[row]].append((score, row))
        totals = {
            its[0][1]: sum(score * LATER_POST**rank for rank, (score, _) in enumerate(its))
            for its in posts.values()
        }
        leaders = dict(sorted(totals.items(), key=lambda pair: -pair[1]))
        if question.prose:
            threads = {row: [one for _, one in posts[discussions[row]]] for row in leaders}
            leaders = fused(leaders, self._cosines(question.prose, threads))
        lowest = min(leaders.values())
        return leaders | {row: min(score, lowest) for row, score in ranked if row not in leaders}

    def _cosines(self, text: str, threads: dict[int, list[int]]) -> dict[int, float]:
        """By leading post: how near in meaning its discussion's nearest match is."""
        first = [*threads.items()][:RESCORED]
        known = self._view.similarities(text, [row for _, rows in first for row in rows])
        return {
            leader: max(cosines)
            for leader, rows in first
            if (cosines := [known[row] for row in rows if row in known])
        }


def _words_in(text: str) -> list[str]:
    return [*_paired(written_words(text))]


def _paired(words: list[str]) -> Iterator[str]:
    """In a script without spaces, each two characters in a row stand for a word."""
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        if not UNSPACED.match(word):
            yield word
        elif UNSPACED.match(after):
            yield f"{word} {after}"
        elif not UNSPACED.match(before):
            yield word


def _stop_words_in(text: str, words: list[str]) -> frozenset[str]:
    """Those of English, and of the text's language if it has two: `os path` is not Portuguese."""
    english = stop_words(ENGLISH)
    if len(words) < 3 or (language := language_of(text)) == ENGLISH:
        return english
    own = stop_words(language).intersection(map(folded, words))
    return english | own if len(own) > text.isascii() else english
