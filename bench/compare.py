"""The engine beside its baselines, on the same sentences in one run."""

import random
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import orjson

from structattack.bench.contestants import Entry, Measurement, in_fresh_process, measure
from structattack.bench.options import CONTESTANTS, BenchOptions
from structattack.engine.attacks.options import AttackOptions
from structattack.engine.data.options import ReadOptions
from structattack.engine.data.sentence import Sentence
from structattack.engine.data.source import Source
from structattack.engine.errors import UserError
from structattack.engine.victims.options import VictimOptions


def draw(data: list[str], read: ReadOptions, count: int, seed: int) -> list[Sentence]:
    """A seeded sample of the valid sentences, by reservoir."""
    rng, sample = random.Random(seed), list[Sentence]()
    with Source(data, read) as source:
        for seen, sentence in enumerate(row for row in source if isinstance(row, Sentence)):
            if seen < count:
                sample.append(sentence)
            elif (slot := rng.randrange(seen + 1)) < count:
                sample[slot] = sentence
    if not sample:
        raise UserError(f"{', '.join(data)} holds no valid sentence.")
    rng.shuffle(sample)
    return sample


def write_sentences(sentences: Iterable[Sentence], path: Path) -> None:
    with path.open("wb") as file:
        for sentence in sentences:
            row = {"tokens": sentence.tokens} | ({"tags": sentence.tags} if sentence.tags else {})
            file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))


def bench(
    data: list[str],
    victim: VictimOptions,
    attack: AttackOptions,
    options: BenchOptions,
    read: ReadOptions,
    notify: Callable[[str], None],
) -> list[dict[str, Any]]:
    if attack.attack != "viba" or attack.budget is not None:
        raise UserError("The baselines run ViBA with no budget; leave out --attack and --budget.")
    sample = draw(data, read, options.sentences, attack.seed)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sample.jsonl")
        write_sentences(sample, path)
        entries = [Entry(letter, path, len(sample), victim, attack) for letter in sorted(set(options.contestants))]
        return compare(entries, notify)


def compare(entries: list[Entry], notify: Callable[[str], None]) -> list[dict[str, Any]]:
    """One row an entry. Speed-ups and verdicts are against the first, over the sentences that both ran."""
    measurements = []
    for entry in entries:
        notify(f"({entry.contestant}) {CONTESTANTS[entry.contestant]}: {entry.sentences:,} sentences")
        measurements.append(measure(entry))
    ceilings = in_fresh_process(_ceilings, entries[0].victim)
    return [_row(entry, own, measurements[0], ceilings) for entry, own in zip(entries, measurements, strict=True)]


def _ceilings(victim: VictimOptions) -> dict[str, float]:
    from structattack.bench.ceiling import token_ceilings

    return token_ceilings(victim)


def _row(entry: Entry, own: Measurement, first: Measurement, ceilings: dict[str, float]) -> dict[str, Any]:
    rate, examples = len(own.verdicts) / own.seconds, sum(count for _, count in own.verdicts)
    replayed, tried = own.replayed or (0, 0)
    products = sum(count / ceilings[name] for name, count in own.tokens.items()) if ceilings else None
    return {
        "contestant": entry.contestant,
        "name": CONTESTANTS[entry.contestant],
        "sentences": len(own.verdicts),
        "seconds": own.seconds,
        "sentences_per_second": rate,
        "speedup": rate * first.seconds / len(first.verdicts),
        "examples_per_second": (examples - (tried - replayed)) / own.seconds,
        "replayed": own.replayed,
        "queries": own.queries,
        "tokens": own.tokens,
        "peak_bytes": own.peak_bytes,
        "startup_seconds": own.startup,
        "share_of_product_rate": products and products / own.seconds,
        "disagreements": sum(mine != theirs for mine, theirs in zip(own.verdicts, first.verdicts, strict=False)),
        "path": own.path,
    }
