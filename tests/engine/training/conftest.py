import json

import pytest

from tests.engine.models import toy


@pytest.fixture
def treebank(tmp_path):
    """The training file and the dev file."""
    paths = tmp_path / "train.conllu", tmp_path / "dev.conllu"
    for seed, (path, count) in enumerate(zip(paths, (80, 20), strict=True)):
        path.write_text(toy.as_conllu(toy.sentences(count, seed)))
    return paths


@pytest.fixture
def entities(tmp_path):
    """The same sentences, with entity tags."""
    paths = tmp_path / "train.jsonl", tmp_path / "dev.jsonl"
    for seed, (path, count) in enumerate(zip(paths, (80, 20), strict=True)):
        rows = [{"tokens": sentence.tokens, "ner_tags": sentence.tags} for sentence in toy.sentences(count, seed)]
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return paths
