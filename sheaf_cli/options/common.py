"""The options that every command takes."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

from typer import Option

from sheaf.folder import DataFolder
from sheaf_cli.config import default_data, find


@dataclass
class CommonOptions:
    data: Annotated[
        Path | None, Option(metavar="DIR", help="The data folder. [default: the user's own]")
    ] = None
    config: Annotated[
        Path | None,
        Option(metavar="FILE", help="Settings. [default: sheaf.toml, here or in the data folder]"),
    ] = None

    @cached_property
    def folder(self) -> DataFolder:
        return DataFolder(self.data or default_data())

    @property
    def config_file(self) -> Path | None:
        return find(self.config, self.data)
