"""Turns the owner's request to erase or hide into rules, and finds what rules would change."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from urllib.parse import unquote

from indexer_service.analysis import keys, threading
from indexer_service.analysis.identities import Identity, identities_of
from indexer_service.analysis.keys import bare_id, tag
from indexer_service.engines.query_tree import EVERYTHING, Node, TagQuery, all_of, any_of, without
from indexer_service.rules import AffectedDocument, RulePlan, RuleRequest, RuleSet
from indexer_service.search.compiler import QueryCompiler
from indexer_service.search.persons import written_by
from indexer_service.search.view import View
from indexer_service.storage import erasure
from indexer_service.storage.erasure import (
    author_mark,
    is_chat,
    line_mark,
    person_tag,
    url_tag,
)
from indexer_service.storage.redaction import hiding_marks, quoted_lines, redacted
from indexer_service.storage.store import DocumentStore
from sheaf.document import Document
from sheaf.errors import BadInput
from sheaf.fields import SCHEMA
from sheaf.mailtext import is_quote

MAX_HIDDEN = 100_000
"""Documents in one request. A whole source is closed by making it private."""

_PAGE = 500
_DISTINCTIVE_WORDS = 20
_DISTINCTIVE_QUOTE = 20
"""Letters. A shorter line could be anybody's."""
_PERMALINK = re.compile(r"(?:https?://\S*?)?/documents/([^?#]+)")
_NAME_AND_ADDRESS = re.compile(r"""\s*["']?([^<>]*?)["']?\s*<([^<>]+)>\s*""")


def plan_for(view: View, store: DocumentStore, request: RuleRequest) -> RulePlan:
    planner = _RulePlanner(view, request)
    if request.action == "forget":
        planner.erase_named()
    else:
        planner.hide_matches(store)
    return planner.plan()


def affected_by(view: View, rules: RuleSet) -> list[AffectedDocument]:
    """The documents that the rules would change, oldest first."""
    marks, found = set(rules.marks), []
    for document in _documents(view, TagQuery(tuple(rules.tags))):
        if rules.action == "forget":
            if (left := redacted(document, marks.intersection)) is not document:
                found.append(_affected(document, _difference(document, left)))
        elif document.hidden != (rules.action == "hide") and marks & {*hiding_marks(document)}:
            found.append(_affected(document))
    return sorted(found, key=lambda one: (one.date or "", one.id))


