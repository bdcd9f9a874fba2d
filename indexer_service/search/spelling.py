"""Did you mean: a query respelled or without its exclusions, from what the viewer may see.

The index's own frequencies include private documents, so they only bound the viewer's counts.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice, pairwise

from msgspec import Struct

from indexer_service.analysis.languages import ENGLISH, stop_words
from indexer_service.analysis.masking import masked
from indexer_service.analysis.slips import shared_start, unlikelihood
from indexer_service.analysis.tokens import UNSPACED, shadow, terms
from indexer_service.engines.query_tree import any_of
from indexer_service.search import ranking
from indexer_service.search.compiler import QueryCompiler, matches_of
from indexer_service.search.model import Match
from indexer_service.search.parser import TextClause, is_pasted, wanted_texts, without_exclusions
from indexer_service.search.view import View
from indexer_service.search.visibility import Viewer
from sheaf.errors import BadInput

RARE = 20
"""A word in this many documents is taken as right, or in one of RARE_SHARE if that is more."""
RARE_SHARE = 5000
FAR_COMMONER = 10
"""How many times commoner a respelling must be when nothing matches."""
BESIDE_HITS = 40
"""The same beside hits, for a usual slip in a word of ordinary length."""
IN_CONTEXT = 20
"""How many times likelier a respelling is if it forms a known phrase with a neighbouring word."""
LONG_WORD = 8
"""From this length, a word may have two slips. The longer of typed and meant counts."""

_FIELDS = ("own", "title", "keywords")
_MOST_WORDS = 6
_MOST_COUNTED = 24
_SAMPLED, _SAMPLE_LENGTH = 5, 20_000
_LENGTHS = range(3, 41)
# Not \w, which lacks the vowel signs of Indic scripts.
_WORD = re.compile(
    r"[^\0-/:-@\[-`{-\xbf\s\u060c\u061f\u0964\u2000-\u206f\u3001-\u3003\uff01-\uff1f]+"
)
_NOT_TYPED = re.compile(r"@|://|/.*/")


class TypedWord(Struct, frozen=True):
    written: str
    start: int
    clause: TextClause

    @property
    def is_exact(self) -> bool:
        """Whether it matches only in this form, as in a phrase, a dotted name or `from:`."""
        clause = self.clause
        return clause.quoted or clause.field == "from" or self.written != clause.value.strip(",.?!")


class Respelling(Struct, frozen=True):
    word: TypedWord
    term: str
    is_unknown: bool
    """No document has the typed word."""
    is_sure: bool


def suggestion_for(view: View, compiler: QueryCompiler, match: Match, total: int) -> str | None:
    """A query that is likelier to be the one meant. `total` counts the compiler's matches."""

    def count(typed: str) -> int:
        with suppress(BadInput):  # A respelling can make a filter of `dtae:x`.
            return view.count(QueryCompiler(view, typed, match).node)
        return 0

    typed = compiler.typed
    if (plain := without_exclusions(typed, compiler.clause)) != typed and count(plain):
        return plain
    is_all_required = not compiler.question and " OR " not in typed
    if (is_all_required and total >= RARE and total >= _rare(view)) or is_pasted(typed):
        return None
    found = [*_respellings(view, compiler, is_lenient=not total)]
    sure = [one for one in found if one.is_sure]
    if total:
        if not sure:
            return None
        respelled = _respelled(typed, sure)
        is_optional = compiler.question and not any(one.word.is_exact for one in sure)
        if is_optional and not any(one.word.clause.field for one in sure):
            return respelled
        return respelled if count(respelled) >= total + (not compiler.question) else None
    # Others have made most slips before, so rare words are respelled if unknown ones do not help.
    choices = [one for one in found if one.is_unknown or one.is_sure], sure, found
    for respelled in dict.fromkeys(_respelled(typed, chosen) for chosen in choices if chosen):
        if count(respelled):
            return respelled
    with suppress(BadInput):
        if sure and view.count(matches_of(view, respelled := _respelled(typed, sure), match)):
            return respelled
    return None


