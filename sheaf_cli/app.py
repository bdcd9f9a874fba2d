"""The Typer app, and how an async function becomes one of its commands."""

import dataclasses
import inspect
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, TypeVar

import typer

Command = TypeVar("Command", bound=Callable[..., Coroutine[Any, Any, int | None]])
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", help="Go ahead without asking.")]


def group(help: str) -> typer.Typer:
    return typer.Typer(
        help=help, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )


app = group("Search for mailing-list archives, IRC logs and catalogues.")


def command(
    parent: typer.Typer = app, name: str | None = None, **settings: Any
) -> Callable[[Command], Command]:
    """The function returns its exit status. A parameter that is a dataclass becomes its fields."""

    def register(function: Command) -> Command:
        parameters: list[inspect.Parameter] = []
        bundles = {}
        for parameter in inspect.signature(function).parameters.values():
            if dataclasses.is_dataclass(bundle := parameter.annotation):
                assert isinstance(bundle, type)
                bundles[parameter.name] = bundle
                parameters += inspect.signature(bundle).parameters.values()
            else:
                parameters.append(parameter)

        def invoke(**values: Any) -> None:
            from sheaf_cli.signals import run_until_signalled

            for key, bundle in bundles.items():
                fields = dataclasses.fields(bundle)
                values[key] = bundle(**{field.name: values.pop(field.name) for field in fields})
            raise typer.Exit(run_until_signalled(function(**values)) or 0)

        keywords = [one.replace(kind=inspect.Parameter.KEYWORD_ONLY) for one in parameters]
        invoke.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
        invoke.__annotations__ = {one.name: one.annotation for one in parameters}
        parent.command(name or function.__name__, help=function.__doc__, **settings)(invoke)
        return function

    return register
