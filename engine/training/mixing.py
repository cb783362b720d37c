"""Adversarial training: the labelled examples of runs and files, added to the training data."""

import hashlib
import os
import random
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import orjson

from structattack.engine.data.files import user_path
from structattack.engine.data.options import ExportOptions, ReadOptions
from structattack.engine.data.sentence import Sentence, quote
from structattack.engine.data.treebank import tree_fault
from structattack.engine.errors import UserError
from structattack.engine.exporting import ExportCounts, labelled_sentences
from structattack.engine.models.config import Task
from structattack.engine.runtime.folder import MANIFEST
from structattack.engine.training.corpus import Corpus, read_corpus
from structattack.engine.training.options import TrainOptions

_LABELS = {"parse": "heads", "pos": "pos", "ner": "tags"}


@dataclass
class MixCounts(ExportCounts):
    on_dev: int = 0  # left out: made from a training sentence, but it or that sentence is in dev too
    unsampled: int = 0  # left out by `max_mixed`

    def causes(self) -> dict[str, int]:
        return super().causes() | {"that the dev set holds too": self.on_dev, "past --max-mixed": self.unsampled}


@dataclass
class Mixture:
    sentences: list[Sentence] = field(default_factory=list)
    counts: MixCounts = field(default_factory=MixCounts)

    @property
    def fingerprint(self) -> str | None:
        """Of what is learnt from, so that moving a run does not bar a resume, and extending it does."""
        rows = [(it.tokens, it.tags, it.pos, it.heads, it.relations) for it in self.sentences]
        return hashlib.sha256(orjson.dumps(rows)).hexdigest() if rows else None


def read_mixture(task: Task, training: Corpus, dev: Corpus, options: TrainOptions, reading: ReadOptions) -> Mixture:
    """Examples that overlap dev are refused, unless they come from `training`: those are left out and counted.

    Treebanks repeat sentences such as "Thanks ." across their splits, and an edit can hit on one by chance.
    """
    mixture = Mixture()
    trained, held_out = ({tuple(it.tokens) for it in corpus.sentences} for corpus in (training, dev))
    kept, counts = mixture.sentences, mixture.counts
    for name in options.mix or ():
        before = len(kept)
        is_run = os.path.isfile(user_path(name) / MANIFEST)
        for sentence, source in _of_run(name, task, options, counts) if is_run else _of_file(name, task, reading):
            shared = held_out.intersection((tuple(source), tuple(sentence.tokens)))
            if not shared:
                kept.append(sentence)
            elif tuple(source) in trained:
                counts.on_dev += 1
            else:
                raise UserError(
                    f"{sentence.place}: overlaps the dev set in {quote(' '.join(min(shared)))}, so dev scores would "
                    "mean nothing; mix in examples made from the training data or from other text"
                )
        counts.examples = len(kept)
        if len(kept) == before:
            raise UserError(f"--mix {name} adds nothing to learn from: {counts}")
    if options.max_mixed is not None and len(kept) > options.max_mixed:
        chosen = sorted(random.Random(options.seed).sample(range(len(kept)), options.max_mixed))
        mixture.sentences = [kept[index] for index in chosen]
        counts.examples, counts.unsampled = len(chosen), len(kept) - len(chosen)
    return mixture


def _of_run(run: str, task: Task, options: TrainOptions, counts: MixCounts) -> Iterator[tuple[Sentence, list[str]]]:
    """Each example, and the words that it was made from."""
    exporting = ExportOptions(allow_predicted=options.allow_predicted)
    for result, sentence, _ in labelled_sentences(run, exporting, counts):
        if getattr(sentence, _LABELS[task]) is None:
            raise UserError(f"--mix {run}: its task is {result.get('task', 'ner')}, and this training's is {task}")
        if sentence.heads and tree_fault(sentence.heads):  # a reference that is a callable may give any heads
            counts.unlabelled += 1
        else:
            yield replace(sentence, file=run, line=result["index"]), result["tokens"]


def _of_file(path: str, task: Task, reading: ReadOptions) -> Iterator[tuple[Sentence, list[str]]]:
    corpus = read_corpus(path, reading)
    corpus.require(task)
    return ((sentence, sentence.tokens) for sentence in corpus.sentences)
