"""What a run is a run of: its input, victim and attack, as manifest.json records them."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import asdict
from importlib import metadata
from pathlib import Path, PurePath
from typing import Any

import orjson

from structattack.engine.attacks.options import AttackOptions
from structattack.engine.attacks.registry import make_attack
from structattack.engine.data.options import ReadOptions
from structattack.engine.data.source import Source
from structattack.engine.option import flag
from structattack.engine.runtime.folder import is_run, read_manifest
from structattack.engine.runtime.job import Job
from structattack.engine.victims.locate import Location, files_of, recheck, tokenizer_fingerprint
from structattack.engine.victims.options import MACHINE_OPTIONS, VictimOptions

Manifest = dict[str, Any]

_LIBRARIES = ("structattack", "torch", "transformers", "tokenizers", "numpy")


def new_manifest(job: Job, source: Source, read: ReadOptions) -> Manifest:
    """All but the workers, which have not started yet."""
    victim = {name: value for name, value in asdict(job.victim).items() if name not in MACHINE_OPTIONS}
    manifest = {
        "options": {
            "attack": job.attack.attack,
            "search": job.attack,
            "victim": victim | {"victim": job.location and job.location.name},
            "read": read,
        },
        "data": source.fingerprint(),
        "victim": job.location and job.location.fingerprint,
        "beside": {"tokenizer": tokenizer_fingerprint(job.victim.tokenizer)}
        | {role: other.fingerprint for role, other in job.beside.items()},
        "location": job.location,
        "locations_beside": job.beside,
        "attack_source": job.attack_source,
        "directory": job.directory,
        "versions": {name: _version(name) for name in _LIBRARIES},
    }
    return orjson.loads(orjson.dumps(manifest))  # as a later call will read it


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def locations(manifest: Manifest) -> dict[str, Location]:
    """By role: the victim, the source of a user's own attack, and the models beside the victim."""
    found = {"victim": manifest["location"], "attack": manifest.get("attack_source"), **manifest["locations_beside"]}
    return {role: Location(**location) for role, location in found.items() if location}


def attack_of(manifest: Manifest) -> tuple[AttackOptions, Any]:
    """A run's attack and its options. A user's own is checked to have the same source."""
    if source := locations(manifest).get("attack"):
        recheck(source)
    options = AttackOptions(**manifest["options"]["search"])
    return options, make_attack(options, manifest["directory"])


def input_files(manifest: Manifest) -> Iterator[str | Path]:
    """The data, and the files of every model."""
    yield from manifest["data"]
    for location in locations(manifest).values():
        yield from files_of(location)


def default_options() -> dict[str, Any]:
    """By name, as a manifest gives them back."""
    return orjson.loads(orjson.dumps(asdict(VictimOptions()) | asdict(AttackOptions()) | asdict(ReadOptions())))


def flat_options(options: dict[str, Any]) -> dict[str, Any]:
    """A manifest's options by name. One that did not exist when it was written counts as its default."""
    return default_options() | options["victim"] | options["search"] | options["read"]


def public_name(name: str, manifest: Manifest) -> str:
    """Pages and exports get passed on, so there a path keeps only its last part. A Hub name only looks like a path."""
    on_hub = any(location.kind == "hub" and location.name == name for location in locations(manifest).values())
    return name if on_hub else PurePath(name).name or name


def differences(old: Manifest, new: Manifest) -> Iterator[str]:
    """In words, whatever makes `new` another run than `old`."""
    for path in old["data"] | new["data"]:
        if path not in old["data"] or path not in new["data"]:
            yield f"input {path} is {'new' if path in new['data'] else 'missing'}"
        elif old["data"][path] != new["data"][path]:
            yield f"input {path} has changed"
    if old["data"] == new["data"] and list(old["data"]) != list(new["data"]):
        yield "the input files are in another order"
    before, after = flat_options(old["options"]), flat_options(new["options"])
    for name, value in after.items():
        if before.get(name, value) != value:
            yield f"{flag(name)} was {before[name]} and is now {value}"
    if old["beside"].get("tokenizer") != new["beside"]["tokenizer"]:
        yield "the tokenizer has changed"
    earlier = locations(old)
    for role, now in locations(new).items():
        if role not in earlier or before.get(role) != after.get(role):
            continue  # its option says so
        if _is_namesake(now, earlier[role]):
            yield f"the {role} {now.name} was in {earlier[role].directory} and is now in {now.directory}"
        elif now.differs_from(earlier[role]):
            yield f"the {role} has changed" if role in new["beside"] else f"the {role} {now.name} has changed"


def _is_namesake(location: Location, earlier: Location) -> bool:
    """The same source in another folder is another model, since it may load the weights that lie beside it."""
    return location.directory != earlier.directory and bool(location.sources)


def fingerprints_suffice(old: Manifest, new: Manifest) -> bool:
    """Whether equal fingerprints prove that the models, the attack and their libraries are the same as before."""
    victim = new["options"]["victim"]
    runs_own_code = victim["trust_model"] or any(it.kind in ("object", "spacy") for it in locations(new).values())
    tokenizer_on_hub = victim["tokenizer"] and not new["beside"]["tokenizer"]
    return not (runs_own_code or tokenizer_on_hub) and old["versions"] == new["versions"]


def default_folder(data: list[str | Path], manifest: Manifest) -> Path:
    """Options at their defaults are left out of the name, so a new option renames no folder."""
    defaults, paths = default_options(), [os.path.abspath(path) for path in data]
    options = flat_options(manifest["options"])
    given = {name: value for name, value in options.items() if value not in (defaults[name], None)}

    def named(*more: str) -> Path:
        digest = hashlib.sha256(orjson.dumps([paths, given, *more], option=orjson.OPT_SORT_KEYS)).hexdigest()
        names = Path(paths[0]).name.split(".")[0], options["attack"].rpartition(":")[2], digest[:8]
        return Path("runs", re.sub(r"[^\w.]+", "-", "-".join(names)).strip("-"))

    victim = locations(manifest).get("victim")
    if victim is None or victim.directory in ("", manifest["directory"]):
        return named()
    # A victim's module in another folder adds that folder to the name, unless version 0.1.0 began the run without it.
    begun = is_run(named()) and (read_manifest(named())["location"] or {}).get("directory") == victim.directory
    return named() if begun else named(victim.directory)
