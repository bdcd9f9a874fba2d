"""The repair of XML, which records and feeds share."""

from html import unescape

import pytest

from harvester.records import xml
from harvester.spider import Rejected
from harvester.spiders.lists.feed_formats import feed_in
from harvester.visit import Page

DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>'
WARNING = "<br />\n<b>Warning</b>:  Division by zero in <b>index.php</b> on line <b>3</b><br />\n"


def feed(title="Névoa"):
    return f"<rss><channel><item><title>{title}</title></item></channel></rss>"


@pytest.mark.parametrize(
    ("data", "title"),
    [
        ((WARNING + DECLARATION + feed()).encode(), "Névoa"),
        ((DECLARATION + WARNING + feed()).encode(), "Névoa"),
        ((DECLARATION + "<!-- <a> -->" + feed() + WARNING).encode(), "Névoa"),
        (f"Deprecated: each() & list()\n{feed()}0.2 seconds".encode(), "Névoa"),
        ((DECLARATION + feed()).encode("latin-1"), "Névoa"),
        (feed("туман ?").encode().replace(b"?", b"\xe9"), "туман \ufffd"),
        (feed("R&D\x0b&eacute; &lt; <![CDATA[&amp;]]> &x;").encode(), "R&D é < &amp; &x;"),
    ],
)
def test_faults_that_leave_the_structure_whole_are_repaired(data, title):
    assert xml.first(xml.parse(data), "channel/item/title") == title
    # An RSS title is HTML, which is unescaped once more.
    assert feed_in(Page("http://example.org/", 200, {}, data)).entries[0].title == unescape(title)


def test_a_repair_keeps_the_documents_own_entities():
    data = '<!DOCTYPE rss [<!ENTITY place "Cape">]>' + feed("&place; & bay")
    assert xml.text_of(xml.parse(data.encode())) == "Cape & bay"


@pytest.mark.parametrize("text", [feed()[:-6] + WARNING, feed() * 2, feed() + '<a xmlns="b"/>'])
def test_no_repair_hides_a_loss(text):
    with pytest.raises(Rejected):
        xml.parse(text.encode())
