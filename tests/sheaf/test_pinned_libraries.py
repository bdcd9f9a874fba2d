"""Sheaf refuses a release of a library whose internals it was not written for."""

import re
import tomllib
from pathlib import Path

import pytest

from sheaf.pinned_libraries import PINNED

COMMANDS = {
    "uvicorn": ["up", "--port", 0],
    "scrapy": ["harvest", "{host}/"],
    "aiokafka": ["migrate", "--kafka", "{authority}"],
}


@pytest.mark.parametrize("name", PINNED)
def test_the_package_requires_the_pinned_series(name):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    major, minor = PINNED[name].split(".")
    wanted = rf"{name}(\[\w+\])?>={major}\.{minor},<{major}\.{int(minor) + 1}"
    assert any(re.fullmatch(wanted, line) for line in project["dependencies"])


@pytest.mark.parametrize("name", PINNED)
def test_another_series_is_refused_before_any_request(sheaf, host, tmp_path, name):
    (tmp_path / "sitecustomize.py").write_text(f"import {name}\n{name}.__version__ = '9.0.0'")
    sheaf.environment["PYTHONPATH"] = f"{tmp_path}:{Path(__file__).parents[2]}"
    sheaf.environment["SHEAF_DOWNLOADER_MIDDLEWARES"] = "builtins.object"  # It loads Scrapy.
    places = {"host": host.url, "authority": f"127.0.0.1:{host.port}"}
    refused = sheaf.run(*(str(word).format(**places) for word in COMMANDS[name]), status=1)
    assert f"Sheaf needs {name} {PINNED[name]}, but 9.0.0 is installed" in refused.stderr
    assert not host.log
