from importlib.util import find_spec

import pytest

from indexer_service.meaning.switch import DEFAULT_MODEL
from tests.support.needs import need


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A folder with the default model."""
    need(find_spec("onnxruntime"), "install the extra: pip install '.[meaning]'")
    from huggingface_hub import hf_hub_download

    folder = tmp_path_factory.mktemp("model")
    try:
        for name in ("tokenizer.json", "onnx/model_quantized.onnx"):
            (folder / name.removeprefix("onnx/")).symlink_to(hf_hub_download(DEFAULT_MODEL, name))
    except OSError as error:
        need(False, f"cannot download {DEFAULT_MODEL}: {error}")
    return str(folder)
