"""Mistakes on the command line, each as one sentence in place of Typer's and pydantic's text."""

import re
from typing import Any

from typer._click import exceptions

from sheaf.refusals import choice_of, guess, must_be, number


def sentence_for(error: exceptions.UsageError) -> str:
    command = error.ctx.command_path if error.ctx else "sheaf"
    see_help = f": see '{command} --help'."
    if isinstance(error, exceptions.BadParameter) and (parameter := error.param):
        is_option = parameter.param_type_name == "option"
        name = parameter.opts[0] if is_option else str(parameter.name).upper()
        if isinstance(error, exceptions.MissingParameter):
            return f"{name} is missing{see_help}"
        source = error.ctx and error.ctx.get_parameter_source(str(parameter.name))
        places = {"ENVIRONMENT": str(parameter.envvar), "DEFAULT_MAP": f"{name[2:]} in sheaf.toml"}
        name = places.get(source.name, name) if source else name
        return must_be(name, _wanted(parameter.type_descriptor))
    if isinstance(error, exceptions.NoSuchOption):
        ending = guess(error.option_name, error.possibilities or ())
        return f"There is no option {error.option_name}{see_help if ending == '.' else ending}"
    if isinstance(error, exceptions.BadOptionUsage):
        need = "needs a value" if "requires" in error.message else "takes no value"
        return f"{error.option_name} {need}."
    if typed := re.match(r"No such command .(.*?).\.(?: Did|$)", error.message):
        ending = guess(typed[1], getattr(error.cmd, "commands", ()))
        return f"There is no command {typed[1]!r}{see_help if ending == '.' else ending}"
    if extra := re.fullmatch(r"Got unexpected extra argument\(s\) \((.*)\)", error.message, re.S):
        return f"There is no place for {extra[1]!r}{see_help}"
    return f"A command or argument is missing{see_help}"


def _wanted(described: Any) -> str:
    kind, info = described.item_type, described.parameter_info
    if described.is_choice:
        return choice_of(described.choices)
    if described.is_path:
        return "a path that you may read" if info.dir_okay else "a file, not a folder"
    if kind in (int, float):
        return number(kind is int, ge=info.min, le=info.max)
    return "true or false" if kind is bool else ""
