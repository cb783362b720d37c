"""Parsers in batches against the same parsers one sentence at a time.

python -m structattack.bench.parsers TREEBANK MODEL...
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from structattack.bench.script import run_script
from structattack.engine.data.options import ReadOptions
from structattack.engine.data.sentence import Sentence
from structattack.engine.errors import UserError
from structattack.engine.models.checkpoint import load_model
from structattack.engine.training.corpus import read_corpus
from structattack.engine.training.supervised import score

_WARM_UP = 20  # sentences


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float


@dataclass(frozen=True)
class ParserTiming:
    arch: str
    scores: dict[str, float]
    batched: Timing
    single: Timing
    differing: int  # sentences whose heads or relations are not the same both ways


def _timed(parse: Callable[[], list[Sentence]]) -> tuple[list[Sentence], Timing]:
    wall, cpu = time.perf_counter(), time.process_time()
    return parse(), Timing(time.perf_counter() - wall, time.process_time() - cpu)


def time_parser(folder: Path, gold: Sequence[Sentence], device: str = "cpu") -> ParserTiming:
    """From words to heads and relations, in fp32. Each way gets a freshly loaded model and one pass."""
    words = [sentence.tokens for sentence in gold]
    batched, single = load_model(folder, device), load_model(folder, device)
    if batched.config.task != "parse":
        raise UserError(f"{folder}: holds a tagger, not a parser")
    for model in (batched, single):
        model.predict(words[:_WARM_UP])
    together, batched_time = _timed(lambda: batched.predict(words))
    apart, single_time = _timed(lambda: [single.predict([sentence])[0] for sentence in words])
    differing = sum(a != b for a, b in zip(together, apart, strict=True))
    return ParserTiming(batched.config.arch, score("parse", gold, together), batched_time, single_time, differing)


def main(treebank: Path, models: list[Path], device: str = "cpu", cpu_time: bool = False) -> None:
    """Print sentences a second, by the wall clock or with --cpu-time by the process's CPU time."""
    corpus = read_corpus(treebank, ReadOptions())
    corpus.require("parse")
    count = len(corpus.sentences)

    def seconds(timing: Timing) -> float:
        return timing.cpu_seconds if cpu_time else timing.seconds

    print(f"{count} sentences on {device}, threads: {torch.get_num_threads()}, {'CPU' if cpu_time else 'wall'} time")
    print(f"{'parser':10}{'UAS':>7}{'LAS':>7}{'batched/s':>11}{'single/s':>10}{'ratio':>7}{'differing':>11}")
    total = 0.0
    for folder in models:
        result = time_parser(folder, corpus.sentences, device)
        batched, single = seconds(result.batched), seconds(result.single)
        total += batched
        print(
            f"{result.arch:10}{100 * result.scores['uas']:7.2f}{100 * result.scores['las']:7.2f}"
            f"{count / batched:11.0f}{count / single:10.0f}{single / batched:7.1f}{result.differing:11}"
        )
    print(f"{'together':24}{count / total:11.0f}")


if __name__ == "__main__":
    run_script(main)
