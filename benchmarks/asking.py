"""What users ask a server about a post, through REST, SOAP and the pages."""

import re
from urllib.parse import quote, urlencode

from benchmarks.posts import queries_from
from indexer_service.cluster import soap_envelope
from indexer_service.search.parser import filter_for
from sheaf.document import Document
from sheaf.mailtext import split_own

Request = tuple[str, bytes | None]
"""A path, and the body to post to it."""
COMMON = "the"


def requests_about(post: Document) -> dict[str, Request]:
    text = f"{post.title} {post.text} mailing lists"
    word, words = next(queries_from([text[-600:]], 1)), next(queries_from([text[-600:]]))
    subject = re.sub(r"^(?:Re: *|\[.*?\] *)+", "", post.title)
    month = f"source:{post.source} date:{(post.date or '2004-03')[:7]}"
    question = " ".join(re.findall(r"[^\W\d_]+", f"{split_own(post.text)[0]} {text}")[:10])
    counted = {"facets": "true", "histogram": "true"}
    return {
        "REST: two words": _get("/v1/search", q=words),
        "REST: a question of ten words": _get("/v1/search", q=f"{question}?"),
        "REST: with facets and histogram": _get("/v1/search", q=words, **counted),
        "REST: grouped by thread": _get("/v1/search", q=words, group="true"),
        "REST: a prefix": _get("/v1/search", q=f"{word[:4]}*"),
        "REST: no match, with a suggestion": _get("/v1/search", q=f"{word}q"),
        "REST: a word in most posts": _get("/v1/search", q=COMMON),
        "REST: its thousandth page": _get("/v1/search", q=COMMON, offset=9990),
        "REST: everything, with facets": _get("/v1/search", **counted),
        "REST: from a person": _get("/v1/search", q=filter_for("from", post.author, whole=True)),
        "REST: a count by month": _get("/v1/count", q=word, by="month"),
        "REST: a thread": _get(f"/v1/threads/{post.id}"),
        "REST: a citation": _get(f"/v1/citations/{post.id}", format="bibtex"),
        "REST: a month as mbox": _get("/v1/export", q=month, format="mbox"),
        "REST: procurar, two words": _get("/v1/indexador/procurar", pesquisa=words),
        "SOAP: procurar, two words": _soap(words),
        "Page: front": _get("/"),
        "Page: two words": _get("/", q=words),
        "Page: by thread": _get("/", q=words, group="true"),
        "Page: a subject": _get("/", q=subject or word),
        "Page: a passage of 60 words": _get("/", q=" ".join(text.split()[:60])),
        "Page: a word in most posts": _get("/", q=COMMON),
        "Page: a month of a source": _get("/", q=month),
        "Page: document": _get(f"/documents/{post.id}"),
        "Page: thread": _get(f"/threads/{post.id}"),
        "Page: source": _get(f"/sources/{quote(post.source)}"),
        "Page: feed": _get("/feed.atom", q=word),
    }


def huge_requests() -> dict[str, Request]:
    return {
        "REST: procurar, most posts": _get("/v1/indexador/procurar", pesquisa=COMMON),
        "SOAP: procurar, most posts": _soap(COMMON),
        "REST: export of all": _get("/v1/export"),
        "REST: export of all as Parquet": _get("/v1/export", format="parquet"),
        "REST: export of all as CSV": _get("/v1/export", format="csv"),
        "REST: a count of every person": _get("/v1/count", by="author", limit=60_000),
    }


def _get(path: str, **query: object) -> Request:
    return f"{path}?{urlencode(query)}", None


def _soap(words: str) -> Request:
    return "/indexer", soap_envelope.message(soap_envelope.NAMESPACE, "procurar", "arg0", [words])
