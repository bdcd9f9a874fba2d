"""Only what people wrote counts, in any of their languages."""

import pytest
import Stemmer

from indexer_service.analysis.languages import LANGUAGES
from tests.support.index_fixture import post

NOTICE = """-------------- next part --------------
A non-text attachment was scrubbed...
Name: wiring.pdf
Type: application/pdf
Size: 1200 bytes
Desc: not available
URL: <https://lists.example.org/pipermail/keepers/attachments/1/attachment.pdf>"""
FOOTER = f"""{"_" * 47}
Keepers mailing list
keepers@example.org
https://lists.example.org/mailman/listinfo/keepers"""
TEXTS = {
    "pt": "As instalações do programa não funcionam depois da última atualização do sistema.",
    "de": "Diese Wörter werden leider nicht gefunden, obwohl sie alle im Verzeichnis stehen.",
    "de-ascii": "Diese Woerter werden leider nicht gefunden, obwohl sie im Verzeichnis stehen.",
    "cs": "Všechny knihovny jsou už nainstalované, ale program se stále nechce spustit.",
    "pl": "Wszystkie biblioteki są już zainstalowane, ale program nadal nie chce działać.",
    "fr": "Les chevaux ne sont pas encore arrivés, mais nous les attendons pour demain.",
    "ru": "Все библиотеки уже установлены, но программа всё ещё не запускается.",
    "el": "Οι βιβλιοθήκες είναι ήδη εγκατεστημένες, αλλά το πρόγραμμα δεν ξεκινά.",
    "tr": "Bütün kitaplar rafta duruyor, ama kimse onları okumak istemiyor.",
    "ar": "المكتبات مغلقة اليوم ولكنها ستفتح غدا في الصباح الباكر",
    "simplified": "数据库连接总是失败",
    "traditional": "數據庫的備份已經完成",
    "en": "The libraries are installed, but the program does not start.",
}


@pytest.mark.parametrize(
    ("query", "ids"),
    {
        "instalação": "pt",
        "instalacoes": "pt",
        "Wort": "de de-ascii",
        "Wörter": "de de-ascii",
        "knihovna": "cs",
        "biblioteka": "pl",
        "cheval": "fr",
        "библиотека": "ru",
        "βιβλιοθήκη": "el",
        "kitap": "tr",
        "مكتبة": "ar",
        "数据库": "simplified traditional",
        "數據庫": "simplified traditional",
        "library": "en",
    }.items(),
)
def test_other_forms_match_in_a_mixed_index(indexer, query, ids):
    indexer.write(*(post(id, text) for id, text in TEXTS.items()))
    assert indexer.ids(query) == set(ids.split())


@pytest.mark.parametrize(
    ("question", "id"),
    [
        ("Por que as instalações não funcionam no meu computador?", "pt"),
        ("Proč se mi nechce spustit žádná knihovna?", "cs"),
        ("为什么我的数据库连接会失败？", "simplified"),
    ],
)
def test_a_question_in_another_language(indexer, question, id):
    indexer.write(*(post(id, text) for id, text in TEXTS.items()))
    assert indexer.ranked(question)[0] == id


def test_the_stop_words_of_a_questions_language_match_nothing(indexer):
    indexer.write(post("tide", "Die Flut kommt."), post("filler", "Das ist nicht so, aber warum?"))
    assert indexer.ids("Warum ist die Flut nicht gekommen?") == {"tide"}


def test_every_language_of_snowball_is_stemmed():
    variants = {"porter", "dutch_porter"}
    assert len(LANGUAGES) == len(set(Stemmer.algorithms()) - variants)
    assert all(Stemmer.Stemmer(code) for code in LANGUAGES)


def test_what_the_list_adds_is_no_word(indexer):
    text = f"The lamp flickers.\n{NOTICE}\n{FOOTER}"
    indexer.write(post("mail", text, title="[Keepers] [PATCH] Lamp", source="keepers"))
    for added in ("subject:keepers", "keepers", "scrubbed", "mailing", '"next part"'):
        assert indexer.ids(added) == set(), added
    for written in ("subject:patch", "flickers", "wiring.pdf"):
        assert indexer.ids(written) == {"mail"}, written
    assert len(indexer.plain("scrubbed")) == 1


def test_own_leaves_out_quotes_and_subjects(indexer):
    indexer.write(
        post("said", "The valves leak."),
        post("quoted", "> The valves leak.\nNo."),
        post("subject", "No.", title="Valves"),
    )
    assert indexer.ids("own:valve") == indexer.ids('own:"valves leak"') == {"said"}
