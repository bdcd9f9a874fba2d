"""The forms that real archives take, on pages of our own making."""

import pytest

from harvester.spiders.pipermail.index import period_of, volumes_in
from harvester.spiders.pipermail.listing import rows_in
from harvester.spiders.pipermail.post import attachment_text, post_in, printed_time, stub_targets
from sheaf.dates import iso_at


def page(body="text", *, head="", subject="Fog", link="list%40example.org", shown="a at b.org"):
    return (
        f'<HTML><HEAD>{head}</HEAD><BODY><H1>{subject}</H1>\n<B>North Station</B>\n<A HREF="mailto:'
        f'{link}"\n TITLE="{subject}">{shown}\n</A><BR><I>Fri Mar  5 09:58:39 EST 2010</I>\n'
        f"<!--beginarticle-->\n<PRE>{body}\n</PRE>\n<!--endarticle--></BODY></HTML>"
    )


def meta(charset):
    return f'<META http-equiv="Content-Type" content="text/html; charset={charset}">'


def entry(chain, number, subject="Fog"):
    return (
        f'<!--0 {chain} -->\n<LI><A HREF="{number:06}.html">{subject}\n</A>'
        f'<A NAME="{number}">&nbsp;</A>\n<I>North Station\n</I>\n'
    )


@pytest.mark.parametrize(
    ("name", "start", "end"),
    [
        ("2017", "2017-01-01", "2018-01-01"),
        ("2017q4", "2017-10-01", "2018-01-01"),
        ("2017-November", "2017-11-01", "2017-12-01"),
        ("1945-February", "1945-02-01", "1945-03-01"),
        ("Week-of-Mon-20171106", "2017-11-06", "2017-11-13"),
        ("20171106", "2017-11-06", "2017-11-07"),
    ],
)
def test_every_volume_scheme(name, start, end):
    assert [iso_at(moment)[:10] for moment in period_of(name)] == [start, end]


def test_volumes_are_newest_first_and_stay_under_the_archive():
    links = ["2016q4", "http://elsewhere.example/x/2017q2", "2017q1", "2017q1", ".."]
    index = "".join(f'<tr><A href="{link}/thread.html">[ Thread ]</a></tr>' for link in links)
    assert [volume.url for volume in volumes_in(index, "/l/")] == [
        f"/l/{name}/thread.html" for name in ("2017q2", "2017q1", "2016q4")
    ]


@pytest.mark.parametrize(
    ("chain", "time", "message_id"),
    [
        ("01267573275-", 1267573275, ""),
        ("01267573275.1456-", 1267573275, ""),
        ("01267573275/a-1 b-01234567890-c@x-", 1267573275, "a-1 b-01234567890-c@x"),
        ("-0785557196/old@x-", -785557196, "old@x"),
        ("01000000000--0785557196-", -785557196, ""),
        ("01000000000-01267573275/new@x-", 1267573275, "new@x"),
        ("01000000000/a@x-01267573275.7-", 1267573275, ""),
    ],
)
def test_the_last_link_of_a_chain_has_the_time(chain, time, message_id):
    [row] = rows_in(entry(chain, 1), "v")
    assert (row.time, row.message_id) == (time, message_id)


def test_threads_go_deeper_than_the_depth_digit():
    chains = ["".join(f"0100000000{n}/m{n}@x-" for n in range(depth)) for depth in range(1, 7)]
    rows = rows_in("".join(entry(chain, n) for n, chain in enumerate(chains)), "v")
    assert [row.parent and row.parent.number for row in rows] == [4, 3, 2, 1, 0, None]
    assert {row.root.number for row in rows[:-1]} == {0}


def test_equal_posts_stay_apart_and_a_repeated_link_counts_once():
    def keys(*numbers):
        return [row.key for row in rows_in("".join(entry("01000000000-", n) for n in numbers), "v")]

    assert len(set(keys(7, 9, 7))) == len(keys(7, 9, 7)) == 2
    assert keys(7, 9) == keys(1009, 1007)


def test_version_005_rows_with_and_without_an_author():
    listing = (
        '<!--0 00930837527- -->\n<LI> <A HREF="000034.html">a < b</A> <A NAME="9"></A><I>Pier</I>\n'
        '<!--0 00930837528- -->\n<LI><A HREF="000035.html">Bare\n</A><A NAME="35">&nbsp;</A>\n</UL>'
    )
    assert [(row.subject, row.author) for row in rows_in(listing, "v")] == [
        ("Bare", ""),
        ("a < b", "Pier"),
    ]


@pytest.mark.parametrize(
    ("reply", "own", "parent"),
    [
        ("&In-Reply-To=%3Cme%40x%3E", "me@x", ""),
        ("&In-Reply-To=up%2B1%40x", "", "up+1@x"),
        ("", "", ""),
    ],
)
def test_in_reply_to_names_the_post_or_its_parent(reply, own, parent):
    post = post_in(page(link=f"list%40example.org?Subject=Fog{reply}").encode())
    assert (post.message_id, post.in_reply_to) == (own, parent)


