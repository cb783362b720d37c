"""From a name or a loaded model to a checked victim, or to its plain twin."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from structattack.engine.errors import UserError, describe, forbid_exit
from structattack.engine.models.base import Model
from structattack.engine.models.checkpoint import load_model
from structattack.engine.victims import paths
from structattack.engine.victims.checkpoint import adopt_checkpoint, load_checkpoint
from structattack.engine.victims.custom import (
    CallableVictim,
    Tagger,
    load_spacy,
    plain_tagger,
    spacy_tagger,
    tag_caller,
)
from structattack.engine.victims.devices import choose_device
from structattack.engine.victims.graph import load_graph
from structattack.engine.victims.locate import Location, keep_private
from structattack.engine.victims.neural import NeuralVictim
from structattack.engine.victims.options import VictimOptions
from structattack.engine.victims.protocol import Plain, Victim
from structattack.engine.victims.sample import BUILT_IN
from structattack.engine.victims.user_code import import_object


@contextmanager
def refusing() -> Iterator[None]:
    """Loading runs the user's model, which may raise anything."""
    try:
        with forbid_exit():
            yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"The victim fails as it is loaded and checked: {describe(error)}") from error


def pick_device(options: VictimOptions) -> torch.device:
    return choose_device(options.device)


@refusing()
def load_victim(location: Location, options: VictimOptions, sample: paths.Sample) -> Victim:
    keep_private()
    if location.kind in ("spacy", "object", "own"):
        return adopt_victim(_load_object(location, options), None, options, sample)
    device = pick_device(options)
    if location.kind == "onnx":
        return _as_asked(
            paths.from_graph(*load_graph(location.name, options, device), options, device, sample), options
        )
    checkpoint = load_checkpoint(location, options)
    if options.backend == "onnx":
        return _as_asked(paths.from_export(checkpoint, location.fingerprint, options, device, sample), options)
    return _as_asked(paths.from_checkpoint(checkpoint, options, device, sample), options)


@refusing()
def adopt_victim(model: Any, tokenizer: Any, options: VictimOptions, sample: paths.Sample) -> Victim:
    """`model` is a transformers model or pipeline, a spaCy pipeline, a callable, or a victim already."""
    keep_private()
    if isinstance(model, NeuralVictim | CallableVictim):
        return model
    if options.backend == "onnx":
        raise UserError("--backend onnx exports a transformers model from the Hub or a folder, and this is neither.")
    model, tokenizer = _unwrapped(model, tokenizer)
    if _is_transformer(model):
        checkpoint = adopt_checkpoint(model, tokenizer, options)
        return _as_asked(paths.from_checkpoint(checkpoint, options, pick_device(options), sample), options)
    return _as_asked(CallableVictim(_checked_tagger(model, options), options), options)


@refusing()
def load_plain(location: Location, options: VictimOptions) -> Plain:
    keep_private()
    device = pick_device(options)
    if location.kind == "onnx":
        graph, vocabulary = load_graph(location.name, options, device)
        return vocabulary.plain(graph.forward)
    if location.kind in ("spacy", "object", "own"):
        model, tokenizer = _unwrapped(_load_object(location, options), None)
        if not _is_transformer(model):
            return plain_tagger(_checked_tagger(model, options), options)
        checkpoint = adopt_checkpoint(model, tokenizer, options)
    else:
        checkpoint = load_checkpoint(location, options)
    checkpoint.model.to(device)
    return checkpoint.vocabulary.plain(checkpoint.forward)


def _load_object(location: Location, options: VictimOptions) -> Any:
    if location.kind == "spacy":
        return load_spacy(location.name, on_gpu=options.device == "cuda")
    if location.kind == "own":
        return load_model(location.name, pick_device(options))
    return import_object(location.name, location.directory)


def _is_transformer(model: Any) -> bool:
    return isinstance(model, torch.nn.Module) and hasattr(getattr(model, "config", None), "id2label")


def _unwrapped(model: Any, tokenizer: Any) -> tuple[Any, Any]:
    if type(model).__module__.startswith("transformers.pipelines"):
        return model.model, model.tokenizer if tokenizer is None else tokenizer
    if isinstance(model, Model):
        if model.config.task != "ner":
            raise UserError("The victim is a parser or a POS tagger. Pass --attack substitute or --attack fgsm.")
        return lambda sentences: [found.tags for found in model.predict(sentences)], None
    return (spacy_tagger(model) if type(model).__module__.startswith("spacy.") else model), tokenizer


def _checked_tagger(tagger: Tagger, options: VictimOptions) -> Tagger:
    try:
        plain_tagger(tagger, replace(options, max_length=None)).predict(BUILT_IN[0])
    except Exception as error:
        raise UserError(
            f"{options.victim} must take a list of word lists and return a list of entity tags for each, but on a "
            f"first sentence: {describe(error)}"
        ) from error
    tag_caller(tagger, options).check_repeatable()
    return tagger


def _as_asked(victim: Victim, options: VictimOptions) -> Victim:
    if options.precision in ("int8", "fp16") and (victim.screen is None or victim.screen.name != options.precision):
        raise UserError(
            f"--precision {options.precision} is not possible for {options.victim} here: int8 needs a CPU with VNNI "
            "and a stock transformers model; fp16 needs a GPU and a model that does not overflow."
        )
    return victim
