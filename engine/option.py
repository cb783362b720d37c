"""Options are fields of frozen dataclasses, declared once for both Python and the command line."""

from dataclasses import field
from typing import Any

from structattack.engine.errors import UserError


def option(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def require_at_least(options: object, least: int, *names: str) -> None:
    for name in names:
        value = getattr(options, name)
        if value is not None and not (isinstance(value, int | float) and value >= least):
            raise UserError(f"{flag(name)} must be a number, {least} or more, not {value!r}.")
        if isinstance(value, int) and value >= 1 << 64:  # JSON writers, numpy and torch take no more
            raise UserError(f"{flag(name)} must be below 2**64, not {value}.")


def require_one_of(options: object, name: str, choices: tuple[str, ...]) -> None:
    if getattr(options, name) not in choices:
        raise UserError(f"{flag(name)} must be one of {', '.join(choices)}, not {getattr(options, name)!r}.")


def require_share(options: object, name: str) -> None:
    value = getattr(options, name)
    if value is not None and not (isinstance(value, int | float) and 0 <= value <= 1):
        raise UserError(f"{flag(name)} must be a share from 0 to 1, such as 0.25 for 25%, not {value!r}.")
