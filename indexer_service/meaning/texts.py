"""Which documents get a vector, and of what text."""

from indexer_service.analysis.boilerplate import without_list_tags, without_notices
from indexer_service.analysis.languages import ENGLISH, language_of
from indexer_service.analysis.masking import masked
from indexer_service.analysis.threading import is_reply
from indexer_service.meaning.config import MeaningConfig
from sheaf.document import Document
from sheaf.fields import SPEAKERS
from sheaf.mailtext import split_own

LONGEST_TEXT = 3000
"""In characters: more than the model reads."""
_MOST_OTHER_LETTERS = 0.02


def text_of(document: Document) -> str:
    """The title and the author's own words. Addresses are masked, so that no order reveals one."""
    title, text = document.title, document.text
    if document.is_post:
        title, text = without_list_tags(document, title), split_own(without_notices(text)[0])[0]
    return masked(f"{title}\n{text[: 2 * LONGEST_TEXT]}").strip()[:LONGEST_TEXT]


def needs_vector(config: MeaningConfig, document: Document) -> bool:
    """Replies and chat are most of an archive, and seldom state their topic."""
    if is_reply(document) or SPEAKERS.is_in(document):
        return False
    return is_understood(config, text_of(document))


def is_understood(config: MeaningConfig, text: str) -> bool:
    """Whether the model knows the text's language. An English one orders any other at random."""
    letters = [*filter(str.isalpha, text)]
    if config.multilingual or not letters:
        return bool(letters)
    # `language_of` answers English for every language that has no stemmer, such as Chinese.
    others = sum(not letter.isascii() for letter in letters)
    return others <= _MOST_OTHER_LETTERS * len(letters) and language_of(text) == ENGLISH
