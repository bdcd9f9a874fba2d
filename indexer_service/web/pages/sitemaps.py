"""The sitemap: an index of files that list every public document, month by month."""

from typing import Annotated

from fastapi import Query, Request, Response

from indexer_service.engines.query_tree import EVERYTHING
from indexer_service.search.listings import month_counts, month_documents, month_pages
from indexer_service.search.view import View
from indexer_service.search.visibility import ANONYMOUS
from indexer_service.web.access import index_of
from indexer_service.web.pages.layout import page_router, render
from indexer_service.web.pages.template_filters import segment
from sheaf.errors import NotFound
from sheaf.server import app as web

FILE_URLS = 5000
"""The protocol allows 50,000 in 50 MB, but each URL costs the reading of its document."""
MAX_FILES = 50_000
MAX_URL = 2047

router = page_router()


@router.get("/sitemap.xml")
async def sitemap(
    request: Request, month: str = "", page: Annotated[int, Query(ge=1)] = 1
) -> Response:
    """The index, or one of its files. It shows a visitor's view, whoever asks."""
    site = web.server_of(request).url

    def urls_in(view: View) -> list[str]:
        counts = month_counts(view, EVERYTHING)
        if not month:
            files = ((one, n) for one in counts for n in month_pages(counts[one], FILE_URLS))
            return [f"{site}/sitemap.xml?month={one}&page={n}" for one, n in files][-MAX_FILES:]
        if page not in month_pages(counts.get(month, 0), FILE_URLS):
            raise NotFound("The sitemap has no such file.")
        batches = month_documents(view, EVERYTHING, month, page, FILE_URLS)
        urls = (f"{site}/documents/{segment(one.id)}" for some in batches for one in some.values())
        return [url for url in urls if len(url) <= MAX_URL]

    urls = await index_of(request).searcher.ask(ANONYMOUS, urls_in)
    # Neither kind of file may be empty.
    is_index, urls = bool(urls and not month), urls or [f"{site}/"]
    return render(
        request, "sitemap.xml", media_type="application/xml", urls=urls, is_index=is_index
    )
