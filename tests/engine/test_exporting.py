import pytest

from structattack.engine.data.options import ExportOptions
from structattack.engine.data.source import Source
from structattack.engine.errors import UserError
from structattack.engine.exporting import ExportCounts, export
from tests.support.runs import write_run

TREE = "1|Mira|_|PROPN|_|_|2|nsubj|_|NER=B-PER\n2|left|_|VERB|_|_|0|root|_|_\n\n".replace("|", "\t")
EXAMPLE = {
    "tokens": ["Mira", "Mira", "left"],
    "predicted": ["B-PER", "I-PER", "B-LOC"],
    "labels": ["B-PER", "O", "O"],
    "label_source": "gold",
    "edits": [{"op": "insert", "position": 1, "token": "Mira"}],
    "entity": [0, 1],
    "criterion": 1,
}
ROW = {"id": 7, "tokens": ["Mira", "left"], "predicted": ["B-PER", "O"], "gold": ["B-PER", "O"], "examples": [EXAMPLE]}
INVALID = {"id": None, "status": "invalid", "reason": "a:1: bad", "examples": []}
UNLABELLED = {**ROW, "examples": [{**EXAMPLE, "labels": None}]}
PREDICTED = {**ROW, "gold": None, "examples": [{**EXAMPLE, "label_source": "predicted"}]}


@pytest.fixture
def run(tmp_path):
    def make(*rows):
        (tmp_path / "in.conllu").write_text(TREE * len(rows))
        return write_run(tmp_path / "run", rows, Source([tmp_path / "in.conllu"]).fingerprint())

    return make


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "a.conll", "a.conllu"])
def test_an_export_reads_back(run, tmp_path, name):
    options = ExportOptions(with_originals=True, dedupe=True, scheme="bioes")
    counts = export(run(INVALID, ROW, ROW, UNLABELLED, PREDICTED), tmp_path / name, options)
    assert counts == ExportCounts(examples=1, originals=1, unlabelled=1, predicted=2, duplicates=3)
    rows = list(Source([tmp_path / name]))
    assert [(r.tokens, r.tags) for r in rows] == [(ROW["tokens"], ROW["gold"]), (EXAMPLE["tokens"], EXAMPLE["labels"])]
    assert [row.id for row in rows] == ([None, None] if name == "a.conll" else ["1", "1-1"])
    assert rows[1].heads == ([3, 3, 0] if name == "a.conllu" else None)


@pytest.mark.parametrize(("builder", "name"), [("json", "a.jsonl"), ("parquet", "a.parquet")])
def test_an_export_loads_in_datasets(run, tmp_path, builder, name):
    import datasets

    export(run(ROW, {**ROW, "id": "x"}), tmp_path / name, ExportOptions(with_originals=True))
    loaded = getattr(datasets.Dataset, f"from_{builder}")(str(tmp_path / name), cache_dir=str(tmp_path / "cache"))
    assert list(loaded["source_id"]) == ["7", "7", "x", "x"]
    assert loaded[1] == {
        **{key: EXAMPLE[key] for key in ("tokens", "label_source", "edits", "entity", "criterion")},
        "id": "0-1",
        "ner_tags": EXAMPLE["labels"],
        "text": "",
        "source_index": 0,
        "source_id": "7",
        "attack": "viba",
        "victim": "tiny",
    }


def test_predicted_labels_take_an_option(run, tmp_path):
    folder, path = run(PREDICTED), tmp_path / "a.conll"
    with pytest.raises(UserError, match="--allow-predicted"):
        export(folder, path)
    assert not path.exists()
    assert export(folder, path, ExportOptions(allow_predicted=True, comments=True)).examples == 1
    assert "# label_source = predicted\n" in path.read_text()


def test_nothing_is_overwritten_unasked(run, tmp_path):
    folder, path = run(ROW), tmp_path / "a.jsonl"
    path.write_text("mine")
    with pytest.raises(UserError, match="--overwrite"):
        export(folder, path)
    assert path.read_text() == "mine"
    assert export(folder, path, ExportOptions(overwrite=True)).written == 1
    with pytest.raises(UserError, match="is an input"):
        export(folder, tmp_path / "in.conllu", ExportOptions(overwrite=True))


def test_trees_need_the_unchanged_input(run, tmp_path):
    folder = run(ROW)
    (tmp_path / "in.conllu").write_text(TREE.replace("nsubj", "obj"))
    with pytest.raises(UserError, match=r"in\.conllu: changed"):
        export(folder, tmp_path / "a.conllu")
    assert export(folder, tmp_path / "a.jsonl").examples == 1
