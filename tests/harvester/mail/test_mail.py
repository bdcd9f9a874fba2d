"""The one mail parser."""

import base64
import quopri
from email.message import EmailMessage

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harvester.mail.headers import sender_in
from harvester.mail.message import document_of
from harvester.parsing.dates import first_date
from sheaf.document import checked

HEAD = b"From: North Station <north@example.org>\nSubject: Lamp\nMessage-ID: <1@example.org>\n"


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Wed, 14 Jun 2000 12:00:00 +0200", "2000-06-14T10:00:00Z"),
        ("14 Jun 100 10:00:00 GMT", "2000-06-14T10:00:00Z"),
        ("14 Jun 00 12:00 CEST", "2000-06-14T10:00:00Z"),
        ("Wed, 14 Jun 2000 10:00:00 -429496729500", "2000-06-14T10:00:00Z"),
        ("Wed, 14 Jun 2000 12:00:00 GMT+02:00", "2000-06-14T10:00:00Z"),
        ("Wednesday, June 14, 2000 10:00 PM", "2000-06-14T22:00:00Z"),
        ("Wed Jun 14 10:00:00 2000", "2000-06-14T10:00:00Z"),
        ("2000-06-14 12:00:00 +0200", "2000-06-14T10:00:00Z"),
        ("2000/6/14 10:00", "2000-06-14T10:00:00Z"),
        ("14.06.2000 10:00", "2000-06-14T10:00:00Z"),
        ("14 June 2000", "2000-06-14T00:00:00Z"),
        ("06/07/2000", None),
        ("Thu, 1 Jan 1970 00:00:00 +0000", None),
        ("31 Feb 2000 10:00", None),
    ],
)
def test_dates(written, meant):
    assert first_date(written) == meant


def test_a_bad_date_falls_back_on_the_last_hop_the_envelope_and_the_volume():
    envelope = b"From north@example.org Fri Jan  2 10:00:00 2015\n"
    hop = b"Received: by example.org; 3 Jan 2015 10:00 +0000\n"
    mail = HEAD + b"Date: soon\n\nLit."
    assert document_of(envelope + hop + mail).date == "2015-01-03T10:00:00Z"
    assert document_of(envelope + mail).date == "2015-01-02T10:00:00Z"
    assert document_of(mail, "", 1420070400).date == "2015-01-01T00:00:00Z"
    assert document_of(mail).date is None


@pytest.mark.parametrize(
    ("header", "name", "address"),
    [
        ('"Station, North" <north@example.org>', "Station, North", "north@example.org"),
        ("north at example.org (North Station)", "North Station", "north@example.org"),
        ("=?iso-8859-1?q?Esta=E7=E3o?= <north@example.org>", "Estação", "north@example.org"),
        ("north@example.org", "north", "north@example.org"),
        ("north@example.org <north@example.org>", "north", "north@example.org"),
        ("North Station", "North Station", ""),
    ],
)
def test_senders(header, name, address):
    assert sender_in(header) == (name, address)


@pytest.mark.parametrize(
    ("declared", "actual", "word"),
    [
        ("unknown-8bit", "latin-1", "óleo"),
        ('""', "utf-8", "óleo"),
        ("us-ascii", "utf-8", "óleo"),
        ("windows-874", "cp874", "ตะเกียง"),
        ("iso-8859-8-i", "iso-8859-8", "מנורה"),
        ("koi8-r", "koi8-r", "маяк"),
        ("iso-2022-jp", "iso-2022-jp", "灯台"),
        ("ks_c_5601-1987", "cp949", "등대"),
    ],
)
def test_charsets_in_raw_headers_and_bodies(declared, actual, word):
    mail = f"Subject: {word}\nContent-Type: text/plain; charset={declared}\n\n{word}\n"
    document = document_of(mail.encode(actual))
    assert (document.title, document.text) == (word, word)


def test_html_is_read_only_where_there_is_no_plain_text():
    html = "<style>p{}</style><p>The\nlamp &amp; wick</p><blockquote>Is it lit?</blockquote>"
    for plain, text in (("Lit.", "Lit."), ("", "The lamp & wick\n\n> Is it lit?")):
        message = EmailMessage()
        message.set_content(plain)
        message.add_alternative(html, subtype="html")
        assert document_of(message.as_bytes()).text == text


