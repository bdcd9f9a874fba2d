"""The `sheaf` command."""

import gc
import pkgutil
import sys
from importlib import import_module

import typer.main
from typer.core import TyperGroup

from sheaf.errors import SheafError
from sheaf_cli import commands, config
from sheaf_cli.app import app
from sheaf_cli.terminal import log_as, say


def build() -> TyperGroup:
    for module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
        import_module(module.name)
    root = typer.main.get_command(app)
    assert isinstance(root, TyperGroup)
    return root


def main() -> None:
    if sys.argv[1:2] == ["--version"]:
        return print("sheaf", import_module("importlib.metadata").version("sheaf"))
    # Collect garbage rarely: Sheaf makes objects in large batches, and hardly any cycles.
    gc.set_threshold(100_000)
    log_as(json=False)
    try:
        root = build()
        root.main(prog_name="sheaf", default_map=config.defaults_for(root, sys.argv[1:]))
    except SheafError as error:
        say(str(error))
        sys.exit(error.exit_code)
    except OSError as error:
        say(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
        sys.exit(1)
    except UnicodeEncodeError as error:
        say(f"{error.object[:80]!a} cannot be written as {error.encoding}: check the locale.")
        sys.exit(2)
    finally:
        gc.freeze()  # Skips the slow garbage collection at exit.
