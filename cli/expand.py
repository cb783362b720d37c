"""Turn the engine's option dataclasses into command-line options."""

import dataclasses
import functools
import inspect
import signal
from collections.abc import Callable
from typing import Annotated, Any, Literal, get_type_hints

import typer

from structattack.cli.status import exit_status
from structattack.engine.option import flag

Data = Annotated[list[str], typer.Argument(help="Files, folders or globs: JSONL, Parquet, CoNLL, CoNLL-U or text.")]
_COUNT_OR_ALL = int | Literal["all"]


def _parameter(field: dataclasses.Field[Any], hint: Any, panel: str) -> inspect.Parameter:
    either = hint == _COUNT_OR_ALL
    option = typer.Option(
        flag(field.name), help=field.metadata["help"], rich_help_panel=panel, metavar="K|all" if either else None
    )
    default = str(field.default) if either else field.default
    annotation = Annotated[str if either else hint, option]  # type: ignore[valid-type]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _build(kind: type, values: dict[str, Any]) -> Any:
    given = {name: values.pop(name) for name in (field.name for field in dataclasses.fields(kind))}
    for name, hint in get_type_hints(kind).items():
        if hint == _COUNT_OR_ALL and given[name].isdecimal():
            given[name] = int(given[name])
    return kind(**given)


def command(function: Callable[..., int | None]) -> Callable[..., None]:
    """A parameter whose type is a dataclass becomes one option for each field. The return value is the exit status."""
    parameters, groups = [], {}
    for parameter in inspect.signature(function).parameters.values():
        kind = parameter.annotation
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            groups[parameter.name], hints = kind, get_type_hints(kind)
            panel = kind.__name__.replace("Options", " options")
            parameters += [_parameter(field, hints[field.name], panel) for field in dataclasses.fields(kind)]
        else:
            parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))

    @functools.wraps(function)
    def run(**values: Any) -> None:
        def call() -> int | None:
            built = {name: _build(kind, values) for name, kind in groups.items()}
            return function(**values, **built)

        signal.signal(signal.SIGTERM, signal.default_int_handler)  # pre-emption stops as cleanly as Ctrl-C
        raise typer.Exit(exit_status(call))

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
