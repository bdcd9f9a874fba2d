"""Version checks for the libraries whose undocumented parts Sheaf uses."""

from types import ModuleType

from sheaf.errors import SheafError

PINNED = {"aiokafka": "0.15", "scrapy": "2.20", "uvicorn": "0.59"}


def require_pinned(library: ModuleType) -> None:
    """Refuse another release series, in which a renamed hook could switch a limit off unnoticed."""
    name, found = library.__name__, library.__version__
    if not found.startswith(f"{PINNED[name]}."):
        raise SheafError(
            f"Sheaf needs {name} {PINNED[name]}, but {found} is installed: "
            f"run pip install '{name}=={PINNED[name]}.*'."
        )
