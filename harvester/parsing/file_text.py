"""The text of a file that is attached to a post, or lies in a folder."""

import re
from collections.abc import Sequence

from harvester.parsing import office
from harvester.parsing.charsets import charsets_of, to_text
from harvester.parsing.html import text_of_html
from harvester.parsing.office import UnreadableFile
from sheaf.attachments import is_binary

_READ = 3 * 2**20
"""Bytes of a text file that are decoded. In any encoding, they hold more than a document can."""
_OFFICE_TYPE = re.compile(
    r"application/(?:x-)?(?:pdf|rtf|msword|epub|vnd\.(?:ms-(?:word|excel|powerpoint)|openxmlformats"
    r"|oasis\.opendocument\.(?:text|spreadsheet|presentation)$))"
)
_OFFICE_START = (b"%PDF-", b"{\\rtf")
# Text to a computer, but without words: pictures, PostScript, keys and signatures.
_WORDLESS = re.compile(rb"\s*(?:%!PS|-----BEGIN (?!PGP SIGNED))")
_ENCRYPTED = re.compile(rb"\s*-----BEGIN PGP MESSAGE")
_UNWANTED = re.compile("[\x00\ud800-\udfff]")


def is_web_page(name: str, media_type: str) -> bool:
    is_named = name.lower().endswith((".html", ".htm", ".xhtml")) and media_type != "text/plain"
    return is_named or media_type in ("text/html", "application/xhtml+xml")


def is_office_file(data: bytes, name: str, media_type: str = "") -> bool:
    """Whether `text_of_file` waits for another process. Mailers label CSV files as Excel's too."""
    is_labelled = name.lower().endswith(office.SUFFIXES) or _OFFICE_TYPE.match(media_type)
    is_pdf = name.lower().endswith(".pdf") or media_type.endswith("pdf")
    return data.startswith(_OFFICE_START) or bool(is_labelled and (is_pdf or is_binary(data)))


def text_of_file(data: bytes, name: str, media_type: str = "", charsets: Sequence[str] = ()) -> str:
    """Empty for a file without words, such as a picture. Raises `UnreadableFile`."""
    if is_office_file(data, name, media_type):
        text = office.text_of_office_file(data)
    elif _ENCRYPTED.match(data) or media_type.endswith("pkcs7-mime"):
        raise UnreadableFile("encrypted")
    elif is_binary(data) or _WORDLESS.match(data) or media_type.startswith(("image/", "audio/")):
        return ""
    elif is_web_page(name, media_type):
        text = text_of_html(to_text(_start_of(data), [*charsets, *charsets_of(data)]))
        if data[:100].lstrip().startswith(b"<tt>"):  # Mailman escapes the sender's markup.
            text = text_of_html(text.replace("\xa0", " "))
    else:
        text = to_text(_start_of(data), charsets)
    return _UNWANTED.sub("", text).replace("\r\n", "\n").replace("\r", "\n").rstrip()


def without_stump(cut: bytes) -> bytes:
    """Drop the unfinished line or character at the end of a cut text, so that it decodes."""
    if line_end := cut.rfind(b"\n", -1000) + 1:
        return cut[:line_end]
    return cut[:-4] + re.sub(rb"[\xc0-\xff][\x80-\xbf]*\Z", b"", cut[-4:])


def _start_of(data: bytes) -> bytes:
    return data if len(data) <= _READ else without_stump(data[:_READ])
