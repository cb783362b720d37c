"""Work out what a victim's name refers to, and fingerprint it, without loading it."""

import hashlib
import os
import re
import sys
from dataclasses import dataclass
from importlib import import_module, metadata
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from structattack.engine.data.source import sha256
from structattack.engine.errors import UserError

_OBJECT = re.compile(r"([\w.]+|.+\.py):([\w.]+)")
_MODEL_FILES = (".json", ".safetensors", ".txt", ".model", ".py")


@dataclass(frozen=True)
class Location:
    kind: Literal["hub", "folder", "own", "onnx", "spacy", "object", "file"]
    name: str  # absolute, if it is a path
    fingerprint: str  # for the Hub, the commit
    directory: str = ""  # for module:object, the folder from which the module is imported

    @property
    def revision(self) -> str | None:
        return self.fingerprint if self.kind == "hub" else None


def keep_private() -> None:
    """Turn off the libraries' telemetry and conversion services. They read these when they are imported."""
    for name in ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "DISABLE_SAFETENSORS_CONVERSION"):
        os.environ[name] = "1"


def is_object(name: str) -> bool:
    return bool(_OBJECT.fullmatch(name))


def locate(name: str, directory: str = "") -> Location:
    keep_private()
    path = Path(directory, os.path.expanduser(name))
    if name.startswith("spacy:"):
        return _locate_spacy(name.removeprefix("spacy:"), directory)
    if path.is_dir():
        return _locate_folder(Path(os.path.abspath(path)))
    if path.suffix.lower() == ".onnx":
        return _locate_graph(Path(os.path.abspath(path)))
    if is_object(name):
        return _locate_object(name, os.path.abspath(directory))
    if path.exists():
        raise UserError(f"{name} is a file. Give the model's folder, an .onnx file or FILE.py:object.")
    if name.startswith((".", "/", "~")):
        raise UserError(f"There is no model folder {name}.")
    return _locate_on_hub(name)


def locate_file(name: str) -> Location:
    """For data that an attack reads, such as a gazetteer."""
    path = Path(os.path.abspath(os.path.expanduser(name)))
    return Location("file", str(path), sha256(path))


def recheck(location: Location, fingerprint: str) -> None:
    """Refuse a victim that is not, on this machine and now, the one that was fingerprinted."""
    if location.kind == "file":
        if locate_file(location.name).fingerprint != fingerprint:
            raise UserError(f"{location.name} has changed since the run began.")
        return
    name = f"spacy:{location.name}" if location.kind == "spacy" else location.name
    if (location if location.kind == "hub" else locate(name, location.directory)).fingerprint != fingerprint:
        raise UserError(f"The victim {location.name} is not the one with which the run began.")


def import_object(name: str, directory: str) -> Any:
    """`module:object`, with modules in `directory` importable as they are for `python -m`."""
    module, attributes = name.rsplit(":", 1)
    if directory not in sys.path:
        sys.path.insert(0, directory)
    try:
        found = import_module(module)
        for attribute in attributes.split("."):
            found = getattr(found, attribute)
    except Exception as error:
        raise UserError(f"Cannot import {name}: {type(error).__name__}: {error}") from error
    return found


def split_object(name: str, directory: str) -> tuple[str, str]:
    """`path/file.py:object` as `file:object` and the folder to import it from."""
    module, attributes = name.rsplit(":", 1)
    if not module.endswith(".py"):
        return name, directory
    path = Path(os.path.abspath(Path(directory, module)))
    return f"{path.stem}:{attributes}", str(path.parent)


def _digest(files: list[Path]) -> str:
    return hashlib.sha256(" ".join(f"{path.name} {sha256(path)}" for path in sorted(files)).encode()).hexdigest()


def _model_files(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.suffix in _MODEL_FILES or path.match("pytorch_model*.bin")]


def _locate_folder(folder: Path) -> Location:
    graphs = list(folder.glob("*.onnx"))
    files = _model_files(folder)
    if len(graphs) == 1 and not any(path.suffix in (".safetensors", ".bin") for path in files):
        return _locate_graph(graphs[0])
    if (folder / "structattack.json").is_file():
        return Location("own", str(folder), _digest([path for path in files if path.stem in ("structattack", "model")]))
    if not (folder / "config.json").is_file():
        raise UserError(f"{folder} has no config.json, so it is not a transformers model. For spaCy, use spacy:PATH.")
    return Location("folder", str(folder), _digest(files))


def graph_home(path: Path) -> Path:
    """The folder with a graph's tokenizer and config.json: its own or, as in Hub repositories, the one above."""
    return next((folder for folder in path.parents[:2] if (folder / "config.json").is_file()), path.parent)


def tokenizer_fingerprint(name: str | None) -> str | None:
    """For a tokenizer in a folder of its own."""
    if name and os.path.isdir(name):
        return _digest([path for path in Path(name).iterdir() if path.suffix in (".json", ".txt", ".model")])
    return None


def _locate_graph(path: Path) -> Location:
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    beside = [graph_home(path) / name for name in ("config.json", "tokenizer.json", "vocab.txt")]
    files = [*path.parent.glob(f"{path.name}?data"), path, *filter(Path.is_file, beside)]
    return Location("onnx", str(path), _digest(files))


def _locate_object(name: str, directory: str) -> Location:
    """The fingerprint covers the module's own source, not the weights or services that it uses."""
    name, directory = split_object(name, directory)
    search: list[str] = [directory, *sys.path]
    origin = None
    for part in name.split(":")[0].split("."):
        spec = PathFinder.find_spec(part, search)
        origin, search = spec and spec.origin, list((spec and spec.submodule_search_locations) or [])
    if origin is None:  # an import hook provides it, or nothing does
        import_object(name, directory)
        origin = getattr(sys.modules[name.split(":")[0]], "__file__", None)
    return Location("object", name, _digest([Path(origin)] if origin else []), directory)


def _locate_spacy(name: str, directory: str) -> Location:
    path = Path(os.path.abspath(Path(directory, name)))
    if path.is_dir():
        return Location("spacy", str(path), _digest([file for file in path.rglob("*") if file.is_file()]))
    try:
        return Location("spacy", name, metadata.version(name))
    except (metadata.PackageNotFoundError, ValueError):
        steps = "pip install spacy && " * (find_spec("spacy") is None) + f"python -m spacy download {name}"
        raise UserError(f"The spaCy pipeline {name!r} is not installed: {steps}") from None


def _locate_on_hub(name: str) -> Location:
    from huggingface_hub import hf_hub_download

    try:
        config = hf_hub_download(name, "config.json")
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise UserError(f"{name} is not a folder here, and cannot be fetched from the Hub: {cause}") from None
    return Location("hub", name, Path(config).parent.name)