@pytest.mark.parametrize(
    ("link", "shown", "address"),
    [
        ("l%40x.org?Subject=a", "keeper at pier.org", "keeper@pier.org"),
        ("l%40x.org?Subject=a", "keeper na pier.cz", "keeper@pier.cz"),
        ("l%40x.org?Subject=a", "keeper em pier.pt", "keeper@pier.pt"),
        ("keeper%40pier.org", "keeper@pier.org", "keeper@pier.org"),
        ("l%40x.org?Subject=a", "l@x.org", ""),
    ],
)
def test_the_address_is_the_authors(link, shown, address):
    assert post_in(page(link=link, shown=shown).encode()).address == address


@pytest.mark.parametrize(
    ("head", "encoding", "text"),
    [
        (meta("iso-8859-2"), "iso-8859-2", "příloha"),
        (" " * 5000 + meta("iso-8859-2"), "iso-8859-2", "příloha"),
        (meta("us-ascii") + meta("koi8-r"), "koi8-r", "маяк"),
        (meta("iso-2022-jp"), "iso-2022-jp", "灯台"),
        (meta("us-ascii"), "latin-1", "phare éteint"),
        (meta("unknown-8bit"), "latin-1", "phare éteint"),
        (meta("iso-8859-1"), "utf-8", "phare éteint"),
        (meta("iso-8859-1"), "utf-16", "phare 灯台"),
        ("", "cp1252", "phare “éteint”"),
    ],
    ids=lambda value: value[-30:],
)
def test_charsets(head, encoding, text):
    assert post_in(page(text, head=head).encode(encoding)).text == text


@pytest.mark.parametrize(
    ("raw", "subject"),
    [
        ("=?iso-8859-2?q?T=F8=EDda?=,\n\tdruh&#225;", "Třída, druhá"),
        ("=?utf-8?B?w6k=?= =?utf-8?q?t=C3?= =?utf-8?q?=A9?=", "été"),
        ("=?unknown-8bit?q?caf=E9?=", "café"),
        ("=?utf-8?b?a?= stays", "=?utf-8?b?a?= stays"),
    ],
)
def test_encoded_subjects(raw, subject):
    assert post_in(page(subject=raw).encode()).subject == subject


def test_the_text_loses_pipermails_markup_and_keeps_its_own():
    body = '&gt;<i> a &lt;b&gt;\n</I>See <A HREF="http://h/<user">http://h/&lt;user</A>&gt; &amp;c'
    assert post_in(page(body).encode()).text == "> a <b>\nSee http://h/<user> &c"


def test_quoted_printable_is_decoded_and_code_is_not():
    soft = (
        "The lantern at the end of the pier was repainted by the caf=E9 and its harb=\nour crew=20"
    )
    text = post_in(page(f"{soft}\n\nx=10\ny = x=20\n").encode()).text
    assert text.endswith("by the café and its harbour crew \n\nx=10\ny = x=20")


@pytest.mark.parametrize("cut", [0, 60, 200, 270])
def test_part_of_a_page_is_no_post(cut):
    assert post_in(page("long " * 40).encode()[:cut]) is None


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        (
            "An HTML attachment was scrubbed...\nURL: </p/l/attachments/1/a.html>",
            ["attachments/1/a.html"],
        ),
        (
            "HTML příloha byla odstraněna...\nURL: http://h/l/attachments/2/a.htm",
            ["attachments/2/a.htm"],
        ),
        (
            "A non-text attachment was scrubbed...\nType: image/png\nUrl : http://h/attachments/3/a.png",
            [],
        ),
        (
            "Mine.\n---------- další část ----------\nScrubbed...\nURL: /attachments/4/a.html",
            [],
        ),
        ("Have a look at this.\nURL: http://h/l/attachments/5/a.html", []),
    ],
)
def test_only_a_body_that_is_nothing_but_a_stub_leads_on(text, paths):
    assert stub_targets(text) == paths


def test_an_escaped_html_attachment_becomes_text():
    stored = b"<tt>\n&lt;div&gt;fog&nbsp;&amp;amp;&nbsp;rain&lt;/div&gt;<br>\n</tt>"
    assert attachment_text("a.html", stored) == "fog & rain"


@pytest.mark.parametrize(
    ("printed", "date"),
    [
        ("Fri Mar  5 09:58:39 EST 2010", "2010-03-05T14:58:39Z"),
        ("Úterý Březen  2 19:28:49 CET 2010", "2010-03-02T18:28:49Z"),
        ("14 Jun 100 10:00:00 +0000", "2000-06-14T10:00:00Z"),
        ("nonsense", "2010-03-01T00:00:00Z"),
    ],
)
def test_the_printed_date_is_the_fallback(printed, date):
    assert iso_at(printed_time(printed, period_of("2010-March")[0])) == date