class _RulePlanner:
    def __init__(self, view: View, request: RuleRequest) -> None:
        self._view, self._request = view, request
        self._marks: set[str] = set()
        self._tags: set[str] = set()
        self._posts: list[Document] = []
        self._writers: set[Identity] = set()
        self._writers_tags: set[str] = set()
        self._plan = RulePlan(rules=RuleSet(action=request.action))

    def plan(self) -> RulePlan:
        self._plan.rules.marks, self._plan.rules.tags = sorted(self._marks), sorted(self._tags)
        return self._plan

    def erase_named(self) -> None:
        request = self._request
        for typed in filter(None, map(str.strip, request.posts)):
            if not self._erase_post(typed):
                self._plan.unmatched.append(typed)
        for typed in filter(None, map(str.strip, request.authors)):
            if not self._erase_author(typed):
                self._plan.unmatched.append(typed)
        if self._writers:
            self._find_aliases()
        self._find_quotes()

    def hide_matches(self, store: DocumentStore) -> None:
        query, hidden = self._request.query, TagQuery((keys.HIDDEN,))
        named = self._by_ids(set(self._request.posts))
        node = named[0] if named else QueryCompiler(self._view, query).node
        if self._request.action == "unhide":
            node = all_of(node, hidden)
        elif node == EVERYTHING:
            raise BadInput("Give a query for the posts to hide.")
        if self._view.count(node) > MAX_HIDDEN:
            raise BadInput(
                f"The query matches over {MAX_HIDDEN:,} documents: narrow it, or close a whole "
                "source with 'sheaf tasks change TASK --private'."
            )
        for document in _documents(self._view, node):
            # What its sender asked to keep out of archives is shown only if a query names it.
            if named or query.strip() or store.hiding(hiding_marks(document)):
                marks = hiding_marks if is_chat(document) else erasure.rule_marks
                self._cover(document, marks(document))

    def _erase_post(self, typed: str) -> bool:
        url, _, fragment = typed.partition("#")
        permalink = _PERMALINK.match(typed)
        chats = [one for one in self._tagged(url_tag(url)) if is_chat(one)]
        lines = [
            (chat, line)
            for chat in chats
            for line in erasure.chat_lines(chat)
            if fragment and unquote(line[1]).lstrip("#") == unquote(fragment)
        ]
        for chat, (line, anchor) in lines:
            self._erase_line(chat, line, anchor)
        if lines:
            return True
        found = (
            self._tagged(tag("id", typed))
            or [one for one in chats if one.id == fragment]
            or self._tagged(url_tag(typed), tag("key", keys.message_key(typed)))
            or self._tagged(*([tag("id", unquote(permalink[1]))] if permalink else []))
        )
        if sum(is_chat(one) and one.source == found[0].source for one in found) > 1:
            raise BadInput(
                f"{typed} is a whole chat log: give the URL or id of one of its search hits."
            )
        for document in found:
            self._erase(document)
        if "@" in typed and "://" not in typed:
            self._marks.add(erasure.message_mark(typed))
        return bool(found)

    def _erase_author(self, typed: str) -> bool:
        both = _NAME_AND_ADDRESS.fullmatch(typed)
        name, main = both.groups() if both else ("", typed)
        marks = {author_mark(one) for one in _spellings(main)}
        marks |= {erasure.unaddressed_mark(one) for one in _spellings(name)}
        tags = {person_tag(one) for one in _spellings(main) | _spellings(name)}
        self._marks |= marks
        self._tags |= tags
        is_found, identities = False, set(filter(None, [name]))
        for document in _documents(self._view, TagQuery(tuple(tags))):
            left = redacted(document, marks.intersection)
            if left and (left.author, left.text) == (document.author, document.text):
                continue  # A recipient alone is no match: it may be the list's own address.
            is_found = True
            self._writers |= {*identities_of(document)}.difference(
                identities_of(left) if left else ()
            )
            if not (left or is_chat(document)):
                self._erase(document)
                identities |= set(filter(None, [document.author, document.address]))
        self._marks |= {erasure.preview_author_mark(one) for one in identities}
        self._writers_tags |= {person_tag(one) for one in identities}
        self._tags |= self._writers_tags
        return is_found

    def _find_aliases(self) -> None:
        """Count what stays of the erased authors' persons, and of those who only look alike."""
        persons = self._view.persons.of(one.key for one in self._writers).values()
        same = {key for person in persons for key in person.keys}
        alike = any_of([written_by(persons), TagQuery(tuple(self._writers_tags))])
        aliases, namesakes = Counter[str](), Counter[str]()
        for document in _documents(self._view, alike):
            left = redacted(document, self._marks.intersection)
            for one in identities_of(left) if left else ():
                if one.key in same:
                    aliases[_sender(one)] += 1
                elif not self._writers_tags.isdisjoint(map(person_tag, one)):
                    namesakes[_sender(one)] += 1
        self._plan.aliases, self._plan.namesakes = aliases, namesakes

    def _erase(self, document: Document) -> None:
        if is_chat(document):
            for line, _ in erasure.chat_lines(document):
                self._marks.add(line_mark(document, line))
            self._cover(document, [])
        else:
            self._cover(document, erasure.rule_marks(document))
            self._posts += [document] if document.is_post else []

    def _erase_line(self, chat: Document, line: str, anchor: str) -> None:
        """A copy of the log without anchors loses it too, unless the line could be another."""
        is_repeated = chat.text.split("\n").count(line) > 1
        self._cover(chat, [line_mark(chat, line, anchor if is_repeated else "")])

    def _cover(self, document: Document, marks: Iterable[str]) -> None:
        """Add a document's marks, less those that could mean another document too."""
        chosen = set(marks)
        if (text := erasure.text_mark(document)) in chosen and not self._is_own_text(document):
            chosen.remove(text)
        self._marks |= chosen
        self._tags |= {tag("id", document.id), *erasure.copy_tags(document)}
        self._tags |= {tag("key", key) for key in keys.duplicate_keys(document)}

    def _is_own_text(self, document: Document) -> bool:
        """Records share abstracts, and files a few words, without being copies."""
        if not SCHEMA.is_in(document) and len(document.text.split()) >= _DISTINCTIVE_WORDS:
            return True
        alike = _documents(self._view, TagQuery((erasure.text_tag(document),)))
        return all(one.title == document.title for one in alike)

    def _find_quotes(self) -> None:
        """The replies that quote the erased posts, and on request the rules for those lines."""
        posts: dict[str, list[Document]] = {}
        for post in self._posts:
            for name in _reply_tags(post):
                posts.setdefault(name, []).append(post)
        marks, erased = set[str](), {post.id for post in self._posts}
        words = {post.id: _own_letters(post) for post in self._posts}
        for reply in _documents(self._view, without(TagQuery(tuple(posts)), *self._by_ids(erased))):
            quoted = {one.id: one for name in _reply_tags(reply) for one in posts.get(name, ())}
            lines = _lines_quoting(reply, [*quoted.values()], [words[id] for id in quoted])
            if lines and redacted(reply, self._marks.intersection):
                self._plan.replies.append(_affected(reply, _counted(len(lines), "quoted line")))
                marks |= {erasure.quote_mark(reply, line) for line in lines}
                self._tags |= {tag("id", reply.id), *erasure.copy_tags(reply)}
        if self._request.quotes and self._posts:
            # These stand ready for replies that have not been harvested yet.
            marks |= {
                erasure.quote_mark(post, line)
                for post in self._posts
                for line in post.text.split("\n")
                if not is_quote(line) and len(erasure.letters(line)) >= _DISTINCTIVE_QUOTE
            }
            self._marks |= {*marks, erasure.HAS_QUOTE_RULES}
            self._tags |= posts.keys()

    def _tagged(self, *tags: str) -> list[Document]:
        return [*_documents(self._view, TagQuery(tags))]

    def _by_ids(self, ids: set[str]) -> list[Node]:
        return [TagQuery(tuple(tag("id", id) for id in ids))] if ids else []


