"""The optional extras, and the error that names the command to install a missing one."""

from importlib.util import find_spec

from sheaf.errors import SheafError

_EXTRAS = {
    "bucket": ("A bucket", ["obstore"]),
    "mcp": ("MCP", ["mcp"]),
    "meaning": ("Search by meaning", ["huggingface_hub", "numpy", "onnxruntime", "tokenizers"]),
    "parquet": ("Parquet", ["pyarrow"]),
}
"""By name: the feature that needs it, and its modules."""


class ExtraNotInstalled(SheafError):
    status = 501


def check_extra(name: str) -> None:
    feature, modules = _EXTRAS[name]
    if not all(map(find_spec, modules)):
        raise ExtraNotInstalled(f"{feature} needs an extra: run pip install 'sheaf[{name}]'.")
