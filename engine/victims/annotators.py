"""Parsers and POS taggers, as victims or as references: our own models, callables, spaCy, transformers and ONNX."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from structattack.engine.data.sentence import Sentence
from structattack.engine.errors import ModelFailure, UserError, describe, forbid_exit
from structattack.engine.models.base import Model
from structattack.engine.models.checkpoint import load_model
from structattack.engine.victims import paths
from structattack.engine.victims.calling import Caller
from structattack.engine.victims.checkpoint import load_checkpoint
from structattack.engine.victims.custom import load_spacy, spacy_docs
from structattack.engine.victims.graph import load_graph
from structattack.engine.victims.load import pick_device, refusing
from structattack.engine.victims.locate import Location, keep_private
from structattack.engine.victims.neural import NeuralVictim
from structattack.engine.victims.options import VictimOptions
from structattack.engine.victims.sample import BUILT_IN
from structattack.engine.victims.user_code import import_object
from structattack.engine.victims.vocabulary import Vocabulary

Annotate = Callable[[list[list[str]]], list[Sentence]]
_BATCH_WORDS = 4096  # in a call to a callable


class Annotator:
    """`annotate` fills `heads` and perhaps `relations`, or `pos`; neither for a sentence past the model's limit."""

    gives = frozenset({"annotate"})
    screen, depth, divisible = None, 1, False

    def __init__(self, annotate: Annotate, path: str, device: str) -> None:
        self._annotate, self._path, self._device = annotate, path, device
        self.tokens: dict[str, int] = Counter()
        probe = annotate([BUILT_IN[1]])[0]
        self.task = "parse" if probe.heads is not None else "pos"

    def annotate(self, sentences: list[list[str]]) -> list[Sentence]:
        self.tokens["exact"] += sum(map(len, sentences))
        return self._annotate(sentences)

    def confirm(self, annotated: list[Sentence]) -> list[Sentence]:
        """The answers for the same sentences, each alone. Those of this model do not depend on the batch."""
        return annotated

    def describe(self) -> dict[str, Any]:
        return {"device": self._device, "path": self._path, "task": self.task}


class CallableAnnotator(Annotator):
    """Nothing is known of how it batches, so its answer for a sentence alone is the truth."""

    def __init__(self, annotate: Annotate, path: str) -> None:
        self._caller = Caller(annotate, _BATCH_WORDS)
        super().__init__(self._caller.batched, path, "its own")
        self._caller.check_repeatable()

    def confirm(self, annotated: list[Sentence]) -> list[Sentence]:
        confirmed = [self.annotate([it.tokens])[0] for it in annotated]
        for batched, alone in zip(annotated, confirmed, strict=True):
            if batched != alone:
                self._caller.require_repeatable(alone.tokens, alone)
        return confirmed


class OwnAnnotator(Annotator):
    gives = frozenset({"annotate", "gradients"})

    def __init__(self, model: Model) -> None:
        super().__init__(model.predict, f"{model.config.arch}, fp32", str(model.device))
        self._model = model
        self.words, self.word_id = model.vocabulary.words, model.vocabulary.word_id
        self.vectors = model.word_vectors()

    def gradients(self, annotated: list[Sentence]) -> list[Tensor]:
        """Of the loss, with respect to each word's row of `vectors`."""
        return self._model.word_gradients(annotated)


@refusing()
def load_annotator(location: Location, options: VictimOptions, sample: paths.Sample) -> Annotator:
    keep_private()
    device, options = pick_device(options), replace(options, precision="fp32")
    if location.kind == "own":
        return adopt_annotator(load_model(location.name, device), options.victim)
    if location.kind == "spacy":
        return adopt_annotator(load_spacy(location.name, on_gpu=options.device == "cuda"), options.victim, options.task)
    if location.kind == "object":
        return adopt_annotator(import_object(location.name, location.directory), options.victim, options.task)
    options = replace(options, task="pos")
    if location.kind == "onnx":
        graph, vocabulary = load_graph(location.name, options, device)
        return _neural(paths.from_graph(graph, _opaque(vocabulary), options, device, sample), vocabulary)
    checkpoint = load_checkpoint(location, options)
    blank = replace(checkpoint, vocabulary=_opaque(checkpoint.vocabulary))
    return _neural(paths.from_checkpoint(blank, options, device, sample), checkpoint.vocabulary)


