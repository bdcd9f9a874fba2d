"""Turns search by meaning on and off. Nothing else downloads a model."""

import hashlib
import re
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from indexer_service.meaning.config import MeaningConfig, config_path
from indexer_service.storage.store import DocumentStore
from indexer_service.storage.vectors import VectorBasis, open_vectors, vectors_path
from sheaf.database import delete_database
from sheaf.errors import BadInput, SheafError
from sheaf.extras import check_extra
from sheaf.folder import expanded, sync_path, write_atomically

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")


def turn_on(store: DocumentStore, model: str, *, multilingual: bool = False) -> None:
    """Copy a model into the data folder, and use it. One that does not work changes nothing."""
    check_extra("meaning")
    from indexer_service.meaning.model import TOKENIZER, WEIGHTS, SentenceModel

    files = {TOKENIZER: _file_of(model, [TOKENIZER]), WEIGHTS: _file_of(model, _WEIGHTS)}
    checksum = hashlib.sha256()
    with tempfile.TemporaryDirectory(prefix="model-", dir=store.path.parent) as name:
        draft = Path(name)
        for file, source in files.items():
            sync_path(shutil.copyfile(source, draft / file))
            checksum.update((draft / file).read_bytes())
        SentenceModel(draft)
        config = MeaningConfig(model, checksum.hexdigest()[:16], multilingual)
        config.folder(store).mkdir(exist_ok=True)
        for file in files:
            (draft / file).replace(config.folder(store) / file)
    write_atomically(config_path(store), msgspec.json.encode(config).decode())
    _delete_models(store, but=config.folder(store))


def turn_off(store: DocumentStore) -> None:
    """Delete the model and the vectors."""
    config_path(store).unlink(missing_ok=True)
    _delete_models(store, but=None)
    if vectors_path(store).exists():
        with open_vectors(store) as vectors:
            vectors.reset(VectorBasis())
        delete_database(vectors_path(store))


def _delete_models(store: DocumentStore, but: Path | None) -> None:
    for folder in store.path.parent.glob("model-*"):
        if folder != but:
            shutil.rmtree(folder, ignore_errors=True)


def _file_of(model: str, names: Sequence[str]) -> Path:
    """The first of the named files that a model has, in a folder or else at the hub."""
    is_folder = expanded(model).is_dir()
    if not is_folder and not _HUB_NAME.fullmatch(model):
        raise BadInput(f"{model!r} is neither a folder nor a model's name, like {DEFAULT_MODEL}.")
    for name in names:
        path = expanded(model) / name if is_folder else _downloaded(model, name)
        if path and path.is_file():
            return path
    raise BadInput(f"The model {model} has no {' or '.join(names)}.")


def _downloaded(model: str, name: str) -> Path | None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    try:
        with suppress(RemoteEntryNotFoundError):
            return Path(hf_hub_download(model, name))
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        raise SheafError(
            f"Cannot download {model} from the model hub ({type(error).__name__}): "
            "check its name and the network, or name a folder."
        ) from None
    return None
