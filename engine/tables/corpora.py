"""The corpora of a study. Attacks read shuffled copies, so that a sample is a prefix and a larger one extends it."""

import random
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from structattack.engine.data.files import expand
from structattack.engine.data.options import ExportOptions
from structattack.engine.data.output import require_not_input
from structattack.engine.data.sentence import Sentence
from structattack.engine.data.writers import Provenance, open_writer
from structattack.engine.models.config import Task
from structattack.engine.tables.steps import Splits, Steps
from structattack.engine.training.corpus import read_corpus


class Corpora:
    def __init__(self, steps: Steps, files: Splits, task: Task) -> None:
        self.files = files
        names = {"train": files.train, "dev": files.dev, "test": files.test}
        read = {name: read_corpus(path, files.reading) for name, path in names.items()}
        for corpus in read.values():
            corpus.require(task)
        self.held_out = {tuple(it.tokens) for name in ("dev", "test") for it in read[name].sentences}
        self.trained_on = {tuple(it.tokens) for it in read["train"].sentences}
        self.dev, self.test = read["dev"].sentences, read["test"].sentences
        # Examples made from these would carry held-out sentences into training.
        sources = [it for it in read["train"].sentences if tuple(it.tokens) not in self.held_out]
        for sentences in (self.test, sources):
            random.Random(steps.options.seed).shuffle(sentences)
        extension = "jsonl" if task == "ner" else "conllu"
        self.test_file, self.sources_file, self.dev_file = (
            steps.root / "data" / f"{name}.{extension}" for name in ("test", "train", "dev")
        )

        def write(folder: Path) -> None:
            require_not_input([folder], expand(list(names.values()))[0], "Pass another --out.")
            for path, sentences in (self.test_file, self.test), (self.sources_file, sources), (self.dev_file, self.dev):
                write_sentences(path, sentences)

        identity = {f"--{name}": corpus.fingerprint for name, corpus in read.items()}
        reading = {name: value for name, value in vars(files.reading).items() if value}
        steps.saved("data", identity | {"--seed": steps.options.seed, "way of reading": reading}, write)


def write_sentences(path: Path, sentences: Iterable[Sentence]) -> None:
    """A sentence without an id gets its line in the file that it came from."""
    with open_writer(path, ExportOptions(overwrite=True)) as writer:
        for index, sentence in enumerate(sentences):
            id = f"line-{sentence.line}" if sentence.id is None else str(sentence.id)
            writer.write(replace(sentence, id=id), Provenance(index))
