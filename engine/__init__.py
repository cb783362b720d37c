"""The Python API. Names load on first use, so that importing this is quick and starts nothing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from structattack.engine.api import attack as attack
    from structattack.engine.api import load as load
    from structattack.engine.api import predict as predict
    from structattack.engine.attacks.options import AttackOptions as AttackOptions
    from structattack.engine.attacks.results import Example as Example
    from structattack.engine.attacks.results import Result as Result
    from structattack.engine.attacks.simple import EditAttack as EditAttack
    from structattack.engine.data.edits import Edit as Edit
    from structattack.engine.data.options import ExportOptions as ExportOptions
    from structattack.engine.data.options import ReadOptions as ReadOptions
    from structattack.engine.errors import UserError as UserError
    from structattack.engine.exporting import export as export
    from structattack.engine.report.closeness import closeness as closeness
    from structattack.engine.report.compare import Comparison as Comparison
    from structattack.engine.report.compare import compare as compare
    from structattack.engine.report.options import CompareOptions as CompareOptions
    from structattack.engine.report.page import write_report as write_report
    from structattack.engine.report.probe import probe as probe
    from structattack.engine.report.probe_options import ProbeOptions as ProbeOptions
    from structattack.engine.report.verify import verify as verify
    from structattack.engine.runs import Observer as Observer
    from structattack.engine.runs import Run as Run
    from structattack.engine.runs import run as run
    from structattack.engine.runtime.folder import read_results as read_results
    from structattack.engine.runtime.options import RunOptions as RunOptions
    from structattack.engine.training.attacker.options import AttackerOptions as AttackerOptions
    from structattack.engine.training.attacker.train import train_attacker as train_attacker
    from structattack.engine.training.options import TrainOptions as TrainOptions
    from structattack.engine.training.train import train as train
    from structattack.engine.victims.options import VictimOptions as VictimOptions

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

__all__ = sorted(name for names in _HOMES.values() for name in names)


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
