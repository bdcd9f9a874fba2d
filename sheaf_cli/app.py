"""The Typer app, and how an async function becomes one of its commands."""

import dataclasses
import inspect
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from typing import Annotated, Any, TypeVar

import typer

Command = TypeVar("Command", bound=Callable[..., Coroutine[Any, Any, int | None]])
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", help="Go ahead without asking.")]
current_context: ContextVar[typer.Context] = ContextVar("current_context")
"""Typer's context of the running command."""


def group(help: str) -> typer.Typer:
    return typer.Typer(
        help=help, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )


app = group("Search for mailing-list archives, IRC logs and catalogues.")


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Lists --version in the help. `main` answers it, before any command is imported."""


def command(
    parent: typer.Typer = app, name: str | None = None, **settings: Any
) -> Callable[[Command], Command]:
    """Register an async function that returns an exit status.

    Each field of a dataclass parameter becomes an option.
    """

    def register(function: Command) -> Command:
        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = [inspect.Parameter("typer_context", keyword, annotation=typer.Context)]
        bundles = {}
        for parameter in inspect.signature(function).parameters.values():
            if dataclasses.is_dataclass(bundle := parameter.annotation):
                assert isinstance(bundle, type)
                bundles[parameter.name] = bundle
                parameters += inspect.signature(bundle).parameters.values()
            else:
                parameters.append(parameter)

        def invoke(typer_context: typer.Context, **values: Any) -> None:
            from sheaf_cli.signals import run_until_signalled

            current_context.set(typer_context)
            for key, bundle in bundles.items():
                fields = dataclasses.fields(bundle)
                values[key] = bundle(**{field.name: values.pop(field.name) for field in fields})
            raise typer.Exit(run_until_signalled(function(**values)) or 0)

        keywords = [one.replace(kind=keyword) for one in parameters]
        invoke.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
        invoke.__annotations__ = {one.name: one.annotation for one in parameters}
        parent.command(name or function.__name__, help=function.__doc__, **settings)(invoke)
        return function

    return register
