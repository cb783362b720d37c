"""Attackers on disk, and as one of a run's models. Loading runs nothing from the folder."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from structattack.engine.errors import UserError
from structattack.engine.models.batch import length_buckets
from structattack.engine.models.checkpoint import DESCRIPTION, WEIGHTS
from structattack.engine.models.editor import Editor
from structattack.engine.models.generator import Generator, Words
from structattack.engine.models.seq2seq import Seq2Seq
from structattack.engine.victims.cloze import MaskedLM
from structattack.engine.victims.load import pick_device
from structattack.engine.victims.locate import Location, locate
from structattack.engine.victims.options import VictimOptions

FORMAT = 1
_BATCH_WORDS = {"cpu": 4000, "cuda": 64_000}  # over all samples


@dataclass(frozen=True)
class Design:
    """An `Editor` on a masked LM, or else a `Seq2Seq`."""

    words: Words  # of the training text, which it may write
    hidden: int
    layers: int
    masked_lm: Location | None = None
    thresholds: tuple[float, float] = Editor.thresholds

    def build(self, options: VictimOptions, dtype: torch.dtype = torch.float32) -> Generator:
        """`dtype` is that of the frozen masked LM's products."""
        if self.masked_lm is None:
            return Seq2Seq(self.words, self.hidden, self.layers).to(pick_device(options))
        name = self.masked_lm.name
        if self.masked_lm.kind != "hub" and locate(name).fingerprint != self.masked_lm.fingerprint:
            raise UserError(f"{name} is no longer the masked LM on which the attacker was trained.")
        editor = Editor(MaskedLM(self.masked_lm, self.words, options, dtype), self.hidden, self.layers)
        editor.thresholds = self.thresholds
        return editor.to(pick_device(options))


def save_generator(generator: Generator, design: Design, folder: Path) -> None:
    save_file({name: tensor.clone() for name, tensor in generator.state_dict().items()}, folder / WEIGHTS)
    if isinstance(generator, Editor):
        design = replace(design, thresholds=generator.thresholds)
    (folder / DESCRIPTION).write_text(json.dumps({"format": FORMAT, "attacker": asdict(design)}), encoding="utf-8")


def load_weights(generator: Generator, folder: str | Path) -> None:
    path = Path(folder, WEIGHTS)
    try:
        generator.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise UserError(f"{path}: cannot be loaded as the attacker's weights ({error})") from error


class Attacker:
    gives = frozenset({"rewrites"})
    screen, depth, divisible = None, 1, False

    def __init__(self, generator: Generator) -> None:
        self.generator = generator.eval()
        self.tokens: dict[str, int] = Counter()

    def rewrites(self, items: list[tuple[Words, int, int]]) -> list[list[Words]]:
        """For each sentence, seed and count (the same for all): that many sentences, or none past the limit."""
        generator, count = self.generator, items[0][2]
        lengths = [len(words) * generator.fits(words) for words, _, _ in items]
        self.tokens["exact"] += sum(lengths)
        found: list[list[Words]] = [[] for _ in items]
        for bucket in length_buckets(lengths, max(_BATCH_WORDS[generator.device.type] // count, 1)):
            written, _ = generator.sample([items[i][0] for i in bucket], [items[i][1] for i in bucket], count, True)
            for place, row in enumerate(bucket):
                found[row] = written[place * count : (place + 1) * count]
        return found

    def describe(self) -> dict[str, Any]:
        return {"device": str(self.generator.device), "path": f"{type(self.generator).__name__.lower()}, fp32"}


def read_design(folder: str | Path) -> Design:
    try:
        description = json.loads(Path(folder, DESCRIPTION).read_bytes())
        if description["format"] != FORMAT:
            raise UserError(f"{folder}: format {description['format']!r}, but this version reads format {FORMAT}")
        saved = description["attacker"]
        return Design(**saved | {"masked_lm": saved["masked_lm"] and Location(**saved["masked_lm"])})
    except (OSError, ValueError, KeyError, TypeError):
        raise UserError(f"--attacker {folder} is not a folder that `structattack train-attacker` wrote.") from None


def load_attacker(location: Location, options: VictimOptions) -> Attacker:
    with torch.random.fork_rng(devices=[]):
        generator = read_design(location.name).build(options)
    load_weights(generator, location.name)
    return Attacker(generator)
