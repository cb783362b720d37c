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
    from structattack.engine.report.closeness import closeness
    from structattack.engine.report.compare import Comparison, compare
    from structattack.engine.report.options import CompareOptions
    from structattack.engine.report.page import write_report
    from structattack.engine.report.probe import probe
    from structattack.engine.report.probe_options import ProbeOptions
    from structattack.engine.report.verify import verify
    from structattack.engine.runs import Observer, Run, run
    from structattack.engine.runtime.folder import read_results
    from structattack.engine.runtime.options import RunOptions
    from structattack.engine.training.attacker.options import AttackerOptions
    from structattack.engine.training.attacker.train import train_attacker
    from structattack.engine.training.options import TrainOptions
    from structattack.engine.training.train import train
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
    "report.closeness": ("closeness",),
    "report.compare": ("Comparison", "compare"),
    "report.options": ("CompareOptions",),
    "report.page": ("write_report",),
    "report.probe": ("probe",),
    "report.probe_options": ("ProbeOptions",),
    "report.verify": ("verify",),
    "runs": ("Observer", "Run", "run"),
    "runtime.folder": ("read_results",),
    "runtime.options": ("RunOptions",),
    "training.attacker.options": ("AttackerOptions",),
    "training.attacker.train": ("train_attacker",),
    "training.options": ("TrainOptions",),
    "training.train": ("train",),
    "victims.options": ("VictimOptions",),
}

__all__ = [
    "AttackOptions",
    "AttackerOptions",
    "CompareOptions",
    "Comparison",
    "Edit",
    "EditAttack",
    "Example",
    "ExportOptions",
    "Observer",
    "ProbeOptions",
    "ReadOptions",
    "Result",
    "Run",
    "RunOptions",
    "TrainOptions",
    "UserError",
    "VictimOptions",
    "attack",
    "closeness",
    "compare",
    "export",
    "load",
    "predict",
    "probe",
    "read_results",
    "run",
    "train",
    "train_attacker",
    "verify",
    "write_report",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
