"""Compiles a typed query into an engine's query tree, for one viewer."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal, TypeGuard
from urllib.parse import unquote

from msgspec.structs import replace

from indexer_service.analysis import keys
from indexer_service.analysis.identities import identity_tag
from indexer_service.analysis.keys import DEGREE, tag, value_tag
from indexer_service.analysis.masking import masked, masked_name, with_at_signs
from indexer_service.analysis.tokens import label
from indexer_service.engines.query_tree import (
    EVERYTHING,
    NOTHING,
    AllOf,
    Node,
    RangeQuery,
    RowsQuery,
    TagPrefixQuery,
    TagQuery,
    all_of,
    any_of,
    without,
)
from indexer_service.search import ranking, speakers
from indexer_service.search.authors import aliases_of
from indexer_service.search.cost import check_cost
from indexer_service.search.model import MAX_QUERY, Match
from indexer_service.search.parser import (
    AndClause,
    Clause,
    NotClause,
    OrClause,
    TextClause,
    excluded_texts,
    is_pasted,
    parse,
    wanted_texts,
)
from indexer_service.search.persons import written_by
from indexer_service.search.questions import MOST_KEYWORDS, Question
from indexer_service.search.threads import ThreadBuilder
from indexer_service.search.view import View
from indexer_service.storage.erasure import url_tag
from sheaf import dates
from sheaf.errors import BadInput
from sheaf.fields import all_fields

_MOST = {"prefixes": 32, "thread: filters": 8, "link: filters": 32}
_PERMALINK = re.compile(r"/(?:documents|threads)/([^/?#]+)")
_DASHED_RANGE = re.compile(r"(\d{4}(?:-\d\d?){0,2})(?:--?|[\u2013/]|\.{3})(\d{4}(?:-\d\d?){0,2})")
_LONG = 300
_FIRST = 1000
"""A score above that of any match by words."""
_FAR = 1000 * DEGREE


class QueryCompiler:
    def __init__(
        self, view: View, typed: str, match: Match = "all", *, as_text: bool = False
    ) -> None:
        self.typed = with_at_signs(checked_query(typed))
        self._view = view
        if len(typed) > _LONG:
            view.remember_apart()
        self._spent: Counter[str] = Counter()
        self._aliases: set[int] = set()
        self._may_widen = match == "auto"
        self._as_text = as_text or (match != "all" and is_pasted(self.typed))
        self.clause = clause = AndClause((*_ungrouped(parse(self.typed, as_text=self._as_text)),))
        self._plain = [one for one in clause.clauses if _is_plain(one)]
        self._question = Question(view, self._plain) if match != "all" and self._plain else None
        is_sentence = self._as_text or bool(self._question and self._question.is_sentence)
        self.question = self._question if match == "any" or is_sentence else None
        """The plain words, if any one of them makes a match."""
        self.match: Literal["all", "any"] = "any" if match == "any" or self.question else "all"
        self.words = [text for text in wanted_texts(clause) if ranking.is_ranked(text)]
        """The clauses that results are ranked by."""
        self.file_names: list[TextClause] = []
        """The `filename:` filters."""
        self.unread: list[str] = []
        """Why dates were left out of a long text, in which they may not be meant as filters."""
        self.nicks: list[str] = []
        """The speakers in chats who must have said the words."""
        node = self._any_word(self.question) if self.question else self._node(clause)
        self.node: Node = node or (NOTHING if self.typed.strip() else EVERYTHING)
        check_cost(view, typed, self.node)

    @property
    def highlighted(self) -> list[TextClause]:
        if not self.question:
            return self.words
        plain = set(self._plain)
        others = [text for text in self.words if text not in plain]
        return others + [TextClause(word) for word in self.question.weights]

    def wider(self) -> "QueryCompiler | None":
        """What `match=auto` tries when this matches nothing: any word, then no syntax."""
        if not (self._may_widen and self._question and self._question.has_several_words):
            return None
        if not self.question:
            return QueryCompiler(self._view, self.typed, "any")
        if self._as_text or not any(text.quoted and not text.field for text in self.words):
            return None
        # A pasted message has quotes of its own. Filters further on would be lost, though.
        filters = [one for one in wanted_texts(self.clause) if one.field]
        is_safe = all(one.start < self._plain[0].start for one in filters)
        is_safe &= not any(excluded_texts(self.clause))
        return QueryCompiler(self._view, self.typed, "any", as_text=True) if is_safe else None

    def ranked(self, node: Node) -> Node:
        """The node with a bonus for keywords in the typed order. Counting does not need it."""
        phrase = ranking.together(self._plain) if self._plain[1:] else None
        return AllOf((node,), (), (phrase,)) if phrase else node

    def _any_word(self, question: Question) -> Node | None:
        """Compile so that any plain word matches. Filters, phrases and exclusions still hold."""
        others = tuple(one for one in self.clause.clauses if not _is_plain(one))
        rest = self._node(AndClause(others))
        if not (words := [*question.nodes().values(), *filter(None, map(_named, self._plain))]):
            return rest
        node = all_of(any_of(words), *filter(None, [rest]))
        return self._as_said(node, others, [any_of(words)])

    def _node(self, clause: Clause) -> Node | None:
        """Compile a clause. None if it holds nothing to look for."""
        match clause:
            case TextClause():
                return self._text(clause)
            case NotClause(inner):
                node = self._node(inner)
                return node and without(EVERYTHING, node)
            case OrClause(clauses):
                options = self._nodes(clauses)
                return any_of(options) if options else None
            case AndClause(clauses):
                compiled = self._compiled(one for one in clauses if not isinstance(one, NotClause))
                required = [*dict.fromkeys(filter(None, compiled.values()))]
                excluded = self._nodes(
                    tuple(one.clause for one in clauses if isinstance(one, NotClause))
                )
                if not (required or excluded):
                    return None
                words = [compiled[one] for one in compiled if _has_only(one, "")]
                node = without(all_of(*required), *excluded)
                return self._as_said(node, clauses, [*filter(None, words)])

    def _as_said(self, node: Node, clauses: tuple[Clause, ...], words: list[Node]) -> Node:
        """Leave out the chats in which the words are not those of a nick that `from:` names."""
        named = [text for one in clauses if _has_only(one, "from") for text in wanted_texts(one)]
        if not (named and words):
            return node
        if not (nicks := speakers.nicks_named(self._view, named, self._aliases, node)):
            return node
        self.nicks += nicks
        return without(node, speakers.unsaid(nicks, all_of(*words)))

    def _nodes(self, clauses: tuple[Clause, ...]) -> list[Node]:
        return [*dict.fromkeys(filter(None, self._compiled(clauses).values()))]

    def _compiled(self, clauses: Iterable[Clause]) -> dict[Clause, Node | None]:
        distinct = {
            replace(one, start=0) if isinstance(one, TextClause) else one: 0 for one in clauses
        }
        return {one: self._node(one) for one in distinct}

    def _text(self, text: TextClause) -> Node | None:
        if text.open_ended:
            self._spend("prefixes")
        node = self._as_written(text)
        if node and text.field == "from" and (aliases := aliases_of(self._view, text, node)):
            self._aliases.update(aliases)
            return any_of([node, TagQuery(tuple(map(identity_tag, aliases)))])
        return node

    def _as_written(self, text: TextClause) -> Node | None:
        if text.field == "from" and text.whole:
            each = all_of(*map(_author, text.value.split("; ")))
            return any_of(dict.fromkeys([_author(text.value), each]))
        if text.field == "filename":
            self.file_names.append(text)
        field = all_fields().get(text.field)
        if not field or (field.match in ("words", "names") and not (field.facet and text.whole)):
            node = ranking.text_node(self._view, text)
            if node and not text.field and (named := _named(text)):
                return any_of([named, node])
            if text.field and not node:
                return TagQuery((tag(text.field, label(text.value)),))
            return node
        try:
            return self._filter(text)
        except dates.UnreadableDate as error:
            if not (self.question and len(self._plain) > MOST_KEYWORDS):
                raise
            self.unread.append(str(error))
            return None

    def _filter(self, text: TextClause) -> Node:
        match text.field:
            case "after" | "before" | "date":
                return _period(text.field, text.value)
            case "bbox":
                return _overlapping(text.value)
            case "mid":
                return TagQuery((tag("key", keys.message_key(text.value)),))
            case "thread":
                self._spend("thread: filters")
                start = self._view.by_id(text.value) or self._view.by_message_id(text.value)
                named = TagQuery((tag("post", text.value),))
                start = start or self._view.tagged(*named.tags, limit=1)
                return RowsQuery(tuple(ThreadBuilder(self._view).around(start)))
            case "person":
                return written_by(self._view.persons.with_pseudonym(text.value.lower()))
            case "link":
                self._spend("link: filters")
                address = keys.link_key(masked(text.value))
                return _starting("link", address[:-1] if text.open_ended else address)
            case "source":
                return self._source(text)
            case "category":
                return category(self._view, text.value)
            case _:
                value = label(masked(text.value))
                synonym = all_fields()[text.field].synonym
                values = {value, label(synonym(value)) or value} if synonym else {value}
                exact = TagQuery(tuple(value_tag(text.field, one) for one in sorted(values)))
                return _starting(f"={text.field}", value) if text.open_ended else exact

    def _source(self, text: TextClause) -> Node:
        if text.open_ended:
            return _starting("source", text.value)
        alike = [one.name for one in self._view.sources if label(one.name) == label(text.value)]
        return TagQuery(
            tuple(tag("source", one) for one in {text.value, text.value.lower(), *alike})
        )

    def _spend(self, what: str) -> None:
        self._spent[what] += 1
        if self._spent[what] > _MOST[what]:
            raise BadInput(f"A query holds at most {_MOST[what]} {what}.")


def matches_of(view: View, typed: str, match: Match) -> Node:
    """The query for all that a search with this `match` counts."""
    compiler = QueryCompiler(view, typed, match)
    if (wider := compiler.wider()) and not view.count(compiler.node):
        return wider.node
    return compiler.node


def checked_query(typed: str) -> str:
    if len(typed) > MAX_QUERY:
        raise BadInput(f"A query has at most {MAX_QUERY} characters.")
    return typed.encode(errors="replace").decode()


def category(view: View, name: str) -> Node:
    """Matches a category that a document has itself, or has from its source."""
    wanted = label(masked(name))
    sources = [one.name for one in view.sources if wanted in map(label, one.categories)]
    return TagQuery((value_tag("category", wanted), *(tag("source", one) for one in sources)))


def _author(name: str) -> Node:
    """Matches a whole name, also one that was indexed without its author's domain."""
    spellings = dict.fromkeys([masked(name), masked_name(name, name)])
    return TagQuery(tuple(tag("author", one) for one in spellings))


