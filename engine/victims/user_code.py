"""Import a user's victim or attack from its own folder, whatever else of that name the process has imported."""

import ast
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from structattack.engine.data.source import sha256
from structattack.engine.errors import UserError, describe, forbid_exit

_imported: dict[str, str] = {}  # the users' files that were imported here, each with its SHA-256 at that time


def split_object(name: str, directory: str) -> tuple[str, str]:
    """`path/file.py:object` as `file:object` and the folder to import it from."""
    module, attributes = name.rsplit(":", 1)
    if not module.endswith(".py"):
        return name, directory
    path = Path(os.path.abspath(Path(directory, os.path.expanduser(module))))
    if not path.is_file():
        raise UserError(f"Cannot import {name}: there is no file {path}.")
    return f"{path.stem}:{attributes}", str(path.parent)


def import_object(name: str, directory: str) -> Any:
    """`module:object`, with modules in `directory` importable as they are for `python -m`."""
    module, attributes = name.rsplit(":", 1)
    sys.path[:] = [directory, *(entry for entry in sys.path if entry != directory)]
    with forbid_exit():
        try:
            found = _import(module, local_sources(module, directory))
            for attribute in attributes.split("."):
                found = getattr(found, attribute)
        except Exception as error:
            raise UserError(f"Cannot import {name}: {describe(error)}") from error
    return found


def local_sources(module: str, directory: str) -> dict[str, Path]:
    """By name, `module` and all that its import statements lead to, as far as their files lie in `directory`."""
    sources: dict[str, Path] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if not name or name in sources or name.partition(".")[0] == "structattack":
            continue
        pending.append(name.rpartition(".")[0])
        stem = os.path.join(os.path.abspath(directory), *name.split("."))
        if path := next(filter(os.path.isfile, (Path(stem, "__init__.py"), Path(f"{stem}.py"))), None):
            sources[name] = path
            with suppress(SyntaxError, ImportError):  # importing the file will say what is wrong with it
                pending += _imports(path, name if path.stem == "__init__" else name.rpartition(".")[0])
    return sources


def _imports(path: Path, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            parent = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{parent}.{alias.name}" for alias in node.names)


def _import(module: str, sources: dict[str, Path]) -> ModuleType:
    """Python keeps one module for a name. Where that is another folder's, or its file has changed, import afresh."""
    digests = {str(path): sha256(path) for path in sources.values()}
    changed = any(_imported.get(path, digest) != digest for path, digest in digests.items())
    clashes = any(name in sys.modules and _file(sys.modules[name]) != path.resolve() for name, path in sources.items())
    packages = {name.partition(".")[0] for name in sources} if changed or clashes else set()
    evicted = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in packages}
    ours = {Path(path).resolve() for path in _imported}
    importlib.invalidate_caches()
    _imported.update(digests)
    try:
        return importlib.import_module(module)
    finally:  # a library, or a module that the calling program imported, keeps its name
        sys.modules.update({name: it for name, it in evicted.items() if _file(it) not in ours})


def _file(module: ModuleType) -> Path | None:
    name = getattr(module, "__file__", None)
    return Path(name).resolve() if name else None
