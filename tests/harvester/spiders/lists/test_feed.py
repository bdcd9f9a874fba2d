"""The fields and keys of a feed's entries."""

import pytest

from harvester.spiders.lists.feed_formats import feed_in
from harvester.visit import Page

NAMESPACES = (
    'xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:m="http://search.yahoo.com/mrss/" '
    'xmlns:i="http://www.itunes.com/dtds/podcast-1.0.dtd" xmlns:x="urn:example"'
)


def rss(*items):
    body = "".join(f"<item>{item}</item>" for item in items)
    return f"<rss {NAMESPACES}><channel>{body}</channel></rss>"


def atom(entry):
    return f'<feed xmlns="http://www.w3.org/2005/Atom" {NAMESPACES}><entry>{entry}</entry></feed>'


def read(feed):
    return feed_in(Page("https://example.org/feed", 200, {}, feed.encode()))


CAPTION = "<m:content><m:title>Photo</m:title><m:description>A lens</m:description></m:content>"
FIELDS = [
    (rss("<title><![CDATA[Caf&#233; &amp; <b>oil</b>]]></title>"), "title", "Café & oil"),
    (rss("<title>List&lt;T> and a &lt; b</title>"), "title", "List<T> and a < b"),
    (atom("<title>&lt;b>Oil&lt;/b></title>"), "title", "<b>Oil</b>"),
    (rss(f"<i:title>O</i:title><x:title>1</x:title>{CAPTION}<title>Oil</title>"), "title", "Oil"),
    (rss(CAPTION), "title", "Photo"),
    (rss(f"{CAPTION}<description>Oil</description>"), "text", "Oil"),
    (rss(f"<description>Oil</description>{CAPTION}"), "text", "Oil"),
    (atom(f"<m:group>{CAPTION}</m:group>"), "text", "A lens"),
    (rss("<i:summary>Oil\nWick</i:summary>"), "text", "Oil\nWick"),
    (rss("<x:encoded>&lt;img></x:encoded><description>Oil</description>"), "text", "Oil"),
    (atom('<content type="text/html" mode="base64">PGI+T2lsPC9iPg==</content>'), "text", "Oil"),
    (atom('<content type="image/png">AAAA</content><summary>Oil</summary>'), "text", "Oil"),
    (rss("<dc:creator>&lt;a href='/n'>North&lt;/a></dc:creator>"), "author", "North"),
    (rss("<dc:creator>North</dc:creator><dc:creator>South</dc:creator>"), "author", "North; South"),
    (rss("<i:author>Radio</i:author><author>n@example.org (North)</author>"), "author", "North"),
    (rss("<author>North (n@example.org)</author>"), "author", "North"),
    (atom("<source><author><name>North</name></author></source>"), "author", "North"),
]


@pytest.mark.parametrize(("feed", "field", "value"), FIELDS)
def test_fields(feed, field, value):
    assert getattr(read(feed).entries[0], field) == value


@pytest.mark.parametrize(
    ("written", "date"),
    [
        ("<modified>2016-01-01</modified><issued>2015-03-02</issued>", "2015-03-02"),
        ("<pubdate>Mon, 2 Mar 2015 12:00 GMT</pubdate>", "2015-03-02"),
        ("<pubDate>1 Jan 1970 00:00 GMT</pubDate><dc:date>2015-03</dc:date>", "2015-03-01"),
        ("<dc:date>1901-03-02</dc:date>", "1901-03-02"),
    ],
)
def test_dates(written, date):
    assert read(rss(written)).entries[0].date.iso[:10] == date


def test_unescaped_html_hides_no_field_or_item():
    feed = read(rss("<description>Oil<br>a < b</description><title>1</title>", "<title>2</title>"))
    assert [(one.title, one.text) for one in feed.entries] == [("1", "Oil\na < b"), ("2", "")]
    assert not feed.flaw


def status(day):
    return f"<title>Status</title><pubDate>{day} Mar 2015</pubDate><description>{day}</description>"


@pytest.mark.parametrize("shared", ["", "<link>/status</link>", "<guid>1</guid>"])
def test_items_that_look_alike_stay_apart_and_keep_their_ids(harvester, host, shared):
    def harvest(*days):
        host.pages["/feed"] = rss(*(shared + status(day) for day in days))
        assert harvester.harvest(f"{host.url}/feed").status == "complete"
        return {one.text: id for id, one in harvester.documents().items()}

    first, second, third = harvest(1), harvest(3, 2, 2, 1), harvest(4, 3)
    assert sorted(third) == ["1", "2", "3", "4"]
    assert first.items() < second.items() < third.items()


@pytest.mark.parametrize("item", ["<title>2</title><x:open>", "<headline>Oil</headline>"])
def test_a_feed_that_is_read_in_part_is_never_complete(harvester, host, item):
    host.pages["/feed"] = rss("<title>1</title>", item, "<title>3</title>")
    for _ in range(2):
        result = harvester.harvest(f"{host.url}/feed")
        assert result.status == "partial"
        assert "was not read" in result.errors[0].reason
    assert "1" in {one.title for one in harvester.documents().values()}