@forbid_exit()
def adopt_annotator(model: Any, name: str = "The victim", task: str = "auto") -> Annotator:
    """`model` is one of our own, a spaCy pipeline or a callable."""
    if isinstance(model, Annotator):
        return model
    if isinstance(model, Model):
        if model.config.task == "ner":
            raise UserError(f"{name} finds entities, and this attack is for parsers and POS taggers.")
        return OwnAnnotator(model)
    is_spacy = type(model).__module__.startswith("spacy.")
    try:
        annotate = _spacy(model, task) if is_spacy else _callable(model)
        return CallableAnnotator(annotate, "spaCy" if is_spacy else "callable")
    except ModelFailure as error:
        raise UserError(
            f"{name} must take a list of word lists and return, for each, its tags, its heads, or a dict of "
            f"heads and relations, but on a first sentence: {describe(error)}"
        ) from error


def _opaque(vocabulary: Vocabulary) -> Vocabulary:
    """Parts of speech are never spans, so the entity decoder is told nothing of them."""
    return replace(vocabulary, labels=["O"] * len(vocabulary.labels))


def _neural(victim: NeuralVictim, vocabulary: Vocabulary) -> Annotator:
    def annotate(sentences: list[list[str]]) -> list[Sentence]:
        found, pool = [Sentence(words) for words in sentences], victim.encode(sentences)
        sizes = pool.sizes
        fitting = [sentence for sentence, size in zip(found, sizes, strict=True) if size <= pool.limit]
        if fitting:
            best, labels = victim.logits([sentence.tokens for sentence in fitting], victim.exact).max(1)
            if not torch.isfinite(best).all():
                raise FloatingPointError("the output is not finite")
            for sentence, row in zip(fitting, labels.split([len(it.tokens) for it in fitting]), strict=True):
                sentence.pos = [vocabulary.labels[label] for label in row.tolist()]
        return found

    return Annotator(annotate, victim.exact.name, victim.describe()["device"])


def _spacy(nlp: Any, task: str) -> Annotate:
    def annotated(words: list[str], doc: Any) -> Sentence:
        if not doc.has_annotation("POS" if task == "pos" else "DEP"):
            raise ValueError(f"the pipeline gives no {'parts of speech' if task == 'pos' else 'tree'}; see --task")
        if task == "pos":
            return Sentence(words, pos=[word.pos_ for word in doc])
        heads = [0 if word.head.i == word.i else word.head.i + 1 for word in doc]
        return Sentence(words, heads=heads, relations=[word.dep_ for word in doc])

    return lambda sentences: list(map(annotated, sentences, spacy_docs(nlp, sentences)))


def _callable(function: Callable[[list[list[str]]], Any]) -> Annotate:
    def annotate(sentences: list[list[str]]) -> list[Sentence]:
        answers = list(function([list(words) for words in sentences]))
        if len(answers) != len(sentences):
            raise ValueError(f"it gave {len(answers)} answers for {len(sentences)} sentences")
        return list(map(_sentence, sentences, answers))

    return annotate


def _sentence(words: list[str], answer: Any) -> Sentence:
    items, relations = (answer["heads"], answer.get("relations")) if isinstance(answer, Mapping) else (answer, None)
    items = items.tolist() if hasattr(items, "tolist") else list(items)
    if len(items) != len(words) or (relations is not None and len(relations) != len(words)):
        raise ValueError(f"it gave {len(items)} answers for {len(words)} words")
    if all(isinstance(item, str) for item in items):
        return Sentence(words, pos=list(map(str, items)))
    if not all(isinstance(item, Integral) and 0 <= int(item) <= len(words) for item in items):
        raise ValueError(f"heads must be whole numbers from 0, the root, to {len(words)}; it gave {items}")
    return Sentence(words, heads=list(map(int, items)), relations=None if relations is None else list(relations))
