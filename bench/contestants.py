"""Time one contestant. Each runs in a fresh process, so that its start-up and peak memory are its own."""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from structattack.engine.attacks.options import AttackOptions
from structattack.engine.data.sentence import Sentence
from structattack.engine.data.source import Source
from structattack.engine.errors import UserError
from structattack.engine.victims.locate import locate
from structattack.engine.victims.options import VictimOptions

_BATCH_TOKENS = {"cpu": 2048, "cuda": 32768}


@dataclass(frozen=True)
class Entry:
    contestant: str
    data: Path  # every row is valid
    sentences: int  # the first so many
    victim: VictimOptions
    attack: AttackOptions
    verified_rows: int | None = None  # of the engine's; by default all


@dataclass
class Measurement:
    startup: float
    seconds: float
    verdicts: list[tuple[str, int]]  # each sentence's status and number of examples
    queries: int
    tokens: dict[str, int]  # by precision
    peak_bytes: int = field(default_factory=lambda: peak_memory())
    replayed: tuple[int, int] | None = None  # the engine's examples that replayed, of those tried
    path: dict[str, Any] = field(default_factory=dict)


def peak_memory() -> int:
    status = Path("/proc/self/status")  # on Linux, getrusage reports the parent's peak if that is higher
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def measure(entry: Entry) -> Measurement:
    return in_fresh_process(_engine if entry.contestant == "d" else _baseline, entry)


def _engine(entry: Entry) -> Measurement:
    began = time.perf_counter()
    from structattack.engine import RunOptions, read_results, run

    with tempfile.TemporaryDirectory() as out:
        summary = run(entry.data, entry.victim, entry.attack, RunOptions(out, limit=entry.sentences)).summary
        seconds, peak = summary["seconds"]["attack"], peak_memory()
        startup, worker = time.perf_counter() - began - seconds, summary["workers"][0]
        verdicts = [(row["status"], len(row["examples"])) for row in read_results(out)]
        tokens = {worker["screen"] if kind == "screen" else "fp32": n for kind, n in summary["tokens"].items()}
        return Measurement(startup, seconds, verdicts, summary["queries"], tokens, peak, _replay(entry, out), worker)


def _replay(entry: Entry, out: str) -> tuple[int, int] | None:
    from structattack.engine import verify

    if entry.verified_rows == 0:
        return None
    outcome = verify(out, device=entry.victim.device, trust_model=entry.victim.trust_model, rows=entry.verified_rows)
    return outcome.examples - len(outcome.failures), outcome.examples


def _baseline(entry: Entry) -> Measurement:
    began = time.perf_counter()
    from structattack.bench.baselines import PaddedTagger, exhaustive, sequential
    from structattack.engine.victims.checkpoint import load_checkpoint
    from structattack.engine.victims.graph import Graph
    from structattack.engine.victims.graph_export import exported
    from structattack.engine.victims.load import pick_device

    location, device = locate(entry.victim.victim), pick_device(entry.victim)
    if location.kind not in ("hub", "folder"):
        raise UserError("The baselines need a transformers model. For this victim, pass --contestants d.")
    checkpoint = load_checkpoint(location, entry.victim)
    vocabulary, lengths = checkpoint.vocabulary, []
    if entry.contestant == "b":
        forward = Graph(exported(checkpoint, location.fingerprint), device, vocabulary.tokenizer.pad_token_id).forward
    else:
        checkpoint.model.to(device)
        forward = checkpoint.forward

    def counted(inputs: dict[str, list[int]]) -> Any:
        lengths.append(len(inputs["input_ids"]))
        return forward(inputs)

    with Source([entry.data]) as source:
        sentences = [row.tokens for row in islice(source, entry.sentences) if isinstance(row, Sentence)]
    plain, half = vocabulary.plain(counted), entry.contestant == "c" and device.type == "cuda"
    if half:
        checkpoint = replace(checkpoint, model=checkpoint.model.half())
    plain.predict(sentences[0])  # first calls set up libraries, which is start-up
    lengths.clear()

    started = time.perf_counter()
    if entry.contestant == "c":
        tagger = PaddedTagger(checkpoint, _BATCH_TOKENS[device.type])
        verdicts = list(exhaustive(sentences, tagger, vocabulary.mask_word, entry.attack))
        queries, tokens = tagger.queries, tagger.tokens
    else:
        verdicts = [sequential(words, plain, entry.attack) for words in sentences]
        queries, tokens = len(lengths), sum(lengths)
    seconds = time.perf_counter() - started
    plain_verdicts = [(status, examples) for status, examples in verdicts]
    return Measurement(started - began, seconds, plain_verdicts, queries, {"fp16" if half else "fp32": tokens})