def test_attachments_come_with_their_bytes():
    message = EmailMessage()
    message.set_content("See these.")
    message.add_attachment("paraffin", filename="relatório.txt")
    message.add_attachment(b"+wick", "application", "octet-stream", filename="lamp.patch")
    message.add_attachment(b"\0picture" * 400_000, "image", "png", filename="tower.png")
    message.add_attachment(b"GIF89a", "image", "gif")
    message.add_attachment(b"signed", "application", "pgp-signature", filename="signature.asc")
    forwarded = EmailMessage()
    forwarded["Subject"] = "Fog"
    forwarded.set_content("Sound the horn.")
    message.add_attachment(forwarded)
    document = document_of(message.as_bytes())
    assert document.extra["attachments"] == [
        "relatório.txt",
        "lamp.patch",
        "tower.png",
        "attachment.gif",
    ]
    assert document.text.split() == ["See", "these.", "Fog", "Sound", "the", "horn."]
    assert [one.data for one in document.attachments] == [
        *(b"paraffin\n", b"+wick", b"\0picture" * 400_000, b"GIF89a", b"signed")
    ]


@pytest.mark.parametrize(
    ("zone", "offset"),
    [("+0530", "+05:30"), ("-0330 (NST)", "-03:30"), ("PDT", "-07:00"), ("GMT", "+00:00"),
     ("+0000", "+00:00"), ("-0000", ""), ("", ""), ("+9900", "")],
)  # fmt: skip
def test_a_mail_keeps_its_recipients_and_its_zone(zone, offset):
    document = document_of(
        b'To: "Pier, East" <east@example.org>, west@example.org (West Pier),\n'
        b" crew: =?utf-8?q?Esta=C3=A7=C3=A3o?= <a@example.org>, b@example.org;\n"
        b"Cc: undisclosed-recipients:;\nDate: Mon, 2 Mar 2015 12:00:00 %b\n\nLit." % zone.encode()
    )
    assert document.to == [
        *("Pier, East <east@example.org>", "West Pier <west@example.org>"),
        *("Estação <a@example.org>", "b@example.org"),
    ]
    assert (document.cc, document.utc_offset) == ([], offset)


@pytest.mark.parametrize(
    "mail",
    [
        b"X-Note: wrapped\nwithout indentation\n" + HEAD + b"\nwick",
        HEAD.replace(b"Subject:", b"Subject :") + b"\nwick",
        HEAD + b"wick with no blank line\n\nand more",
        HEAD + b"Content-Type: multipart/mixed\n\nwick",
        HEAD + b'Content-Type: multipart/mixed; boundary="x"\n\nwick',
        HEAD + b'Content-Type: multipart/mixed; boundary="x"\n\n--x\n\nwick',
        HEAD + b"Content-Transfer-Encoding: BASE64 \n\n" + base64.b64encode(b"wick")[:-2],
        HEAD + b"Content-Type: TEXT\n\nwick",
        HEAD + b"Content-Type: application/pgp\n\nwick",
        HEAD + b"Content-Type: message/rfc822\n\n" * 1500 + b"\nwick",
    ],
    ids=lambda mail: str(len(mail)),
)
def test_damage_loses_neither_headers_nor_text(mail):
    document = document_of(mail)
    assert (document.title, document.message_id) == ("Lamp", "1@example.org")
    assert "wick" in document.text


def test_references_end_in_the_parent():
    replies = b"References: <a@x>\n <b@x> <1@example.org>\nIn-Reply-To: <b@x> from <south@x>\n\n"
    assert document_of(HEAD + replies).references == ["a@x", "b@x"]


PIECES = [HEAD, b"\n", b"\r", b" ", b"\xff", b"\0", b"=?utf-7?q?+2AA-?=", b"Subject:", b"Date:"]
PIECES += [b"Content-Type: multipart/mixed; boundary=x\n", b"--x\n", b"Content-Type: text/html"]
PIECES += [b";charset=utf-16", b";name*=x''%ff", b";name*0*=;name*", b"<", b"&#xd800;", b"From "]


@given(st.lists(st.sampled_from(PIECES), max_size=20))
def test_any_bytes_give_a_document_that_can_be_indexed(pieces):
    assert checked(document_of(b"".join(pieces), "file:///mail"))[0].url == "file:///mail"


def test_html_nested_without_end_keeps_its_text():
    html = "<div>" * 50_000 + "wick" + "</b>" * 50_000
    assert document_of(b"Content-Type: text/html\n\n" + html.encode()).text == "wick"


