"""Each attack, `verify` and `probe` give on a GPU what they give on a CPU. Without a GPU, the pretend one serves."""

from dataclasses import replace

import pytest
import torch

from structattack.engine import AttackOptions, RunOptions, VictimOptions, attack, load, probe, read_results, run, verify
from structattack.engine.models.checkpoint import save_model
from tests.engine.models import toy
from tests.support.sentences import make_rows, make_words, write_rows

pytestmark = pytest.mark.usefixtures("gpu")


def outcomes(results):
    """All but the scores, which rounding may change."""
    return [
        (row["status"], row.get("predicted"), [(it["tokens"], it["predicted"]) for it in row["examples"]])
        for row in results
    ]


def same_on_both(sentences, victim, options=None):
    on_gpu, on_cpu = (
        outcomes(attack(sentences, VictimOptions(victim, device=device, precision=precision), options))
        for device, precision in (("cuda", "auto"), ("cpu", "fp32"))
    )
    assert on_gpu == on_cpu
    return {status for status, *_ in on_gpu}


@pytest.mark.parametrize(("family", "path"), [("bert", "packed"), ("roberta", "packed"), ("deberta", "stock module")])
def test_viba_under_the_fp16_screen(victims, family, path):
    victim, sentences = load(VictimOptions(victims[family])), make_words(30)
    found = outcomes(attack(sentences, victim))
    assert (victim.device.type, victim.screen.name) == ("cuda", "fp16")
    assert victim.exact.name.startswith(path)
    assert victim.tokens["screen"] > 0
    assert found == outcomes(attack(sentences, VictimOptions(victims[family], device="cpu", precision="fp32")))
    assert "success" in {status for status, *_ in found}


def test_a_run_verifies(victims, tmp_path):
    data = write_rows(tmp_path / "data.jsonl", make_rows(30))
    finished = run(data, VictimOptions(victims["bert"], device="cuda"), options=RunOptions(str(tmp_path / "run")))
    outcome = verify(finished.folder, device="cuda")
    assert outcome.passed
    assert outcome.examples > 0


def test_probe(victims, tmp_path):
    torch.backends.cuda.matmul.fp32_precision = "none"  # Its first trial of the model follows the caller's setting.
    data = write_rows(tmp_path / "data.jsonl", make_rows(30))
    on_gpu, on_cpu = (probe(data, VictimOptions(victims["bert"], device=device)) for device in ("cuda", "cpu"))
    for figure, kind in (("probability_fall", "all"), ("hidden_similarity", "others")):
        assert on_gpu[figure][kind]["mean"] == pytest.approx(on_cpu[figure][kind]["mean"], abs=1e-4)


@pytest.mark.parametrize("name", ["rockner", "clare"])
def test_the_baselines_and_their_models(victims, language_models, tmp_path, monkeypatch, name):
    monkeypatch.setattr("structattack.engine.attacks.clare._FILLS", 4)
    monkeypatch.setattr("structattack.engine.attacks.baseline._FEWEST_WORDS", 10)
    masked, _ = language_models
    options = AttackOptions(name, masked_lm=masked, similarity_model=masked)
    if name == "rockner":
        (tmp_path / "names.tsv").write_text("Ivo\tPER\nEk Foods\tORG\nUlm\tLOC\n")
        options = replace(options, gazetteer=str(tmp_path / "names.tsv"))
    assert same_on_both(make_words(10), victims["bert"], options) & {"success", "resisted"}


@pytest.mark.parametrize(
    ("name", "arch"), [("fgsm", "biaffine"), ("fgsm", "bilstm-crf"), ("substitute", "bist"), ("random", "stackptr")]
)
def test_the_attacks_on_structure_and_their_models(language_models, tmp_path, name, arch):
    masked, causal = language_models
    others = [it for it in (toy.PARSERS if arch in toy.PARSERS else toy.TAGGERS) if it != arch]
    for it in {arch, *others, "window"}:
        save_model(toy.random_model(it), tmp_path / it)
    references = tuple(str(tmp_path / it) for it in others)
    options = AttackOptions(name, references=references, fluency_model=causal, meaning_model=masked, meaning_layer=1)
    if name == "substitute":
        options = replace(options, pos_tagger=str(tmp_path / "window"), masked_lm=masked, changed_share=0.5, budget=20)
    if name == "fgsm":  # Its search for the nearest word follows the caller's setting.
        torch.backends.cuda.matmul.fp32_precision = "none"
    (data := tmp_path / "data.conllu").write_text(toy.as_conllu(toy.sentences(6)))
    for device in ("cuda", "cpu"):
        run(data, VictimOptions(str(tmp_path / arch), device=device), options, RunOptions(str(tmp_path / device)))
    rows = list(read_results(tmp_path / "cuda"))
    assert outcomes(rows) == outcomes(read_results(tmp_path / "cpu"))
    assert "invalid" not in {row["status"] for row in rows}
    assert max(row["queries"] for row in rows) > 1
    assert verify(tmp_path / "cuda", device="cuda").passed
