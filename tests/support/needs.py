"""What tests need from outside the project."""

import os
import subprocess
from pathlib import Path

import pytest


def need(present, reason):
    """Skip without it, but fail in CI."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def unpack_corpus(name, folder):
    archive = Path(os.environ.get("CORPORA", "corpora"), f"{name}.tar.xz")
    need(archive.is_file(), f"set CORPORA to a folder that holds {archive.name}")
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    return folder
