"""The `sheaf` command."""

import gc
import pkgutil
import sys
from importlib import import_module
from typing import TYPE_CHECKING, cast

from sheaf.errors import SheafError

if TYPE_CHECKING:
    from typer.core import TyperGroup


def build(only: str = "") -> "TyperGroup":
    """The root command, with the commands of every module or of `only` one."""
    import typer.main

    from sheaf_cli import app, commands

    for module in pkgutil.iter_modules(commands.__path__):
        if only in ("", module.name):
            import_module(f"{commands.__name__}.{module.name}")
    return cast("TyperGroup", typer.main.get_command(app.app))


def main() -> None:
    if sys.argv[1:2] == ["--version"]:
        return print("sheaf", import_module("importlib.metadata").version("sheaf"))
    # Collect garbage rarely: Sheaf makes objects in large batches, and hardly any cycles.
    gc.set_threshold(100_000)
    from typer import Abort
    from typer._click.exceptions import NoArgsIsHelpError, UsageError

    from sheaf_cli import config
    from sheaf_cli.terminal import log_as, say

    log_as(json=False)
    try:
        path = config.path_for(sys.argv[1:])
        # A search starts sooner alone, but a settings file is checked against every command.
        root = build("search" if sys.argv[1:2] == ["search"] and not path else "")
        defaults = config.defaults_for(root, path)
        sys.exit(root.main(prog_name="sheaf", default_map=defaults, standalone_mode=False))
    except NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except UsageError as error:
        from sheaf_cli.usage import sentence_for

        say(sentence_for(error))
        sys.exit(error.exit_code)
    except Abort:
        sys.exit("Aborted.")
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
