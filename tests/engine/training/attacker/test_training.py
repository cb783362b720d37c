"""Training an attacker against a victim with a planted weakness, and attacking with it."""

import json
import os
import shutil
import signal
from dataclasses import replace

import numpy as np
import psutil
import pytest
from typer.testing import CliRunner

from structattack.cli.main import app
from structattack.engine import (
    AttackOptions,
    RunOptions,
    UserError,
    VictimOptions,
    attack,
    export,
    read_results,
    run,
    verify,
)
from structattack.engine.attacks.consensus import outvoted
from structattack.engine.attacks.results import apply_edits
from structattack.engine.data.source import Source
from structattack.engine.training.attacker.train import train_attacker
from tests.support import annotators
from tests.support.commands import ROOT
from tests.support.sentences import make_words

HERE = "tests.support.annotators:"
VICTIM, REFERENCES = HERE + "tagger_with_a_weakness", (HERE + "tagger", HERE + "other_tagger")
UNSCORED = {"fluency_model": "none", "meaning_model": "none"}
WORDS = make_words(40, seed=5)


def logged(folder, name):
    return np.array([json.loads(line)[name] for line in (folder / "log.jsonl").read_text().splitlines()])


def rises(folder):
    rewards, errors = logged(folder, "reward"), logged(folder, "consensus")
    return rewards[-8:].mean() > rewards[:8].mean() + 2 and errors[-8:].mean() > 2 * errors[:8].mean()


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


@pytest.fixture(scope="module")
def attacker(text, quick, tmp_path_factory):
    folder = tmp_path_factory.mktemp("attacker")
    train_attacker(text, VICTIM, REFERENCES, folder, quick)
    return folder


@pytest.fixture
def judged(attacker):
    return AttackOptions("seq2seq", attacker=str(attacker), references=REFERENCES, max_length_change=2, **UNSCORED)


