"""Mail with attachments, and the check that its files outlive their host."""

import re
from email.message import EmailMessage
from email.utils import format_datetime
from urllib.parse import urljoin, urlsplit

import httpx
import lxml.html

from tests.support.files import docx_of, pdf_of

PATCH = b"From: north@example.org\n+trim the wick\n"
MASKED_PATCH = "From: north@…\n+trim the wick\n".encode()
FILES = {
    "wiring.pdf": ("application/pdf", pdf_of("the dynamo hums")),
    "rota.docx": ("application/octet-stream", docx_of("night watch")),
    "lamp.patch": ("application/octet-stream", PATCH),
    "chart.svg": ("application/octet-stream", b"<svg><script>alert(1)</script></svg>"),
}
AS_SHOWN = {content for _, content in FILES.values()} - {PATCH} | {MASKED_PATCH}


def mail_with_files(number, time):
    mail = EmailMessage()
    mail["From"], mail["To"] = "North Station <north@example.org>", "keepers@example.org"
    mail["Subject"], mail["Date"] = f"Papers {number}", format_datetime(time)
    mail["Message-ID"] = f"<papers{number}@example.org>"
    mail.set_content("See the enclosed.")
    for name, (media_type, content) in FILES.items():
        mail.add_attachment(content, *media_type.split("/"), filename=name)
    return mail.as_string()


def links_to_files(post_url):
    """The URLs of the attachments, as the archiver's own page gives them."""
    page = lxml.html.fromstring(httpx.get(post_url, timeout=60).text)
    links = page.xpath("//a[tt or contains(@href, '/attachment/')]/@href")
    return {urljoin(post_url, link) for link in links}


def followed(client, url):
    """What a browser gets for a URL's path, after redirects and a page that only refreshes."""
    answer = client.get(urlsplit(url).path, follow_redirects=True).raise_for_status()
    if moved := re.search(rb'http-equiv="refresh" content="0; url=([^"]+)"', answer.content[:300]):
        return followed(client, urljoin(str(answer.url), moved[1].decode()))
    return answer
