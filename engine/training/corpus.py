"""Annotated sentences for training, checked before any time is spent on them."""

from dataclasses import dataclass
from pathlib import Path

from structattack.engine.data.options import ReadOptions
from structattack.engine.data.sentence import Invalid, Sentence
from structattack.engine.data.source import Source
from structattack.engine.errors import UserError
from structattack.engine.models.config import Task

_NEEDS = {
    "parse": {"heads": "heads", "relations": "relations"},
    "pos": {"pos": "parts of speech"},
    "ner": {"tags": "gold entity tags"},
}


@dataclass(frozen=True)
class Corpus:
    sentences: list[Sentence]
    fingerprint: list[str]  # of the files' content, so that moving them does not bar a resume

    def require(self, task: Task) -> None:
        for sentence in self.sentences:
            for field, name in _NEEDS[task].items():
                if getattr(sentence, field) is None:
                    raise UserError(f"{sentence.place}: the sentence has no {name} to learn from or score against")


def read_corpus(path: str | Path, options: ReadOptions) -> Corpus:
    """A bad row stops the reading: leaving it out would quietly train, or score, on other data."""
    sentences = []
    with Source([path], options) as rows:
        for row in rows:
            if isinstance(row, Invalid):
                raise UserError(f"{row.reason}; mend or remove that sentence")
            if row.tokens:
                sentences.append(row)
        if not sentences:
            raise UserError(f"{path}: holds no sentences")
        return Corpus(sentences, list(rows.fingerprint().values()))
