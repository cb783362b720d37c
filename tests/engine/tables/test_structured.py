import csv
import json
import random
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from structattack.cli.main import app
from structattack.engine import UserError, read_results
from structattack.engine.data.options import ReadOptions
from structattack.engine.models.checkpoint import load_model
from structattack.engine.tables.options import StructuredOptions, TablesOptions
from structattack.engine.tables.structured import structured_tables
from structattack.engine.training.corpus import read_corpus
from tests.engine.models import toy

NONE = dict.fromkeys(("fluency_model", "meaning_model", "reward_fluency_model", "reward_meaning_model"), "none")
SMALL = StructuredOptions(
    "pos",
    steps=1,
    pretrain_steps=4,
    mix_samples=24,
    attacker_hidden=8,
    samples=2,
    fresh_samples=2,
    retrain_epochs=1,
    **NONE,
)


def nouns(sentences):
    return [["NOUN"] * len(words) for words in sentences]


class Tables:
    def __init__(self, folder, masked_lm):
        self.folder, self.out = folder, folder / "out"
        self.files = [folder / f"{name}.conllu" for name in ("train", "dev", "test")]
        for seed, (path, count) in enumerate(zip(self.files, (60, 8, 24), strict=True)):
            sentences = toy.sentences(count, seed)
            for sentence in sentences:
                sentence.tokens[-1] = "=1+1" if seed == 2 else "."
            path.write_text(toy.as_conllu(sentences))
        rng, words = random.Random(0), ["the", "saw", "old", "left", "Mira", "dog", "."]
        (folder / "unseen.txt").write_text("".join(" ".join(rng.choices(words, k=3)) + "\n" for _ in range(60)))
        self.options = TablesOptions(limit=16, seeds=2, epochs=8, learning_rate=0.01, masked_lm=masked_lm)
        self.own = replace(SMALL, unseen=str(folder / "unseen.txt"), judge=f"{__file__}:nouns", human_sentences=2)

    def build(self, *only, own=None, **options):
        options = replace(self.options, only=list(only), **options)
        return structured_tables(*self.files, self.out, options, replace(self.own, **own or {}))

    def rows(self, name, **options):
        return {row["name"]: row for row in self.build(name, **options)[name].rows}


@pytest.fixture(scope="module")
def tables(tmp_path_factory, masked_lm):
    tables = Tables(tmp_path_factory.mktemp("structured"), masked_lm)
    tables.first = tables.rows("main")
    return tables


def test_the_main_table_has_its_runs_figures_and_a_smaller_sample_reuses_them(tables):
    rows = tables.first
    assert len(rows) == 7
    assert {row["sentences"] for row in rows.values()} == {16}
    folder = tables.out / "pos" / "runs" / rows["Random edits at our rate"]["run"]
    outputs = [(row["examples"] or [row.get("attempt", row)])[0] for row in read_results(folder)]
    words = [word for it in outputs for word in zip(it["predicted"], *it["references"], strict=True)]
    disputed = [b for a, b, c in words if b == c != a]
    found = rows["Random edits at our rate"]
    assert found["words_b"] == sum(a != b for a, b, _ in words) / len(words)
    assert found["judge_agrees"] == disputed.count("NOUN") / len(disputed)

    kept = [*tables.out.glob("pos/runs/fgsm/results/*"), *tables.out.glob("pos/*/*/model.safetensors")]
    times = [path.stat().st_mtime_ns for path in kept]
    assert {row["sentences"] for row in tables.rows("swapped", limit=5).values()} == {5}
    assert tables.rows("main", limit=5)["FGSM"]["sentences"] == 5
    assert times == [path.stat().st_mtime_ns for path in kept]
    assert list(json.loads((tables.out / "tables.json").read_text())["pos"]) == ["main", "swapped"]
    assert "| Paper, other data: its method | 9.2 | 7.3 | 14.5 |" in (tables.out / "tables.md").read_text()


def test_each_condition_is_retrained_on_what_it_names(tables):
    rows = tables.rows("training")
    assert rows["Nothing added"]["added"] == [0, 0]
    assert len(rows["Our examples"]["accuracy"]) == len(rows["Our examples"]["error"]) == 2
    assert "error_sign_p" in rows["Nothing added"] and "error_sign_p" not in rows["Our examples"]
    models = [load_model(tables.out / "pos" / "models" / name) for name in "abc"]
    pool = read_corpus(tables.out / "pos" / "unseen" / "unseen-abc.conllu", ReadOptions()).sentences
    assert rows["Unseen text, B = C and not A"]["added"] == [len(pool)] * 2
    for labelled, a, b, c in zip(pool, *(it.predict([s.tokens for s in pool]) for it in models), strict=True):
        assert labelled.pos == b.pos == c.pos != a.pos
    assert (tables.out / "pos" / "figure4.png").is_file()


def test_other_ensembles_train_only_what_was_not_handed_in(tables):
    twin = str(tables.out / "pos" / "models" / "c")
    rows = tables.rows("ensembles", trained=[f"a-seed1={twin}"], own={"judge": None})
    assert list(rows)[1:] == ["AllSame", "EvalSame", "B and C"]
    assert not (tables.out / "pos" / "models" / "a-seed1").exists()
    assert load_model(tables.out / "pos" / "models" / "b-seed1").config.arch == "loglinear"


def test_the_sample_is_blind_and_stays_text(tables):
    tables.build("humans")
    (folder,) = tables.out.glob("pos/humans/*")
    sheet, key = (list(csv.DictReader((folder / name).open(encoding="utf-8-sig"))) for name in ("sheet.csv", "key.csv"))
    assert [row["item"] for row in sheet] == [row["item"] for row in key]
    assert len({row["source id"] for row in key}) == len(key) >= 6
    assert all(row["sentence"][0] + row["analysis"][0] == "“[" for row in sheet)
    assert not any(row["method"] in (folder / "sheet.csv").read_text() for row in key)
    for shown, hidden in zip(sheet, key, strict=True):
        assert (shown["sentence"] == hidden["original"]) == (hidden["method"] == "Original sentences")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trained": ["d=x"]}, "STEP is one of a, b, c"),
        ({"seed": 1}, "made with another --seed"),
        ({"epochs": 2}, "differs in epochs.*Remove .*models/b to do that step again"),
        ({"own": {"attacker": "nowhere"}}, "no attacker"),
        ({"victim": [f"{__file__}:nouns"]}, "fourth model"),
    ],
)
def test_wrong_calls_are_refused(tables, options, message):
    with pytest.raises(UserError, match=message):
        tables.build("swapped", **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("viba --judge x", "--judge does not apply"), ("structured --only nine", "the tables are main, humans")],
)
def test_the_command_refuses_what_it_would_ignore(tmp_path, arguments, message):
    files = ["--train", "a", "--dev", "b", "--test", "c", "--out", str(tmp_path)]
    result = CliRunner().invoke(app(), ["tables", *arguments.split(), *files])
    assert result.exit_code == 2
    assert message in result.stderr
