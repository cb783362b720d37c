"""RockNER or CLARE in the engine against its one-at-a-time form: python -m structattack.bench.attackers FILE"""

import os
import random
import time
from dataclasses import asdict, dataclass
from typing import Annotated

import orjson
import torch
import typer

from structattack.bench.compare import draw
from structattack.bench.one_at_a_time import OneAtATime, Verdict
from structattack.bench.script import run_script
from structattack.engine import AttackOptions, ReadOptions, UserError, VictimOptions
from structattack.engine.attacks.results import Result
from structattack.engine.runtime.bundle import ItemStream
from structattack.engine.runtime.driver import InProcess, drive
from structattack.engine.runtime.job import Job, locate_beside
from structattack.engine.victims.locate import locate
from structattack.engine.victims.options import DEFAULT_VICTIM
from structattack.engine.victims.sample import sample_of

_POOL = 100_000  # sentences to draw from


@dataclass(frozen=True)
class Race:
    """Seconds are CPU time, with loading left out."""

    sentences: int
    attacked: int
    successes: int
    strict_successes: int
    engine_seconds: float
    single_seconds: float
    differing: list[int]  # the sentences whose status or example is not the same both ways


def verdict_of(result: Result) -> Verdict:
    return Verdict(result["status"], *(example["tokens"] for example in result["examples"]))


def race(sentences: list[list[str]], victim: VictimOptions, options: AttackOptions, sample: list[list[str]]) -> Race:
    """The screen is calibrated on `sample`."""
    location = locate(victim.victim)
    worker = Job(location, locate_beside(options, location), victim, options, sample, os.getcwd()).start(None)
    began = time.process_time()
    shards = list(drive(ItemStream(iter(sentences), ReadOptions()), InProcess(worker)))
    engine_seconds = time.process_time() - began
    results = [result for shard in shards for result in shard.lines.rows()]

    single = OneAtATime(victim, options)
    single(0, ["."])  # a first call sets up libraries
    began = time.process_time()
    verdicts = [single(index, words) for index, words in enumerate(sentences)]
    single_seconds = time.process_time() - began
    return Race(
        sentences=len(sentences),
        attacked=sum("strict" in result for result in results),
        successes=sum(result["status"] == "success" for result in results),
        strict_successes=sum(result.get("strict", False) for result in results),
        engine_seconds=round(engine_seconds, 2),
        single_seconds=round(single_seconds, 2),
        differing=[i for i, result in enumerate(results) if verdict_of(result) != verdicts[i]],
    )


def main(
    data: str,
    attack: Annotated[str, typer.Option(help="rockner, at the level of the context, or clare.")] = "rockner",
    victim: str = DEFAULT_VICTIM,
    masked_lm: str = AttackOptions.masked_lm,
    sentences: Annotated[int, typer.Option(min=1, help="How many to draw; those with gold tags have an entity.")] = 60,
    most_words: Annotated[int, typer.Option(min=1, help="Draw no longer sentences.")] = 2000,
    characters: bool = False,
    seed: int = 0,
) -> None:
    """Time both forms on one thread and print a line of JSON. Exits with 1 if a verdict differs."""
    if attack not in ("rockner", "clare"):
        raise UserError(f"--attack must be rockner or clare, not {attack!r}.")
    options = AttackOptions(attack, masked_lm=masked_lm, seed=seed, level="context" if attack == "rockner" else "full")
    pool = draw([data], ReadOptions(characters=characters or None), _POOL, seed)
    fit = [it.tokens for it in pool if len(it.tokens) <= most_words and set(it.tags or ()) != {"O"}]
    if not fit:
        raise UserError(f"{data}: no sentence of at most {most_words} words has an entity.")
    torch.set_num_threads(1)
    chosen = random.Random(seed).sample(fit, min(sentences, len(fit)))
    found = race(chosen, VictimOptions(victim, device="cpu"), options, sample_of(pool))
    ratio = round(found.single_seconds / max(found.engine_seconds, 0.01), 2)
    print(orjson.dumps({"attack": attack, **asdict(found), "ratio": ratio}).decode())
    raise typer.Exit(bool(found.differing))


if __name__ == "__main__":
    run_script(main)