def _ungrouped(clause: Clause) -> Iterator[Clause]:
    """The clauses without parentheses that change nothing, as those of a sentence do not."""
    if isinstance(clause, AndClause):
        for inner in clause.clauses:
            yield from _ungrouped(inner)
    else:
        yield clause


def _has_only(clause: Clause, field: str) -> bool:
    """Whether all that a clause asks for is in one field. Plain words are in the field ""."""
    return {text.field for text in wanted_texts(clause)} == {field}


def _is_plain(one: Clause) -> TypeGuard[TextClause]:
    return isinstance(one, TextClause) and not (one.field or one.quoted or one.open_ended)


def _named(text: TextClause) -> Node | None:
    """Matches the post whose URL, permalink or Message-ID a word is, and puts it first."""
    value = text.value.strip("<>")
    if value.startswith(("http://", "https://")):
        ids = [unquote(id) for id in (*_PERMALINK.findall(value), value.partition("#")[2]) if id]
        tags = [url_tag(value), url_tag(value.partition("#")[0]), *(tag("id", id) for id in ids)]
        return TagQuery(tuple(tags), _FIRST)
    return TagQuery((tag("key", keys.message_key(value)),), _FIRST) if "@" in value else None


def _starting(name: str, value: str) -> Node:
    whole = tag(name, value)
    return TagPrefixQuery(whole) if whole == f"{name}:{value}" else TagQuery((whole,))


