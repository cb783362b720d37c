"""Imports point one way."""

import ast

from tests.support.commands import ROOT

LAYERS = [
    "cli",
    "bench",
    "engine.tables",
    "engine.api",
    "engine.runs",
    "engine.report",
    "engine.training",
    "engine.exporting",
    "engine.runtime",
    "engine.attacks",
    "engine.victims",
    "engine.scoring",
    "engine.models",
    "engine.data",
    "engine.option",
    "engine.errors",
    "kernels",
]


def depth(module):
    """The public names in `engine` itself stand where the API does."""
    found = (i for i, layer in enumerate(LAYERS) if f"{module}.".startswith(f"{layer}."))
    return LAYERS.index("engine.api") if module in ("engine", "engine.__init__") else next(found)


def test_no_module_imports_from_above():
    upward = []
    for path in (path for top in ("cli", "bench", "engine", "kernels") for path in (ROOT / top).rglob("*.py")):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text())):
            name = node.module if isinstance(node, ast.ImportFrom) else ""
            if name.startswith("structattack.") and depth(name.removeprefix("structattack.")) < depth(module):
                upward.append((module, name))
    assert upward == []