def test_the_reward_rises_in_process(attacker):
    assert rises(attacker)
    assert logged(attacker, "importance") == pytest.approx(1, abs=1e-3)
    assert (attacker / "log.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_the_reward_rises_on_ray_though_a_worker_is_killed(text, quick, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    notes = []

    def kill_one(phase, progress):
        if (phase, progress.step) == ("reinforcement", 15):
            children = psutil.Process().children(recursive=True)
            os.kill(next(it.pid for it in children if "ray::Actor" in " ".join(it.cmdline())), signal.SIGKILL)

    train_attacker(text, VICTIM, REFERENCES, tmp_path, replace(quick, workers=2), kill_one, notes.append)
    assert notes == ["A worker died. Starting another, and redoing its rollouts."]
    assert rises(tmp_path)
    assert logged(tmp_path, "staleness").tolist() == [0, 1, *[2] * 38]


def test_an_interrupted_training_ends_on_the_same_weights(text, quick, attacker, tmp_path, monkeypatch):
    monkeypatch.setattr("structattack.engine.training.fit.SAVE_SECONDS", 0)

    def stop(phase, progress):
        if (phase, progress.step) == ("reinforcement", 37):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_attacker(text, VICTIM, REFERENCES, tmp_path, quick, stop)
    steps = []
    train_attacker(text, VICTIM, REFERENCES, tmp_path, quick, lambda _, progress: steps.append(progress.step))
    assert steps == [38, 39, 40]
    assert weights(tmp_path) == weights(attacker)
    assert logged(tmp_path, "reward").tolist() == logged(attacker, "reward").tolist()
    with pytest.raises(UserError, match="differs in samples"):
        train_attacker(text, VICTIM, REFERENCES, tmp_path, replace(quick, samples=2))


def test_a_finished_training_loads_only_its_victim(text, quick, attacker, monkeypatch):
    monkeypatch.setattr("structattack.engine.training.attacker.rollout.load_beside", None)
    monkeypatch.setattr("structattack.engine.victims.attacker.Design.build", None)
    assert train_attacker(text, VICTIM, REFERENCES, attacker, quick).step == quick.steps


def test_the_papers_method_learns_too(text, tmp_path):
    sizes = "--hidden 32 --layers 1 --steps 41 --pretrain-steps 40 --batch-sentences 16 --learning-rate 0.01"
    arguments = ["train-attacker", str(text), "--victim", VICTIM, "--references", *REFERENCES, "--out", str(tmp_path)]
    unscored = ["--fluency-model", "none", "--meaning-model", "none"]
    result = CliRunner().invoke(app(), [*arguments, "--preset", "paper", *sizes.split(), *unscored])
    assert result.exit_code == 0, result.output
    rewards = logged(tmp_path, "reward")
    assert rewards[-8:].mean() > rewards[:8].mean() + 2
    results = list(attack(WORDS, options=AttackOptions("seq2seq", attacker=str(tmp_path))))
    assert {result["status"] for result in results} == {"generated"}


def test_generating_needs_no_victim_and_repeats_in_any_batch(attacker, text, tmp_path):
    options = AttackOptions("seq2seq", attacker=str(attacker), samples=3)
    finished = run(text, attack=options, options=RunOptions(str(tmp_path / "run")))
    rows = list(read_results(finished.folder))
    assert finished.summary["statuses"]["generated"] == 80
    assert finished.summary["asr"] is None
    assert finished.summary["examples"] >= 80
    for row in rows:
        for example in row["examples"]:
            assert apply_edits(row["tokens"], example["edits"]) == example["tokens"] != row["tokens"]
            assert [example["text"][start:end] for start, end in example["offsets"]] == example["tokens"]
    few = attack([row["tokens"] for row in rows[:3]], options=options)
    assert [[it["tokens"] for it in row["examples"]] for row in few] == [
        [it["tokens"] for it in row["examples"]] for row in rows[:3]
    ]
    assert next(attack([["word"] * 300], options=options))["status"] == "too_long"
    with pytest.raises(UserError, match="no victim"):
        verify(finished.folder)


def test_successes_verify_export_and_beat_random_edits(judged, text, tmp_path):
    trained, control = (
        run(text, VictimOptions(VICTIM), options, RunOptions(str(tmp_path / options.attack)))
        for options in (judged, replace(judged, attack="random", attacker=None))
    )
    assert trained.summary["asr"] > 2 * control.summary["asr"] > 0
    for finished in (trained, control):
        outcome = verify(finished.folder)
        assert (outcome.passed, outcome.examples) == (True, finished.summary["statuses"]["success"])
    export(trained.folder, tmp_path / "more.conllu")
    exported = list(Source([tmp_path / "more.conllu"]))
    assert [it.pos for it in exported] == annotators.tagger([it.tokens for it in exported])


def test_the_best_of_many_is_the_best_within_the_limits(judged, attacker):
    untaught = str(attacker / "pretrained")  # whose samples differ widely
    options = replace(judged, attacker=untaught, samples=24, max_length_change=0.25)
    written = attack(WORDS, options=AttackOptions("seq2seq", attacker=untaught, samples=24))
    best = list(attack(WORDS, VICTIM, options))

    def errors(words):
        return outvoted(annotators.tagger_with_a_weakness([words])[0], *annotators.tagger([words, words]))

    for words, free, row in zip(WORDS, written, best, strict=True):
        near = [
            it["tokens"] for it in free["examples"] if abs(len(it["tokens"]) - len(words)) <= max(1, len(words) / 4)
        ]
        most = max(map(errors, [words, *near]))
        assert [errors(it["tokens"]) for it in row["examples"]] == [most] * (most > errors(words))
    assert sum(row["status"] == "success" for row in best) > 10


def test_real_scorers_enforce_the_limits(judged):
    small = {"fluency_model": "distilbert/distilgpt2", "meaning_model": "distilbert/distilroberta-base"}
    options = replace(judged, attack="random", attacker=None, samples=30, min_bertscore=0.97, **small)
    rows = [row for row in attack(WORDS[:16], VICTIM, options) if row["examples"]]
    assert rows
    for row in rows:
        assert np.exp(row["examples"][0]["loss"] - row["loss"]) <= 1.25
        assert row["examples"][0]["bertscore"] >= 0.97


def test_wrong_calls_are_refused(attacker, text, quick, tmp_path):
    with pytest.raises(UserError, match="also pass --references"):
        attack(WORDS, VICTIM, AttackOptions("seq2seq", attacker=str(attacker)))
    with pytest.raises(UserError, match="needs --attacker"):
        attack(WORDS, options=AttackOptions("seq2seq"))
    with pytest.raises(UserError, match="is not a folder that"):
        attack(WORDS, options=AttackOptions("seq2seq", attacker=quick.masked_lm))
    broken = shutil.copytree(attacker, tmp_path / "broken")
    (broken / "model.safetensors").write_bytes(weights(attacker)[:100])
    with pytest.raises(UserError, match="cannot be loaded"):
        attack(WORDS, options=AttackOptions("seq2seq", attacker=str(broken)))
    with pytest.raises(UserError, match="victim itself"):
        train_attacker(text, VICTIM, (VICTIM, REFERENCES[0]), tmp_path / "a", quick)
    with pytest.raises(UserError, match="task is pos"):
        train_attacker(text, VICTIM, (HERE + "chain", REFERENCES[0]), tmp_path / "a", quick)
    with pytest.raises(UserError, match="no usual layer"):
        train_attacker(text, VICTIM, REFERENCES, tmp_path / "a", replace(quick, meaning_model=quick.masked_lm))
    assert not (tmp_path / "a").exists()
