"""The Python API. Names load on first use, so that importing this is quick and starts nothing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from structattack.engine.api import attack, load, predict
    from structattack.engine.attacks.options import AttackOptions
    from structattack.engine.attacks.results import Example, Result
    from structattack.engine.attacks.simple import EditAttack
    from structattack.engine.data.edits import Edit
    from structattack.engine.data.options import ExportOptions, ReadOptions
    from structattack.engine.errors import UserError
    from structattack.engine.exporting import export
    from structattack.engine.report.verify import verify
    from structattack.engine.runs import Observer, Run, run
    from structattack.engine.runtime.folder import read_results
    from structattack.engine.runtime.options import RunOptions
    from structattack.engine.victims.options import VictimOptions

_HOMES = {
    "api": ("attack", "load", "predict"),
    "attacks.options": ("AttackOptions",),
    "attacks.results": ("Example", "Result"),
    "attacks.simple": ("EditAttack",),
    "data.edits": ("Edit",),
    "data.options": ("ExportOptions", "ReadOptions"),
    "errors": ("UserError",),
    "exporting": ("export",),
    "report.verify": ("verify",),
    "runs": ("Observer", "Run", "run"),
    "runtime.folder": ("read_results",),
    "runtime.options": ("RunOptions",),
    "victims.options": ("VictimOptions",),
}

__all__ = [
    "AttackOptions",
    "Edit",
    "EditAttack",
    "Example",
    "ExportOptions",
    "Observer",
    "ReadOptions",
    "Result",
    "Run",
    "RunOptions",
    "UserError",
    "VictimOptions",
    "attack",
    "export",
    "load",
    "predict",
    "read_results",
    "run",
    "verify",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