@pytest.mark.parametrize(
    ("rest", "hidden"),
    [
        (b"X-No-Archive: yes\n\nLit.", True),
        (b"x-no-archive:YES \r\n\r\nLit.", True),
        (b"X-No-Archive:\n\nLit.", True),
        (b"X-Archive: No\n\nLit.", True),
        (b"\n\nx-no-archive: Yes\nLit.", True),
        (b"Content-Transfer-Encoding: base64\n\n" + base64.b64encode(b"X-No-Archive: yes"), True),
        (b"X-No-Archive: no\n\nLit.", False),
        (b"X-Archive: yes\n\nLit.", False),
        (b"\nWhat is this?\nX-No-Archive: yes", False),
        (b"\n> X-No-Archive: yes", False),
    ],
)
def test_a_sender_can_decline_archiving(rest, hidden):
    assert document_of(HEAD + rest).hidden == hidden


@pytest.mark.parametrize("encode", [bytes, base64.encodebytes, base64.b64encode])
@pytest.mark.parametrize("most", range(2000, 2016, 4))
def test_a_part_that_is_cut_keeps_its_characters(monkeypatch, encode, most):
    monkeypatch.setattr("harvester.mail.message.MAX_PART", most)
    encoding = b"8bit" if encode is bytes else b"base64"
    body = encode(("a" + "灯" * 2000).encode())
    text = document_of(HEAD + b"Content-Transfer-Encoding: %b\n\n%b" % (encoding, body)).text
    assert set(text) == {"a", "灯"}


@pytest.mark.parametrize(
    "header",
    [
        "=?UTF-8?Q?Esta=C3=A7=C3=A3o_Norte?= north@example.org",
        "=?UTF-8?Q?Esta=C3=A7=C3=A3o_Norte_=3Cnorth=40example=2Eorg=3E?=",
        "=?UTF-8?Q?Esta=C3=A7=C3=A3o_Norte_<north@example.org>?=",
        "=?UTF-8?Q?north=40example.org_=28Esta=C3=A7=C3=A3o_Norte=29?=",
        "Estação Norte <=?UTF-8?Q?north=40example.org?=>",
        "Estação Norte north@example.org",
        '"Estação Norte" north@example.org',
        '"Estação Norte <north@example.org>"',
        "Estação Norte (north@example.org)",
        "Estação Norte [mailto:north@example.org]",
        "Estação Norte [SMTP:north@example.org]",
        "Estação Norte <north@example.org<mailto:north@example.org>>",
        "Estação Norte<mailto:north@example.org>",
        "Estação Norte <<north@example.org>>",
        "Estação Norte <north@example.org",
        "Estação Norte <@relay.example.org:north@example.org>",
        "Estação Norte <north at example.org>",
        "Estação Norte: north@example.org;",
        "Estação Norte <north@example.org>, South <south@example.org>",
        "north@example.org (Estação Norte), south@example.org (South)",
        "<north@example.org> (Estação Norte)",
        "<north@example.org> Estação Norte",
        "(Estação Norte) north@example.org",
    ],
)
def test_every_form_of_a_sender_gives_the_name_and_the_address(header):
    assert sender_in(header) == ("Estação Norte", "north@example.org")


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ('"South <south@example.org>" <north@example.org>', "South <south@example.org>"),
        ("=?utf-8?q?<south@example.org>?= <north@example.org>", "south"),
        ("north@example.org (South <south@example.org>)", "South <south@example.org>"),
        ("Station (North) <north@example.org>", "Station (North)"),
        ("north@example.org (Station (North))", "Station (North)"),
        ("Station [North] <north@example.org>", "Station [North]"),
        ("north@example.org, south@example.org", "north"),
        ('"north@example.org"', "north"),
        ("north na example.org (north@example.org)", "north"),
    ],
)
def test_a_name_is_never_taken_for_the_address(header, name):
    assert sender_in(header) == (name, "north@example.org")


INNER = "From: South <south@example.org>\nSubject: Fog\nContent-Type: text/plain; charset=utf-8\n\n"
INNER = (INNER + "Sound the buzina, é já.\n").encode()
INNER_TEXT = "From: South <south@example.org>\nFog\n\nSound the buzina, é já."


def with_parts(*parts, kind=b"mixed"):
    body = b"".join(b"--x\n%b\n" % part for part in parts)
    return HEAD + b"Content-Type: multipart/%b; boundary=x\n\n%b--x--\n" % (kind, body)


def part_of(kind, encoding, body):
    return b"Content-Type: %b\nContent-Transfer-Encoding: %b\n\n%b" % (kind, encoding, body)


def signed(content, in_pieces):
    """A skeleton of RFC 5652's SignedData, with lengths left open."""
    opening = bytes.fromhex(
        "308006092a864886f70d010702a0803080020101308006092a864886f70d010701a080"
    )
    pieces = [content[:20], content[20:]] if in_pieces else [content]
    octets = b"".join(b"\x04\x82" + len(piece).to_bytes(2) + piece for piece in pieces)
    return opening + (b"\x24\x80" if in_pieces else b"") + octets + b"\0\0\0\0\x04\x03key"


