import json
from statistics import fmean

import pytest
import torch
import transformers as hf
from typer.testing import CliRunner

from structattack.cli.main import app
from structattack.engine import UserError, VictimOptions, attack
from structattack.engine.data.schemes import spans
from structattack.engine.report.probe import probe, probe_rows
from tests.support.sentences import LABELS, make_rows, write_rows

LONG = ["Mira Olsen Olsen", "Brask Holdings Holdings Holdings", "Ana de Olt", "Bank of Orvane", "Tomas Olsen Olt"]
ROWS = make_rows(30, seed=3) + [{"tokens": f"We said that {name} left".split()} for name in LONG]


def one_at_a_time(folder):
    model, tokenizer = (
        hf.AutoModelForTokenClassification.from_pretrained(folder),
        hf.AutoTokenizer.from_pretrained(folder),
    )

    @torch.no_grad()
    def read(words, masked=()):
        words = ["[MASK]" if i in masked else word for i, word in enumerate(words)]
        inputs = tokenizer(words, is_split_into_words=True, return_tensors="pt")
        output, firsts = (
            model(**inputs, output_hidden_states=True),
            list(map(inputs.word_ids().index, range(len(words)))),
        )
        return output.logits[0, firsts].softmax(1), output.hidden_states[-1][0, firsts]

    found = {name: [] for name in ("all", "boundary", "inner", "inserted", "others")}
    for row in attack(ROWS, folder):
        for start, end, kind in spans(row["predicted"]):
            labels = [LABELS.index(f"{prefix}-{kind}") for prefix in "BI"]
            chance = {
                at: read(row["tokens"], [at])[0][start:end, labels].sum() / (end - start) for at in range(-1, end)
            }
            found["all"].append(float(chance[-1] - (chance[start] + chance[end - 1]) / 2))
            if end - start >= 3:
                found["boundary"].append(found["all"][-1])
                found["inner"].append(fmean(chance[-1] - chance[at] for at in range(start + 1, end - 1)))
        for example in row["examples"]:
            at, sources = example["edits"][0]["position"], list(range(len(row["tokens"])))
            sources.insert(at, -1)
            entity = [sources.index(word) for word in range(*example["entity"])]
            cosines = torch.cosine_similarity(read(example["tokens"])[1], read(example["tokens"], entity)[1]).tolist()
            found["inserted"].append(cosines[at])
            found["others"].append(fmean(it for i, it in enumerate(cosines) if i not in (at, *entity)))
    return found


def test_the_batched_figures_are_those_of_a_plain_loop(tiny, tmp_path):
    figures = probe(write_rows(tmp_path / "data.jsonl", ROWS), VictimOptions(tiny("bert")))
    measured = figures["probability_fall"] | figures["hidden_similarity"]
    for name, values in one_at_a_time(tiny("bert")).items():
        assert len(values) > 1
        assert (measured[name]["count"], measured[name]["mean"]) == pytest.approx(
            (len(values), fmean(values)), abs=1e-5
        )


def test_the_command_prints_and_plots_and_counts_bad_rows(tiny, tmp_path):
    data = write_rows(tmp_path / "data.jsonl", [{"tokens": ["the"] * 300}, *ROWS])
    arguments = ["probe", str(data), "--victim", tiny("bert"), "--out", str(tmp_path / "out"), "--limit", "20"]
    result = CliRunner().invoke(app(), arguments)
    figures = json.loads((tmp_path / "out" / "probe.json").read_text())
    assert (result.exit_code, figures["rows"], figures["unusable"]) == (3, 20, 1)
    assert f"{figures['probability_fall']['all']['mean']:.1%}" in result.stdout
    assert all((tmp_path / "out" / f"figure{n}.png").read_bytes().startswith(b"\x89PNG") for n in (5, 6))


def test_no_entity_gives_no_figure(tiny, tmp_path):
    figures = probe(write_rows(tmp_path / "data.jsonl", [{"tokens": ["said", "that"]}]), VictimOptions(tiny("bert")))
    assert figures["probability_fall"]["all"] == {"mean": None, "standard_error": None, "count": 0}


def test_a_victim_that_gives_only_tags_is_refused(tiny, tmp_path):
    data = write_rows(tmp_path / "data.jsonl", ROWS)
    for victim in VictimOptions("tests.support.sentences:make_rows"), VictimOptions(tiny("bert"), backend="onnx"):
        with pytest.raises(UserError, match="probabilities and hidden states"):
            probe(data, victim)


def test_another_attack_s_rows_are_refused(tiny):
    row = {"status": "success", "tokens": ["Ana"], "predicted": ["B-PER"], "examples": [{"tokens": ["Ivo"]}]}
    with pytest.raises(UserError, match="result rows of ViBA"):
        probe_rows([row], VictimOptions(tiny("bert")))
