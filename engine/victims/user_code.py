"""Import a user's victim or attack from its own folder, whatever else of that name the process has imported."""

import ast
import importlib.util
import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from structattack.engine.data.source import sha256
from structattack.engine.errors import UserError, describe, forbid_exit


class _SetAside(NamedTuple):
    """What was taken out of `sys.modules` and `sys.path` for one folder, while another is in use."""

    modules: dict[str, ModuleType]
    paths: list[str]


_folders: dict[str, _SetAside] = {}  # the users' folders that were imported from; the last is in use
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
    _enter(directory)
    with forbid_exit():
        try:
            found = _import(module, directory)
            for attribute in attributes.split("."):
                found = getattr(found, attribute)
        except Exception as error:
            raise UserError(f"Cannot import {name}: {describe(error)}") from error
    if not inspect.isroutine(found):
        return found

    def in_its_folder(*arguments: Any) -> Any:
        """A function may import as it runs, after another folder's function has run."""
        if next(reversed(_folders)) != directory:
            _enter(directory)
        return found(*arguments)

    return in_its_folder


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


def _enter(directory: str) -> None:
    """Make imports see `directory`. What another model's folder has under the same names is set aside meanwhile."""
    own = _folders.pop(directory, _SetAside({}, []))
    for other, set_aside in _folders.items():
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] not in ("__main__", "structattack") and _has_twin(
                _file(module), other, directory
            ):
                set_aside.modules[name] = sys.modules.pop(name)
        set_aside.paths.extend(entry for entry in sys.path if _has_twin(str(entry), other, directory))
        sys.path[:] = [entry for entry in sys.path if entry not in set_aside.paths]
    sys.modules.update(own.modules)
    sys.path[:] = dict.fromkeys([directory, *own.paths, *sys.path])
    _folders[directory] = _SetAside({}, [])


def _has_twin(path: str, folder: str, other: str) -> bool:
    """Whether `path` lies in `folder`, and `other` has something at the same place. Installed libraries never do."""
    inside = path.startswith(folder + os.sep) and not path.startswith((sys.prefix + os.sep, other + os.sep))
    return inside and os.path.exists(other + path.removeprefix(folder))


def _import(module: str, directory: str) -> ModuleType:
    """Import afresh if a source has changed, or if a library or the calling program has a module of its name."""
    sources = {name: os.path.realpath(path) for name, path in local_sources(module, directory).items()}
    digests = {path: sha256(Path(path)) for path in sources.values()}
    changed = any(_imported.get(path, digest) != digest for path, digest in digests.items())
    taken = {
        name
        for name, path in sources.items()
        if name in sys.modules and os.path.realpath(_file(sys.modules[name])) != path
    }
    packages = {name.partition(".")[0] for name in (sources if changed else taken)}
    evicted = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in packages}
    importlib.invalidate_caches()
    _imported.update(digests)
    try:
        return importlib.import_module(module)
    finally:  # those that were someone else's keep their names
        sys.modules.update({name: it for name, it in evicted.items() if os.path.realpath(_file(it)) not in _imported})


def _file(module: ModuleType) -> str:
    """Read from the module's dict, since a lazy module may import something for any attribute that it lacks."""
    return str(getattr(module, "__dict__", {}).get("__file__") or "")
