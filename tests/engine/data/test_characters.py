import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from structattack.engine.data.options import ExportOptions, ReadOptions
from structattack.engine.data.predictions import PredictionWriter
from structattack.engine.data.records import as_row
from structattack.engine.data.source import Source
from structattack.engine.errors import UserError

WORDS, TAGS = ["在", "北京", "大学", "上海", "用", "5 G"], ["O", "B-ORG", "I-ORG", "B-ORG", "O", "O"]
CHARACTERS = list("在北京大学上海用5G")
SPLIT = ["O", "B-ORG", "I-ORG", "I-ORG", "I-ORG", "B-ORG", "I-ORG", "O", "O", "O"]
BY_CHARACTERS = ReadOptions(characters=True)


def treebank(entities, words=WORDS, tags=TAGS):
    cells = enumerate(zip(words, tags, strict=True), 1)
    return "".join(f"{i}\t{w}\t_\tX\t_\t_\t{i - 1}\tdep\t_\t{f'NER={t}' if entities else '_'}\n" for i, (w, t) in cells)


def parquet():
    out = io.BytesIO()
    pq.write_table(pa.table({"tokens": [WORDS], "tags": [TAGS]}), out)
    return out.getvalue()


FILES = {
    "a.conll": "".join(f"{word}\t{tag}\n" for word, tag in zip(WORDS, TAGS, strict=True)),
    "a.conllu": treebank(entities=True),
    "a.jsonl": json.dumps({"tokens": WORDS, "tags": TAGS}),
    "b.jsonl": json.dumps({"text": "".join(WORDS), "label": [[1, 5, "ORG"], [5, 7, "ORG"]]}),
    "a.parquet": parquet(),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_keeps_its_entities(read, name):
    (row,) = read(FILES[name], name, characters=True)
    assert (row.tokens, row.tags, row.heads, row.pos) == (CHARACTERS, SPLIT, None, None)


def test_offsets_point_at_the_characters_and_marks_stay_with_their_letter():
    row = as_row("去 Cafe\u0301 👩‍💻", 1, BY_CHARACTERS)
    assert row.tokens == ["去", "C", "a", "f", "e\u0301", "👩‍💻"] == [row.text[a:b] for a, b in row.offsets]


def test_words_of_spaces_vanish_and_their_entity_goes_on():
    row = as_row(
        {"tokens": ["\u3000", "北", " ", "京", " "], "tags": ["B-X", "I-X", "I-X", "I-X", "B-Y"]}, 1, BY_CHARACTERS
    )
    assert (row.tokens, row.tags) == (["北", "京"], ["B-X", "I-X"])
    assert "no words" in as_row([" "], 1, BY_CHARACTERS).reason
    assert "over the limit" in as_row(["a" * 2001], 1, BY_CHARACTERS).reason


def test_trees_and_parts_of_speech_are_refused(read):
    with pytest.raises(UserError, match="trees or parts of speech"):
        read(treebank(entities=False), "a.conllu", characters=True)
    (row,) = read(json.dumps({"tokens": ["北京"], "upos": ["PROPN"]}), "a.jsonl", characters=True)
    assert "a.jsonl:1: --characters keeps entity tags only" in row.reason
    assert read(treebank(entities=False), "a.conllu", characters=True, ignore_gold=True)[0].tokens == CHARACTERS


def test_predictions_say_which_character_has_which_tag(source):
    def written(name):
        out = io.BytesIO()
        with PredictionWriter(out) as writer:
            writer.write(source(FILES[name], name, characters=True).take(1, 1 << 20), [SPLIT])
        return out.getvalue()

    assert written("a.conll").decode().splitlines()[:2] == ["在\tO\tO", "北京\tB-ORG\tB-ORG,I-ORG"]
    assert written("a.conllu").decode().splitlines()[2].endswith("Predicted=I-ORG,I-ORG")
    for row in json.loads(written("a.jsonl")), pq.read_table(io.BytesIO(written("a.parquet"))).to_pylist()[0]:
        assert (row["tokens"], row["predicted_tokens"], row["predicted"]) == (WORDS, CHARACTERS, SPLIT)


def copycat(sentences):
    """北京 is a place, unless one of its characters comes twice."""
    tags = {"北": "B-LOC", "京": "I-LOC"}
    return [[tags.get(w, "O") if words.count("北") == words.count("京") else "O" for w in words] for words in sentences]


@pytest.mark.parametrize("name", ["out.jsonl", "out.conllu"])
def test_a_run_and_its_export_are_by_characters(tmp_path, name):
    from structattack.engine import RunOptions, VictimOptions, export, run

    data = tmp_path / "in.conllu"
    data.write_text(treebank(True, ["我们", "今天", "终于", "到了", "北京"], ["O", "O", "O", "O", "B-LOC"]))
    victim = VictimOptions(f"{__file__}:copycat")
    finished = run(data, victim, options=RunOptions(str(tmp_path / "run")), read=BY_CHARACTERS)
    export(finished.folder, tmp_path / name, ExportOptions())
    (example,) = Source([tmp_path / name])
    assert len(example.tokens) == 11
    assert (example.tokens[-2:], example.tags) == (["北", "京"], ["O"] * 9 + ["B-LOC", "I-LOC"])