def _period(field: str, value: str) -> Node:
    low, high = keys.FIRST_DATED, keys.LAST_ORDER
    longer: list[Node] = []
    if years := _DASHED_RANGE.fullmatch(value):
        raise dates.UnreadableDate(
            f"Cannot read the date {value!r}: write a range as date:{years[1]}..{years[2]}."
        )
    if field == "date":
        first, dots, last = value.partition("..")
        last = last if dots else first
        if first or not last:
            low = keys.order_at(dates.period(first)[0])
        if last:
            high = keys.order_at(end := dates.period(last)[1]) - 1
            # A record of "1974" starts in January, but does not lie within it.
            after = dates.iso_at(end)
            longer = [TagQuery((tag("period", after[:4]), tag("period", after[:7])))]
    elif field == "after":
        low = keys.order_at(dates.period(value)[0])
    else:
        high = keys.order_at(dates.period(value)[0]) - 1
    return without(RangeQuery("newest", low, high), *longer) if low <= high else NOTHING


def _overlapping(value: str) -> Node:
    try:
        box = keys.box([float(edge) for edge in value.split(",")])
    except ValueError:
        box = None
    if not box:
        raise BadInput(
            f"Cannot read the box {value[:60]!r}: write west,south,east,north in degrees, "
            "as in bbox:-9.5,37,-6.2,42.2."
        )
    west, south, east, north = box
    across = any_of(
        all_of(RangeQuery("west", -_FAR, east + turn), RangeQuery("east", west + turn, _FAR))
        for turn in (-360 * DEGREE, 0, 360 * DEGREE)
    )
    return all_of(RangeQuery("south", -_FAR, north), RangeQuery("north", south, _FAR), across)
