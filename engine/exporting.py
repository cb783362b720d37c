"""Turning a run's examples into training data."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import orjson

from structattack.engine.attacks.options import AttackOptions
from structattack.engine.data.detect import detect
from structattack.engine.data.files import suffix, user_path
from structattack.engine.data.options import ExportOptions, ReadOptions
from structattack.engine.data.output import require_not_input
from structattack.engine.data.sentence import Row, Sentence
from structattack.engine.data.source import Source, sha256
from structattack.engine.data.treebank_edits import edit_treebank
from structattack.engine.data.writers import Provenance, open_writer, output_format
from structattack.engine.errors import UserError
from structattack.engine.runtime.folder import is_run, read_manifest, read_results, reserved_paths
from structattack.engine.runtime.manifest import input_files, public_name

_DEFAULTS = ExportOptions()


@dataclass
class ExportCounts:
    """Sentences written, and sentences left out by cause."""

    examples: int = 0
    originals: int = 0
    unlabelled: int = 0  # left out: an edit broke a gold entity, or an original has no labels at all
    predicted: int = 0  # left out: only the victim's labels, and no `allow_predicted`
    duplicates: int = 0  # left out by `dedupe`

    @property
    def written(self) -> int:
        return self.examples + self.originals

    def causes(self) -> dict[str, int]:
        return {
            "that have no right labels": self.unlabelled,
            "with only the victim's own labels (--allow-predicted keeps them)": self.predicted,
            "duplicates": self.duplicates,
        }

    def __str__(self) -> str:
        left_out = ", ".join(f"{count:,} {cause}" for cause, count in self.causes().items() if count)
        originals = f" and {self.originals:,} originals" if self.originals else ""
        return f"{self.examples:,} examples{originals}" + (f"; left out {left_out}" if left_out else "")


def export(run: str | Path, to: str | Path, options: ExportOptions = _DEFAULTS) -> ExportCounts:
    """Write the examples of the run folder `run` to the file `to`. On any error, `to` is left as it was."""
    manifest, path = read_manifest(run), user_path(to)
    require_not_input([path], input_files(manifest), "Export to another file.")
    _require_outside_runs(path)
    keeps_trees = output_format(path, options) == "conllu"
    if not keeps_trees and AttackOptions(manifest["options"]["attack"]).on_structure:
        raise UserError(f"{to}: only CoNLL-U holds trees and parts of speech; export to a .conllu file")
    counts = ExportCounts()
    original, original_index = None, None
    with ExitStack() as stack:
        writer = stack.enter_context(open_writer(path, options))
        source = _treebank_source(manifest) if keeps_trees else None
        inputs = enumerate(stack.enter_context(source)) if source else None
        for result, sentence, provenance in labelled_sentences(run, options, counts):
            if inputs is not None and ("task" not in result or provenance.label_source == "gold"):
                if original is None or original_index != result["index"]:
                    original, original_index = _original(inputs, result), result["index"]
                sentence = _with_tree(sentence, original, provenance)
            writer.write(sentence, provenance)
            counts.examples += bool(provenance.attack)
            counts.originals += not provenance.attack
        if not counts.written or (counts.predicted and not counts.examples):
            raise UserError(f"{run}: nothing to export: {counts}")
    return counts


def _require_outside_runs(path: Path) -> None:
    """An export may lie in a run's folder, but not among the run's own files."""
    real = Path(os.path.realpath(path))
    for folder in real.parents:
        if any(map(real.is_relative_to, reserved_paths(folder))) and is_run(folder):
            raise UserError(f"{path}: would be among the files of the run {folder}; export to another file")


def labelled_sentences(
    run: str | Path, options: ExportOptions, left_out: ExportCounts
) -> Iterator[tuple[dict[str, Any], Sentence, Provenance]]:
    """The sentences of a run that are fit to learn from, each with its result row. The others are counted."""
    manifest = read_manifest(run)
    settings = manifest["options"]
    names = [public_name(name or "", manifest) for name in (settings["attack"], settings["victim"]["victim"])]
    seen: set[bytes] = set()
    for result in read_results(run):
        for sentence, provenance in _sentences(result, options.with_originals, *names):
            if not (sentence.tags or sentence.heads or sentence.pos):
                left_out.unlabelled += 1
            elif provenance.label_source not in ("gold", "references") and not options.allow_predicted:
                left_out.predicted += 1
            elif options.dedupe and not _is_new(sentence.tokens, seen):
                left_out.duplicates += 1
            else:
                yield result, sentence, provenance


def _sentences(
    result: dict[str, Any], original: bool, attack: str, victim: str
) -> Iterator[tuple[Sentence, Provenance]]:
    index, id = result["index"], result.get("id")
    source_id = id if isinstance(id, str) else "" if id is None else orjson.dumps(id).decode()
    if original and result.get("tokens"):
        gold = result.get("gold")
        labels, relations = gold or result.get("predicted"), result.get("gold_relations" if gold else "relations")
        sentence = _labelled(result, result.get("task"), labels, relations, str(index))
        yield sentence, Provenance(index, source_id, "gold" if gold else "predicted", victim="" if gold else victim)
    for number, example in enumerate(result["examples"], 1):
        sentence = _labelled(
            example, result.get("task"), example.get("labels"), example.get("label_relations"), f"{index}-{number}"
        )
        entity, criterion = example.get("entity") or [], example.get("criterion") or 0
        labels_from = example.get("label_source") or ""
        yield sentence, Provenance(index, source_id, labels_from, attack, victim, example["edits"], entity, criterion)


def _labelled(row: dict[str, Any], task: str | None, labels: Any, relations: Any, id: str) -> Sentence:
    sentence = Sentence(row["tokens"], id=id, text=row.get("text"))
    if task == "parse":
        return replace(sentence, heads=labels, relations=relations)
    return replace(sentence, pos=labels) if task == "pos" else replace(sentence, tags=labels)


def _is_new(tokens: list[str], seen: set[bytes]) -> bool:
    before = len(seen)
    seen.add(hashlib.blake2b(orjson.dumps(tokens), digest_size=15).digest())
    return len(seen) > before


def _treebank_source(manifest: dict[str, Any]) -> Source | None:
    """The run's input, if it has trees, which results do not repeat."""
    options = ReadOptions(**manifest["options"]["read"])

    def is_treebank(path: Path) -> bool:
        try:
            return suffix(path) == ".conllu" or detect(path, options).format == "conllu"
        except UserError:
            return options.format == "conllu"

    if not any(is_treebank(Path(name)) for name in manifest["data"]):
        return None
    for name, digest in manifest["data"].items():
        if not os.path.isfile(name) or sha256(Path(name)) != digest:
            raise UserError(
                f"{name}: changed or moved since the run, and its trees are needed; restore it, or export to "
                "another format than CoNLL-U"
            )
    return Source(list(manifest["data"]), options)


def _original(inputs: Iterator[tuple[int, Row]], result: dict[str, Any]) -> Sentence:
    row = next((row for index, row in inputs if index == result["index"]), None)
    if not isinstance(row, Sentence) or row.tokens != result["tokens"]:
        raise UserError(f"row {result['index']}: the input no longer reads as it did in the run; run the attack again")
    return row


def _with_tree(sentence: Sentence, original: Sentence, provenance: Provenance) -> Sentence:
    if original.conllu is None:
        return sentence
    edited = edit_treebank(original, provenance.edits)
    if edited.tokens != sentence.tokens:
        raise UserError(f"row {provenance.source_index}: an example's edits do not give its words")
    return replace(edited, tags=sentence.tags, id=sentence.id)
