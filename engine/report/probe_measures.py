"""Section 4 of "Attack Named Entity Recognition by Entity Boundary Interference": its Figures 5 and 6."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from statistics import fmean, stdev
from typing import Any

import torch
from torch import Tensor

from structattack.engine.data.schemes import spans, split_label
from structattack.engine.errors import UserError
from structattack.engine.report.rows import UNTESTED
from structattack.engine.victims.checkpoint import Checkpoint
from structattack.engine.victims.families import is_known
from structattack.engine.victims.relinked import relinked
from structattack.kernels.precision import true_fp32

Words = tuple[str, ...]
Row = dict[str, Any]

_ROWS = 512  # measured together; their hidden states are all that is held
_BATCH_TOKENS = {"cpu": 1024, "cuda": 16384}
_FALLS = ("all", "boundary", "inner")
_SIMILARITIES = ("inserted", "others")


def measure(checkpoint: Checkpoint, rows: Iterable[Row]) -> dict[str, Any]:
    """From the result rows of ViBA against this model."""
    if checkpoint.model.device.type == "cpu" and is_known(checkpoint.model):
        checkpoint = replace(checkpoint, model=relinked(checkpoint.model, torch.float32))
    found: dict[str, list[float]] = defaultdict(list)
    total = unusable = 0
    rows = iter(rows)
    while part := list(islice(rows, _ROWS)):
        usable = [row for row in part if row["status"] not in UNTESTED]
        total, unusable = total + len(part), unusable + len(part) - len(usable)
        for name, value in (*_falls(checkpoint, usable), *_similarities(checkpoint, usable)):
            found[name].append(value)
    return {
        "rows": total,
        "unusable": unusable,
        "mask": checkpoint.vocabulary.mask_word,
        "probability_fall": {name: _mean(found[name]) for name in _FALLS},
        "hidden_similarity": {name: _mean(found[name]) for name in _SIMILARITIES},
    }


def _mean(values: list[float]) -> dict[str, Any]:
    error = stdev(values) / len(values) ** 0.5 if len(values) > 1 else None
    return {"mean": fmean(values) if values else None, "standard_error": error, "count": len(values)}


def _masked(words: Words, start: int, end: int, mask: str) -> Words:
    return (*words[:start], *[mask] * (end - start), *words[end:])


def _falls(checkpoint: Checkpoint, rows: list[Row]) -> Iterator[tuple[str, float]]:
    """An entity's probability is that of its type, under any prefix, averaged over its words."""
    vocabulary = checkpoint.vocabulary
    entities = []
    for row in rows:
        words = tuple(row["tokens"])
        for start, end, kind in spans(row["predicted"]):
            variants = [words, *(_masked(words, at, at + 1, vocabulary.mask_word) for at in range(start, end))]
            entities.append((start, end, kind, variants))
    logits = _outputs(checkpoint, [words for *_, variants in entities for words in variants], hidden=False)
    for start, end, kind, variants in entities:
        own = torch.tensor([label != "O" and split_label(label)[1] == kind for label in vocabulary.labels])
        chances = torch.stack([logits[words][start:end] for words in variants]).softmax(2)[..., own].sum(2).mean(1)
        falls = (chances[0] - chances[1:]).tolist()  # one for each word that is masked
        boundary = (falls[0] + falls[-1]) / 2
        yield "all", boundary
        if len(falls) > 2:
            yield from (("boundary", boundary), ("inner", fmean(falls[1:-1])))


def _similarities(checkpoint: Checkpoint, rows: list[Row]) -> Iterator[tuple[str, float]]:
    """Between an example's last hidden states and those with its entity masked. The masked words are left out."""
    pairs = []
    for example in (row["examples"][0] for row in rows if row["examples"]):
        if "entity" not in example:
            raise UserError("A probe needs the result rows of ViBA, and these are another attack's.")
        (edit,), words = example["edits"], tuple(example["tokens"])
        shift = edit["op"] == "insert" and edit["position"] <= example["entity"][0]
        start, end = (edge + shift for edge in example["entity"])
        pairs.append((words, _masked(words, start, end, checkpoint.vocabulary.mask_word), edit["position"], start, end))
    states = _outputs(checkpoint, [words for pair in pairs for words in pair[:2]], hidden=True)
    for words, masked, at, start, end in pairs:
        cosines = torch.cosine_similarity(states[words], states[masked]).tolist()
        yield "inserted", cosines[at]
        if others := [cosine for i, cosine in enumerate(cosines) if i != at and not start <= i < end]:
            yield "others", fmean(others)


@true_fp32()
@torch.inference_mode()
def _outputs(checkpoint: Checkpoint, sentences: list[Words], hidden: bool) -> dict[Words, Tensor]:
    """Each word's logits or last hidden state, at its first piece. A batch has one length, so nothing is padded."""
    model, distinct = checkpoint.model, list(dict.fromkeys(sentences))
    by_length = defaultdict(list)
    for words, (inputs, firsts) in zip(
        distinct, checkpoint.vocabulary.tokenize_many(list(map(list, distinct))), strict=True
    ):
        by_length[len(inputs["input_ids"])].append((words, inputs, firsts))
    outputs: dict[Words, Tensor] = {}
    for length, group in by_length.items():
        size = max(_BATCH_TOKENS[model.device.type] // length, 1)
        for batch in (group[low : low + size] for low in range(0, len(group), size)):
            tensors = {
                name: torch.tensor([it[name] for _, it, _ in batch], device=model.device) for name in batch[0][1]
            }
            output = model(**tensors, output_hidden_states=hidden)
            values = (output.hidden_states[-1] if hidden else output.logits).cpu()
            if not values.isfinite().all():
                raise UserError("The victim's output is not finite when words are masked, so it cannot be probed.")
            outputs |= {words: row[firsts] for (words, _, firsts), row in zip(batch, values, strict=True)}
    return outputs
