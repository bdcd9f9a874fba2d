"""The file that turns search by meaning on for a data folder, and names its model."""

from pathlib import Path
from typing import Literal

import msgspec

from indexer_service.storage.store import DocumentStore
from indexer_service.storage.vectors import VectorBasis
from sheaf.errors import SheafError

_TEXT_VERSION = 1
"""Raise it with any change to what is embedded, or how."""


class MeaningConfig(msgspec.Struct, frozen=True):
    model: str
    """As the owner named it."""
    checksum: str
    """Of the model's files."""
    multilingual: bool = False
    format: Literal[1] = 1

    def folder(self, store: DocumentStore) -> Path:
        """The data folder's own copy of the model."""
        return store.path.with_name(f"model-{self.checksum}")

    def basis(self, store: DocumentStore) -> VectorBasis:
        model = f"{self.checksum} {self.multilingual} {_TEXT_VERSION}"
        return VectorBasis(store.state().identity, model)


def config_path(store: DocumentStore) -> Path:
    return store.path.with_name("meaning.json")


def meaning_config_of(store: DocumentStore) -> MeaningConfig | None:
    try:
        return msgspec.json.decode(config_path(store).read_bytes(), type=MeaningConfig)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError:
        raise SheafError(
            f"{config_path(store)} is damaged, or from a newer Sheaf: run 'sheaf meaning on'."
        ) from None