def _documents(view: View, query: Node) -> Iterator[Document]:
    rows = sorted(row for (row,) in view.numbers(query, "row"))
    for start in range(0, len(rows), _PAGE):
        yield from view.remaining(rows[start : start + _PAGE]).values()


def _spellings(typed: str) -> set[str]:
    """A keyboard and an archive may compose accents differently."""
    return {typed, *(unicodedata.normalize(form, typed) for form in ("NFC", "NFD"))} - {""}


def _reply_tags(post: Document) -> list[str]:
    """Index tags that the posts of one thread have in common."""
    tags = threading.names_of(post)
    if bare_id(post.message_id):
        tags.append(tag("reference", keys.message_key(post.message_id)))
    topic = threading.topic_of(post)
    return [*tags, tag("topic", topic)] if topic else tags


def _own_letters(post: Document) -> str:
    return "".join(erasure.letters(line) for line in post.text.split("\n") if not is_quote(line))


def _lines_quoting(reply: Document, posts: Sequence[Document], texts: Sequence[str]) -> list[str]:
    """Mailers wrap quotes anew, so a line need only be a part of a post's own text."""
    found: list[str] = []
    candidates = list(quoted_lines(reply.text))
    for _, run in groupby(candidates, lambda one: len(one[1]) - len(one[1].lstrip("> |"))):
        letters = {line: erasure.unquoted(line) for _, line in run}
        inside = [line for line in letters if any(letters[line] in text for text in texts)]
        sure = "".join(letters[line] for line in inside)
        if len(sure) >= _DISTINCTIVE_QUOTE or sure in texts:
            found += inside
    names = {erasure.letters(one) for post in posts for one in (post.author, post.address)} - {""}
    attributions = (
        line for _, line in candidates if any(name in erasure.letters(line) for name in names)
    )
    return [*dict.fromkeys(chain(found, attributions))] if found else []


def _sender(identity: Identity) -> str:
    return f"{identity.name} <{identity.address}>".strip() if identity.address else identity.name


def _affected(document: Document, part: str = "") -> AffectedDocument:
    one = document
    return AffectedDocument(one.id, one.url, one.title, one.author, one.date, one.source, part)


def _difference(document: Document, left: Document | None) -> str:
    if not left:
        return ""
    if (left.author, left.text) == (document.author, document.text):
        return "a recipient"
    lines = document.text.count("\n") - left.text.count("\n")
    return _counted(lines or 1, "line") if lines or left.author == document.author else "the name"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
