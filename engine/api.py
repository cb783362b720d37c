"""The public functions that work in this process and keep no folder. `runs.run` is the one that does."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

from structattack.engine.attacks.block import Attack
from structattack.engine.attacks.examples import with_list
from structattack.engine.attacks.options import AttackOptions
from structattack.engine.attacks.registry import make_attack
from structattack.engine.attacks.requests import VICTIM
from structattack.engine.attacks.results import Result
from structattack.engine.attacks.structure import StructureAttack
from structattack.engine.data.files import Paths
from structattack.engine.data.options import ReadOptions
from structattack.engine.data.predictions import PredictionWriter, require_one_format
from structattack.engine.data.sentence import Sentence
from structattack.engine.data.source import Source
from structattack.engine.errors import UserError
from structattack.engine.runtime.bundle import Items, ItemStream, KeptStream
from structattack.engine.runtime.driver import InProcess, drive
from structattack.engine.runtime.ensemble import load_beside, victim_roles
from structattack.engine.runtime.job import Job, locate_beside, locate_victim, require_judged
from structattack.engine.runtime.shard import Worker
from structattack.engine.victims.annotators import adopt_annotator
from structattack.engine.victims.load import adopt_victim, load_victim
from structattack.engine.victims.locate import locate
from structattack.engine.victims.options import DEFAULT_VICTIM, VictimOptions
from structattack.engine.victims.protocol import Victim
from structattack.engine.victims.sample import HEAD, sample_of


def load(
    victim: Any = DEFAULT_VICTIM,
    tokenizer: Any = None,
    *,
    options: VictimOptions | None = None,
    sample: Iterable[Any] = (),
) -> Victim:
    """Load and check a victim once, for many calls.

    `victim` is a name as for --victim, `VictimOptions`, a transformers model or pipeline, a spaCy pipeline, or a
    function from a list of word lists to their tags. A loaded model is copied, never changed. `options` says how to
    run it. The precision screen is calibrated on the head of `sample`.
    """
    head = sample_of(Items(0, list(islice(sample, HEAD)), ReadOptions(ignore_gold=True)).rows())
    if isinstance(victim, VictimOptions):
        victim, options = victim.victim, victim
    options = options or VictimOptions()
    if isinstance(tokenizer, str | Path):
        options, tokenizer = replace(options, tokenizer=str(tokenizer)), None
    if isinstance(victim, str | Path):
        return load_victim(locate(str(victim)), replace(options, victim=str(victim)), head)
    name = getattr(victim, "name_or_path", None) or str(getattr(victim, "__name__", "The victim"))
    return adopt_victim(victim, tokenizer, replace(options, victim=name), head)


def attack(
    sentences: Iterable[Any],
    victim: Any = DEFAULT_VICTIM,
    options: AttackOptions | Attack | None = None,
    *,
    tokenizer: Any = None,
    read: ReadOptions | None = None,
) -> Iterator[Result]:
    """One result for each sentence, in order and lazily.

    A sentence is a text, a list of words, or a dict shaped like a JSONL row. `victim` and `tokenizer` are as for
    `load`. `options` may also be an attack of your own.
    """
    options = options or AttackOptions()
    chosen = make_attack(options, os.getcwd()) if isinstance(options, AttackOptions) else options
    return _results(sentences, victim, tokenizer, chosen, read)


def predict(
    sentences: Iterable[Any], victim: Any = DEFAULT_VICTIM, *, tokenizer: Any = None
) -> Iterator[list[str] | None]:
    """Each sentence's tags in IOB2; None for one that is invalid or too long."""
    results = _results(sentences, victim, tokenizer, None, ReadOptions(ignore_gold=True))
    return (result.get("predicted") for result in results)


def predict_files(
    data: Paths, out: BinaryIO, victim: VictimOptions, read: ReadOptions, notify: Callable[[str], None]
) -> tuple[int, int]:
    """Write the input to `out` with predictions, as `structattack predict` does. Counts all rows, and the missed."""
    rows = missed = 0
    with Source(data, read) as source:
        require_one_format(source.formats)
        with Source(data, read) as head:
            worker = Worker({VICTIM: load(victim, sample=head)}, None, [], encode=False)
        stream = KeptStream(source)
        with PredictionWriter(out) as writer:
            for shard in drive(stream, InProcess(worker)):
                results = iter(shard.results)
                for chunk in stream.release(shard.rows):
                    writer.write(chunk, [result.get("predicted") for result in islice(results, len(chunk))])
                rows += shard.rows
                for result in shard.results:
                    if "predicted" not in result:
                        missed += 1
                        notify(result["reason"])
    return rows, missed


def _results(
    sentences: Iterable[Any],
    victim: Any,
    tokenizer: Any,
    chosen: Attack | StructureAttack | None,
    read: ReadOptions | None,
) -> Iterator[Result]:
    """Not a generator itself, so that a wrong call fails where it is made."""
    if isinstance(sentences, str | Path | dict):
        raise UserError("Pass an iterable of sentences, such as [text]. For files, call structattack.engine.run.")
    rest = iter(sentences)
    head = list(islice(rest, HEAD))
    read = read or ReadOptions()
    sample = [row for row in Items(0, head, read).rows() if isinstance(row, Sentence)]
    worker = Worker(_models(victim, tokenizer, chosen, sample), chosen, sample_of(sample), encode=False)
    shards = drive(ItemStream(chain(head, rest), read), InProcess(worker))
    return (with_list(result) for shard in shards for result in shard.results)


def _models(
    victim: Any, tokenizer: Any, chosen: Attack | StructureAttack | None, sample: list[Sentence]
) -> dict[str, Any]:
    """By role."""
    own, words = victim if isinstance(victim, VictimOptions) else VictimOptions(), sample_of(sample)
    loaded: Any
    if not isinstance(chosen, StructureAttack):
        loaded = load(victim, tokenizer, sample=sample)
    elif isinstance(victim, str | Path | VictimOptions):
        own = own if victim is own else VictimOptions(str(victim))
        location = locate_victim(own, chosen.options)
        return Job(location, locate_beside(chosen.options, location), own, chosen.options, words, os.getcwd()).load()
    else:
        require_judged(chosen.options)
        loaded = adopt_annotator(victim)
    models = victim_roles(loaded, chosen.needs if chosen else ())
    if isinstance(options := getattr(chosen, "options", None), AttackOptions):
        models |= load_beside(locate_beside(options, None), own, words, options.meaning_layer, loaded)
    return models
