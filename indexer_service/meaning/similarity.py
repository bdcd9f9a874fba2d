"""How near in meaning documents are to a question."""

import logging
import threading
from collections.abc import Sequence
from functools import cache
from sqlite3 import DatabaseError
from typing import TYPE_CHECKING

from indexer_service.meaning.config import MeaningConfig, meaning_config_of
from indexer_service.meaning.texts import LONGEST_TEXT, is_understood
from indexer_service.storage.store import DocumentStore
from indexer_service.storage.vectors import open_vectors
from sheaf.errors import SheafError
from sheaf.extras import check_extra

if TYPE_CHECKING:
    from indexer_service.meaning.model import SentenceModel

_loading = threading.Lock()
log = logging.getLogger(__name__)


def similarities(store: DocumentStore, text: str, rows: Sequence[int]) -> dict[int, float]:
    """The cosine of each row that has a vector. Without a working model, words alone rank."""
    text = text[:LONGEST_TEXT]
    try:
        if not (config := meaning_config_of(store)) or not is_understood(config, text):
            return {}
        with open_vectors(store) as stored:
            vectors = stored.by_rows(config.basis(store), rows)
        return model_of(store, config).cosines(text, vectors) if vectors else {}
    except (SheafError, DatabaseError) as error:
        warn_once(str(error))
        return {}


def model_of(store: DocumentStore, config: MeaningConfig) -> "SentenceModel":
    with _loading:
        check_extra("meaning")
        from indexer_service.meaning.model import model_in

        return model_in(config.folder(store))


@cache
def warn_once(problem: str) -> None:
    log.warning("%s Questions are ranked by their words alone.", problem)
