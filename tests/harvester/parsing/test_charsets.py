"""Bytes to text."""

import base64
import encodings.aliases

import pytest

from harvester.mail.message import document_of
from harvester.parsing.charsets import charsets_of, to_text
from harvester.spiders.irc.lines import decoded
from harvester.spiders.pipermail.post import without_quoted_printable


def read_as_mail(data, label):
    word = f"=?{label}?b?{base64.b64encode(data).decode()}?="
    head = f"Subject: {word}\nContent-Type: text/plain; charset={label}\n\n"
    document = document_of(head.encode() + data)
    assert document.title == document.text
    return document.text


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("Shift_JIS", "cp932", "㈱ 霧笛"),
        ("euc-kr", "cp949", "뷁 안개"),
        ("gb2312", "gb18030", "霧 𠀀"),
        ("big5", "big5hkscs", "嘅 霧"),
        ("iso-8859-1", "cp1252", "“fog” €"),
        ("iso-2022-jp", "iso2022_jp_ext", "ｷﾘ 霧"),
        ("x-sjis", "cp932", "霧"),
        ("x-cp1250", "cp1250", "šero"),
        ("WIN1251", "cp1251", "я"),
        ("iso-2022-kr", "iso2022_kr", "안개"),
        ("cp850", "cp850", "névoa"),
    ],
)
def test_a_label_stands_for_what_mailers_mean_by_it(label, codec, text):
    assert read_as_mail(text.encode(codec), label) == text


@pytest.mark.parametrize("label", ["utf-8", "shift_jis", "euc-jp", "iso-2022-jp"])
def test_an_invalid_byte_spoils_nothing_else(label):
    word = "霧笛".encode(label)
    text = read_as_mail(word + b" \xff " + word, label)
    assert (text[:3], text[-2:]) == ("霧笛 ", "霧笛")


@pytest.mark.parametrize(
    ("codec", "text"),
    [
        ("utf-8", "névoa"),
        ("utf-16", "névoa"),
        ("cp1252", "©2005, £5"),
        ("koi8-r", "Туман над морем стоит с самого утра"),
        ("gbk", "今天早上海面上有很大的雾"),
        ("iso-2022-jp", "霧笛"),
    ],
)
@pytest.mark.parametrize("declared", [[], ["us-ascii"], ["unknown-8bit"]])
def test_undeclared_bytes_are_detected(codec, text, declared):
    assert to_text(text.encode(codec), declared) == text


def test_no_label_raises_or_gives_a_surrogate():
    for label in [*encodings.aliases.aliases.values(), "undefined", "unicode_escape", "a\0"]:
        assert to_text(b"+2AA- \\ud800 \xff\x00\xd8", [label]).encode()


def test_a_meta_tag_that_reads_as_ascii_cannot_mean_utf_16():
    page = "<meta charset=UTF-16>névoa".encode()
    assert to_text(page, charsets_of(page)).endswith("névoa")


def test_an_irc_line_cut_inside_a_character_keeps_the_rest():
    assert decoded("<north> туман".encode()[:-1] + b"\n", "") == "<north> тума\ufffd"


def test_utf_8_around_other_bytes_is_not_applied_to_them():
    mail = b"Subject: Caf\xe9\nContent-Type: text/plain; charset=utf-8\n\n"
    assert document_of(mail).title == "Café"
    assert without_quoted_printable("Un caf=E9 noir", ["utf-8"]) == "Un café noir"