@pytest.mark.parametrize(
    ("kind", "encoding", "body"),
    [
        (b"message/rfc822", b"8bit", INNER),
        (b"message/rfc822", b"base64", base64.encodebytes(INNER.replace(b"\n", b"\r\n"))),
        (b"message/global", b"quoted-printable", quopri.encodestring(INNER)),
        (b"message/rfc822", b"base64", INNER),
        (b"message/rfc822", b"quoted-printable", INNER),
        (b"application/octet-stream; name=fog.eml", b"base64", base64.encodebytes(INNER)),
        (b"application/pkcs7-mime", b"base64", base64.encodebytes(signed(INNER, False))),
        (b"application/x-pkcs7-mime", b"base64", base64.encodebytes(signed(INNER, True))),
    ],
    ids=range(8),
)
def test_an_enclosed_message_is_read_however_it_is_wrapped(kind, encoding, body):
    mail = with_parts(b"\nSee below.", part_of(kind, encoding, body))
    assert document_of(mail).text == f"See below.\n\n{INNER_TEXT}"


def test_a_digest_keeps_its_authors_but_not_who_declines_archiving():
    mail = with_parts(b"\n" + INNER, b"\nX-No-Archive: yes\n" + HEAD + b"\nLit.", kind=b"digest")
    assert document_of(mail).text == INNER_TEXT


@pytest.mark.parametrize(
    ("kind", "encoding", "body", "text"),
    [
        (b"text/plain", b"base64", b"TGl0Lg==\nIFRyaW0u\n", "Lit. Trim."),
        (b"text/plain", b"base64", b"TGl0LiEh\n-- \nThe list\n", "Lit.!!\n-- \nThe list"),
        (b"text/plain", b"base64", b"It is lit.", "It is lit."),
        (b"text/plain", b"Base64 (by the gateway)", b"TGl0Lg==", "Lit."),
        (b"text/plain", b"quoted printable", b"Li=\nt=2E", "Lit."),
        (b"text/plain", b"x-uuencode", b"begin 644 a\n$3&ET+@  \n`\nend\n", "Lit."),
        (b"text/html charset=utf-8", b"8bit", b"<p>Lit.", "Lit."),
        (b'"text/html"', b"8bit", b"<p>Lit.", "Lit."),
        (b"application/xhtml+xml", b"8bit", b"<p>Lit.</p>", "Lit."),
        (b"multipart/mixed boundary=y", b"7bit", b"--y\n\nLit.\n--y--", "Lit."),
        (b"multipart/mixed; boundary=y", b"base64", base64.b64encode(b"--y\n\nLit."), "Lit."),
        (b"multipart/mixed; boundary=y", b"7bit", b"Lit.\n--y--\n", "Lit.\n--y--"),
        (b"text/richtext", b"7bit", b"<bold>a</bold>\n<lt>b<nl>c<comment>d</comment>", "a <b\nc"),
        (
            b"text/enriched",
            b"7bit",
            b"<color><param>red</param>The\nlamp</color> <<b> &amp;\n\n"
            b"<excerpt>Lit?</excerpt><nofill>a\n  b</nofill>",
            "The lamp <b> &amp;\n> Lit?\na\n  b",
        ),
    ],
    ids=range(14),
)
def test_text_is_decoded(kind, encoding, body, text):
    assert document_of(HEAD + part_of(kind, encoding, body)).text == text


def test_a_uuencoded_file_in_a_body_is_an_attachment():
    document = document_of(HEAD + b"\nSee:\nbegin 644 log.txt\n$3&ET+@``\n`\nend\n")
    assert document.extra["attachments"] == ["log.txt"]
    assert (document.text, document.attachments[0].data) == ("See:", b"Lit.")


def test_html_is_read_where_the_plain_version_only_points_to_it():
    html = part_of(b"text/html", b"7bit", b"<p>Lit.")
    mail = with_parts(b"\nThis message is in HTML.", html, kind=b"alternative")
    assert document_of(mail).text.endswith("Lit.")


@pytest.mark.parametrize("date", ["3/24/99 10:00", "mer., 24 mars 1999 11:00:00 +0100"])
def test_a_local_form_of_date_outranks_the_envelope(date):
    mail = f"From north Fri Jan  2 10:00:00 2015\nDate: {date}\n".encode() + HEAD
    assert document_of(mail).date == "1999-03-24T10:00:00Z"