def _rare(view: View) -> int:
    return max(RARE, view.size // RARE_SHARE)


def _respellings(view: View, compiler: QueryCompiler, *, is_lenient: bool) -> Iterator[Respelling]:
    rare, tried = _rare(view), 0
    common = _common_words(view.signature, view.viewer)
    for word in islice(_doubtful(view, compiler, rare), _MOST_COUNTED):
        is_unspaced = all(map(UNSPACED.match, word.written))
        clause = TextClause(word.written.lower(), word.clause.field, quoted=word.is_exact)
        if clause in common or (is_unspaced and not is_lenient):
            continue
        node = ranking.text_node(view, clause)
        if not node:
            continue
        if (count := view.count(node)) >= rare:
            common.add(clause)
            continue
        if not is_unspaced:
            yield from filter(None, [_respelling(view, compiler.typed, word, count, is_lenient)])
        elif not count:
            yield from _unspaced_respelling(view, word)
        if (tried := tried + 1) == _MOST_WORDS:
            return


@lru_cache(8)
def _common_words(signature: object, viewer: Viewer) -> set[TextClause]:
    """A cache of words counted as common. Beside a large private source, each needs counting."""
    return set()


def _doubtful(view: View, compiler: QueryCompiler, rare: int) -> Iterator[TypedWord]:
    """The typed words, except those that the index's frequencies show to be common."""
    stop, words = stop_words(ENGLISH), []
    for clause in wanted_texts(compiler.clause):
        is_worded = clause.field == "from" or ranking.is_ranked(clause)
        start = compiler.typed.find(clause.value, clause.start)
        if not is_worded or start < 0 or _NOT_TYPED.search(clause.value):
            continue
        found = [*_WORD.finditer(clause.value)]
        for one in found[:-1] if clause.open_ended else found:
            if len(written := one[0]) not in _LENGTHS or written.lower() in stop:
                continue
            word = TypedWord(written, start + one.start(), clause)
            if clause.field == "from" or clause.quoted or found[1:]:
                places = [("people" if clause.field == "from" else "own", written.lower())]
            else:
                places = [("text_stems", its) for its in view.stems_of(written.lower())]
            words.append((word, places))
    common = view.surely_holds([place for _, places in words for place in places], rare)
    return (word for word, places in words if common.isdisjoint(places))


def _respelling(
    view: View, typed: str, word: TypedWord, count: int, is_lenient: bool
) -> Respelling | None:
    """The likeliest word that was meant, if it is far commoner than the `count` of the typed."""
    found = terms(word.written)
    if len(found) != 1 or any(map(str.isdigit, term := found[0])):
        return None
    fields = ("people",) if word.clause.field == "from" else _FIELDS
    most = 2 if len(term) >= LONG_WORD - 2 else 1
    # A short word has many neighbours by chance, and an acronym is typed with care.
    doubt = (
        BESIDE_HITS
        * 4.0 ** max(6 - len(term), 0 if count else -1)
        * (count or (0.2 if term[4:] else 1))
    )
    doubt *= 4 if word.written[1:] != word.written[1:].lower() and len(term) < LONG_WORD else 1
    fewest = count * FAR_COMMONER + 1
    # Outside a phrase, a stop word would add nothing to the search.
    useless = {term} if word.clause.quoted else {term, *stop_words(ENGLISH)}
    bounds = [
        (frequency / cost, cost, other)
        for other, frequency in view.similar_terms(term, fields, most, fewest).items()
        if frequency >= fewest and other not in useless and (cost := _cost(term, other))
    ]
    best, meant = 0.0, ""
    for bound, cost, other in sorted(bounds, reverse=True):
        if bound <= max(best, 0 if is_lenient else doubt / IN_CONTEXT):
            break
        seen = view.count(ranking.exactly([other], tuple((name, 1) for name in fields)))
        if seen >= fewest and seen / cost > best:
            best, meant = seen / cost, other
    if not meant:
        return None
    is_sure = best > doubt or (best * IN_CONTEXT > doubt and _fits(view, typed, word, meant))
    return Respelling(word, meant, not count, is_sure)


def _unspaced_respelling(view: View, word: TypedWord) -> Iterator[Respelling]:
    """The index has no words of a script without spaces, so they are read from its documents."""
    run, fields = terms(word.written), tuple((name, 1) for name in _FIELDS)
    parts = [*([one] for one in run), *map(list, pairwise(run))]
    rows = view.find(any_of(ranking.exactly(part, fields) for part in parts), _SAMPLED).rows
    typed, patterns = "".join(run), list[str]()
    for at in range(len(typed)):
        head, letter, tail = typed[:at], typed[at], typed[at + 1 :]
        patterns += [f"{head}.{tail}", head + tail[:1] + letter + tail[1:]]
        patterns += [f"{head}.{letter}{tail}"] if head else []
        patterns += [head + tail] if head and tail else []
    slipped, found = re.compile("|".join(patterns)), Counter[str]()
    for document in view.documents(rows).values():
        text = masked(f"{document.title}\n{document.text}")[:_SAMPLE_LENGTH]
        spelt = (text[one.start() : one.end()] for one in slipped.finditer(shadow(text)))
        found.update(one for one in spelt if all(map(UNSPACED.match, one)))
    for meant, _ in found.most_common(1):
        yield Respelling(word, meant, is_unknown=True, is_sure=False)


def _fits(view: View, typed: str, word: TypedWord, meant: str) -> bool:
    """Whether documents have the respelling next to a word that it was typed next to."""
    end, stop = word.start + len(word.written), stop_words(ENGLISH)
    before, after = terms(typed[: word.start])[-1:], terms(typed[end:])[:1]
    pairs = [pair for pair in ([*before, meant], [meant, *after]) if pair[1:]]
    fields = tuple((name, 1) for name in _FIELDS)
    return any(view.count(ranking.exactly(pair, fields)) for pair in pairs if stop.isdisjoint(pair))


def _cost(term: str, other: str) -> int:
    """The unlikelihood of a slip. A word with more at one end is mostly a word of its own."""
    most = 2 if max(len(term), len(other)) >= LONG_WORD else 1
    if not (cost := unlikelihood(term, other, most)) or any(map(str.isdigit, other)):
        return 0
    is_extended = term.startswith(other) or term.endswith(other) or other.endswith(term)
    return cost * 10 if is_extended and term[-1] != term[-2] else cost


def _respelled(typed: str, respellings: Iterable[Respelling]) -> str:
    for one in sorted(respellings, key=lambda one: -one.word.start):
        start, written = one.word.start, one.word.written
        typed = typed[:start] + _as_written(one) + typed[start + len(written) :]
    return typed


def _as_written(respelling: Respelling) -> str:
    """The term with the accents of the typed word's unchanged start and end."""
    written, meant = respelling.word.written, respelling.term
    written = written if respelling.word.clause.whole else written.lower()
    if len(term := terms(written)[0]) != len(written):
        return meant
    head = shared_start(term, meant)
    tail = shared_start(term[head:][::-1], meant[head:][::-1])
    return written[:head] + meant[head : len(meant) - tail] + written[len(written) - tail :]
