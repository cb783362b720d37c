import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from structattack.cli.main import app
from structattack.engine import UserError, predict, read_results
from structattack.engine.data.schemes import spans
from structattack.engine.report.measures import paired_rates
from structattack.engine.report.rows import paired_rows
from structattack.engine.scoring.spans import span_f1
from structattack.engine.tables.options import TablesOptions, VibaOptions
from structattack.engine.tables.viba import viba_tables
from tests.support.sentences import make_rows, write_rows

TEST = make_rows(30, seed=2)


@pytest.fixture
def files(tmp_path):
    (tmp_path / "toy").mkdir()
    rows = {"train": make_rows(32), "dev": make_rows(12, seed=1), "test": TEST}
    return [write_rows(tmp_path / "toy" / f"{name}.jsonl", rows[name]) for name in rows]


def test_the_tables_of_a_given_victim(files, tiny, masked_lm, tmp_path):
    paths = [f"--{name}={path}" for name, path in zip(("train", "dev", "test"), files, strict=True)]
    only = [f"--only={name}" for name in ("data", "success", "easr", "baselines", "probe")]
    models = [f"--victim={tiny('bert')}", f"--masked-lm={masked_lm}", f"--similarity-model={masked_lm}"]
    sizes = ["--limit=20", "--easr-limit=8", "--clare-limit=3"]
    result = CliRunner().invoke(app(), ["tables", "viba", *paths, *only, *models, *sizes, f"--out={tmp_path / 'out'}"])
    assert result.exit_code == 0, result.output
    tables = json.loads((tmp_path / "out" / "tables.json").read_text())["toy"]

    assert tables["data"]["rows"][0]["with_entity"] == sum("O" in it["tags"] and bool(spans(it["tags"])) for it in TEST)
    (run,) = tmp_path.glob("out/toy/runs/*/viba")
    rows = list(read_results(run))
    assert [row["tokens"] for row in rows] != [row["tokens"] for row in TEST[:20]]
    statuses = [row["status"] for row in rows if row["status"] in ("success", "resisted")]
    assert tables["success"]["rows"][0]["asr"] == statuses.count("success") / len(statuses)
    assert all(0 < row["rep_similarity"] <= 1 for row in tables["success"]["rows"])
    assert [(row["sentences"], row["easr2"] is None) for row in tables["easr"]["rows"]] == [(8, False)] * 2
    assert [row["sentences"] for row in tables["baselines"]["rows"]] == [20, 20, 3, 3, 3]
    assert tables["baselines"]["rows"][0]["edit_distance"] == 1
    assert tables["probe"]["rows"][0]["fall_all"] > 0
    assert all((tmp_path / "out" / image).is_file() for image in tables["probe"]["images"])
    assert "| Paper, other data: WNUT, BERT-base | – | 54.9 | 75.7 |" in result.stdout


def test_defences_are_trained_once_and_paired_with_the_undefended_model(files, tiny, tmp_path):
    options = TablesOptions(["defences", "ours"], limit=20, seeds=2, epochs=1, learning_rate=1e-3)
    own = VibaOptions(defence_encoder=tiny("bert"), defence=["cut-input", "mixed", "reattack"], level="entity")
    said = []
    tables = viba_tables(*files, tmp_path / "out", options, own, say=said.append)
    runs = [line for line in said if line.startswith("Step runs/")]
    assert len(runs) == len(set(runs))
    none, *_, ours = rows = tables["defences"].rows
    assert [row["name"] for row in rows] == ["No defence", "Mixed", "Boundary Cut, input, p = 0.5", "Ours (reattack)"]
    assert len(list(tmp_path.glob("out/toy/models/*"))) == 6

    (model,) = tmp_path.glob("out/toy/models/*-none-seed0")
    whole = span_f1([row["tags"] for row in TEST], predict(TEST, model))
    assert (none["f1"], none["recall"]) == (whole["f1"], whole["recall"])
    runs = [next(tmp_path.glob(f"out/toy/runs/*-{it}-seed0/viba")) for it in ("none", "reattack")]
    both = paired_rates(paired_rows(*runs))
    assert (ours["shared"], ours["shared_undefended"], ours["shared_asr"]) == (both.sentences, both.old, both.new)
    assert len(tables["ours"].rows) == 6
    assert tables["ours"].rows[1]["asr"][0] == ours["asr"]

    with pytest.raises(UserError, match="success needs --victim or --encoder"):
        viba_tables(*files, tmp_path / "out", replace(options, only=None), own)
