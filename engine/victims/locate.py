"""Work out what a victim's name refers to, and fingerprint it, without loading it."""

import hashlib
import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from structattack.engine.data.source import sha256
from structattack.engine.errors import UserError, describe
from structattack.engine.victims.user_code import import_object, local_sources, split_object

_OBJECT = re.compile(r"([\w.]+|.+\.py):([\w.]+)")
_MODEL_FILES = (".json", ".safetensors", ".txt", ".model", ".py")
_TOKENIZER_FILES = ("tokenizer_config.json", "*_tokens*.json", "vocab.json", "merges.txt", "*.model")


@dataclass(frozen=True)
class Location:
    kind: Literal["hub", "folder", "own", "onnx", "spacy", "object", "file"]
    name: str  # absolute, if it is a path
    fingerprint: str  # for the Hub, the commit
    directory: str = ""  # for module:object, the folder from which the module is imported
    # A second fingerprint, of the files that the main ones refer to: imported modules, or a graph's external weights.
    # It is empty where there is none, and in what version 0.1.0 stored.
    companions: str = ""

    def differs_from(self, earlier: "Location") -> bool:
        return self.fingerprint != earlier.fingerprint or earlier.companions not in ("", self.companions)

    @property
    def sources(self) -> dict[str, Path]:
        """For module:object, the modules that lie in `directory`. An installed one has none."""
        return local_sources(self.name.split(":")[0], self.directory) if self.kind == "object" else {}

    @property
    def revision(self) -> str | None:
        return self.fingerprint if self.kind == "hub" else None


def keep_private() -> None:
    """Turn off the libraries' telemetry and conversion services, also where the caller has imported them first.

    USE_HUB_KERNELS is not set here: the caller's own models would then raise in `train` and `eval`.
    """
    for name in ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "DISABLE_SAFETENSORS_CONVERSION"):
        os.environ[name] = "1"
    if constants := sys.modules.get("huggingface_hub.constants"):
        vars(constants)["HF_HUB_DISABLE_TELEMETRY"] = True
    if disable := getattr(sys.modules.get("onnxruntime"), "disable_telemetry_events", None):
        disable()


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
        return locate_object(name, os.path.abspath(directory))
    if path.exists():
        raise UserError(f"{name} is a file. Give the model's folder, an .onnx file or FILE.py:object.")
    if name.startswith((".", "/", "~")):
        raise UserError(f"There is no model folder {name}.")
    return _locate_on_hub(name)


def locate_file(name: str) -> Location:
    """For data that an attack reads, such as a gazetteer."""
    path = Path(os.path.abspath(os.path.expanduser(name)))
    return Location("file", str(path), sha256(path))


def recheck(location: Location, earlier: Location | None = None) -> None:
    """Refuse a model that is not, on this machine and now, the one that `earlier`, or else `location`, describes."""
    earlier = earlier or location
    if location.kind == "file":
        if locate_file(location.name).differs_from(earlier):
            raise UserError(f"{location.name} has changed since the run began.")
        return
    name = f"spacy:{location.name}" if location.kind == "spacy" else location.name
    if (location if location.kind == "hub" else locate(name, location.directory)).differs_from(earlier):
        raise UserError(f"{location.name} is not the one with which the run began.")


def files_of(location: Location) -> list[Path]:
    """The local files that a model is read from, as far as they are known and still there."""
    path = Path(location.name)
    if location.kind == "object":
        return list(location.sources.values())
    if location.kind == "hub" or not (path.is_absolute() and path.exists()):
        return []
    if location.kind == "onnx":
        with suppress(UserError):  # the graph has been damaged since, and no longer names its weights
            return [*_graph_files(path), *_graph_companions(path)]
        return _graph_files(path)
    if location.kind == "spacy":
        return [file for file in path.rglob("*") if file.is_file()]
    return [path] if location.kind == "file" else _model_files(path)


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
    return Location("onnx", str(path), _digest(_graph_files(path)), companions=_digest(_graph_companions(path)))


def _graph_files(path: Path) -> list[Path]:
    beside = [graph_home(path) / name for name in ("config.json", "tokenizer.json", "vocab.txt")]
    return [*path.parent.glob(f"{path.name}?data"), path, *filter(Path.is_file, beside)]


def _graph_companions(path: Path) -> list[Path]:
    """The rest of the tokenizer, and the files that hold the graph's weights, which it may name as it likes."""
    import onnx
    from onnx.external_data_helper import _get_all_tensors

    try:
        tensors = _get_all_tensors(onnx.load(path, format="protobuf", load_external_data=False))
    except Exception as error:
        raise UserError(f"Cannot load {path}: {describe(error)}") from None
    weights = {path.parent / it.value for tensor in tensors for it in tensor.external_data if it.key == "location"}
    files = weights.union(*map(graph_home(path).glob, _TOKENIZER_FILES))
    return list(filter(Path.is_file, files.difference(_graph_files(path))))


def locate_object(name: str, directory: str) -> Location:
    """The fingerprints cover the source, and not the weights or services that it uses."""
    name, directory = split_object(name, directory)
    module = name.split(":")[0]
    search: list[str] = [directory, *sys.path]
    origin = None
    for part in module.split("."):
        spec = PathFinder.find_spec(part, search)
        origin, search = spec and spec.origin, list((spec and spec.submodule_search_locations) or [])
    if origin is None:  # an import hook provides it, or nothing does
        import_object(name, directory)
        origin = getattr(sys.modules[module], "__file__", None)
    imported = [path for other, path in local_sources(module, directory).items() if other != module]
    return Location("object", name, _digest([Path(origin)] if origin else []), directory, _digest(imported))


def _locate_spacy(name: str, directory: str) -> Location:
    path = Path(os.path.abspath(Path(directory, os.path.expanduser(name))))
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
