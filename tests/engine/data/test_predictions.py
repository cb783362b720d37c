import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from structattack.engine import ReadOptions, VictimOptions
from structattack.engine.api import predict_files
from structattack.engine.data.predictions import PredictionWriter, require_one_format
from structattack.engine.data.sentence import Invalid
from structattack.engine.data.source import Source
from structattack.engine.errors import UserError


class Pipe(io.BytesIO):
    def seekable(self):
        return False

    def tell(self):
        raise OSError("a pipe has no position")


def predict(source, rows=1):
    """The output of a victim that takes each first word for a person."""
    out = Pipe()
    with PredictionWriter(out) as writer:
        while chunk := source.take(rows, 1 << 20):
            tags = [None if isinstance(r, Invalid) else ["B-PER"] + ["O"] * len(r.tokens[1:]) for r in chunk.rows()]
            writer.write(chunk, tags)
    return out.getvalue()


def test_jsonl_keeps_fields_and_rows(source):
    first = {"tokens": ["Mira", "left"], "n": 2**70}
    lines = [json.dumps(first), '{"tokens": ["a"], "predicted": 1} ', "{ }", "{broken"]
    plain, clash, empty, broken = map(json.loads, predict(source("\n".join(lines))).splitlines())
    assert plain == {**first, "predicted": ["B-PER", "O"]}
    assert clash == {"tokens": ["a"], "predicted": 1, "predicted2": ["B-PER"]}
    assert "no known field" in empty["predicted_error"]
    assert (broken["line"], broken["predicted"]) == ("{broken", None)


def test_text_gets_its_words_and_spans(source):
    assert json.loads(predict(source(" Mira left.\n"))) == {
        "text": " Mira left.",
        "predicted": ["B-PER", "O", "O"],
        "predicted_tokens": ["Mira", "left", "."],
        "predicted_spans": [{"start": 1, "end": 5, "label": "PER"}],
    }


@pytest.mark.parametrize("rows", [1, 9])
def test_columns_get_one_more(source, rows):
    content = "-DOCSTART- O\n\n# id = 1\nMira B-LOC\n# O\n\nbad\n-DOCSTART- O\nOlt O"
    expected = "-DOCSTART- O O\n\n# id = 1\nMira B-LOC B-PER\n# O O\n\nbad _\n\n-DOCSTART- O O\nOlt O B-PER\n\n"
    assert predict(source(content), rows).decode() == expected


def test_conllu_gets_a_misc_key(source):
    content = "# text = al\n1-2 al _ _ _ _ _ _ _ _\n1 a _ _ _ _ 0 root _ A=b\n2 el _ _ _ _ 1 det _ _\n\n"
    content = content.replace(" ", "\t")
    expected = content.replace("A=b", "A=b|Predicted=B-PER").replace("det\t_\t_", "det\t_\tPredicted=O")
    assert predict(source(content)).decode() == expected


def test_parquet_gets_columns(tmp_path):
    pq.write_table(pa.table({"text": [None, "Mira left"], "other": [b"x", b"y"]}), tmp_path / "a.parquet")
    bad, good = pq.read_table(io.BytesIO(predict(Source([tmp_path / "a.parquet"])))).to_pylist()
    assert (bad["other"], bad["predicted"], good["other"], good["predicted"]) == (b"x", None, b"y", ["B-PER", "O"])
    assert good["predicted_spans"] == [{"start": 0, "end": 4, "label": "PER"}]


def test_formats_do_not_mix(tmp_path):
    (tmp_path / "a.conll").write_text("Mira\tO\n")
    (tmp_path / "b.jsonl").write_text('{"text": "Mira"}')
    with pytest.raises(UserError, match="Predict each apart"):
        require_one_format(Source([tmp_path]).formats)
    require_one_format(["jsonl", "text"])


def test_every_row_comes_back_though_shards_are_redone(tmp_path, monkeypatch):
    monkeypatch.setattr("structattack.engine.runtime.shard._MOST_SECONDS", 0)
    for name in "abc":
        rows = (json.dumps({"tokens": [name, str(i)]}) if i % 9 else f"{{broken {i}" for i in range(1, 31))
        (tmp_path / f"{name}.jsonl").write_text("\n".join(rows))
    out, reasons = Pipe(), []
    victim = VictimOptions("tests.support.taggers:moody")
    assert predict_files(tmp_path, out, victim, ReadOptions(), reasons.append) == (90, len(reasons)) == (90, 9)
    rows = map(json.loads, out.getvalue().splitlines())
    assert [row["tokens"] if row["predicted"] else row["line"] for row in rows] == [
        [name, str(i)] if i % 9 else f"{{broken {i}" for name in "abc" for i in range(1, 31)
    ]
