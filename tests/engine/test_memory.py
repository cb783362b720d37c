"""Memory is bounded by tokens, however long a row is and however many examples it has."""

import json
import sys

import pytest

from structattack.engine import (
    AttackOptions,
    RunOptions,
    UserError,
    VictimOptions,
    attack,
    compare,
    export,
    read_results,
    run,
    verify,
)
from tests.support.commands import ROOT, finish, start
from tests.support.sentences import make_rows, make_words, write_rows
from tests.support.taggers import moody

MOODY = VictimOptions("tests.support.taggers:moody")
ATTACKS = {"viba": "viba", "custom": f"{ROOT}/examples/swap_case.py:SwapCase"}
# The cap is on what the command takes beyond its libraries.
CAPPED = """
import resource, psutil, structattack.engine.api
cap = psutil.Process().memory_info().data + (700 << 20)
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
"""


def steady(sentences):
    return [["B-PER" if word == "Mira" else "O" for word in words] for words in sentences]


def brittle(sentences):
    """Any added word makes it see a place in the last one."""
    return [[*tags[:-1], "B-LOC" if len(tags) % 2 else "O"] for tags in steady(sentences)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA")
@pytest.mark.parametrize(
    ("victim", "words", "options", "status"),
    [
        ("steady", ["Mira"] * 100 + [f"w{i}" for i in range(1900)], ["--per-sentence", 50, "--budget", 5000], "budget"),
        ("brittle", ["Mira"] + [f"{i:0100}" for i in range(1999)], ["--per-sentence", "all"], "success"),
    ],
    ids=["many queries", "many examples"],
)
def test_the_longest_row_runs_under_a_memory_cap(tmp_path, victim, words, options, status):
    data, out = write_rows(tmp_path / "data.jsonl", [{"tokens": words}]), tmp_path / "run"
    code, _, err = finish(
        start("batch", data, "--victim", f"{__name__}:{victim}", "--out", out, *options, prelude=CAPPED)
    )
    assert code == 0, err
    assert (out / "report.html").is_file()
    assert json.loads((out / "summary.json").read_text())["statuses"][status] == 1
    for path in (out / "results").iterdir():
        path.unlink()  # hundreds of megabytes


@pytest.mark.parametrize("name", ATTACKS)
def test_small_waves_and_packed_examples_change_no_result(tmp_path, monkeypatch, name):
    texts = [{"text": " ".join(words), "id": {"tokens": [1]}} for words in make_words(15, seed=1)]
    data = write_rows(tmp_path / "data.jsonl", [*make_rows(25), *texts])
    options = AttackOptions(ATTACKS[name], per_sentence="all")

    def outputs(out):
        folder = run(data, MOODY, options, RunOptions(str(tmp_path / out), max_examples=60)).folder
        run(data, MOODY, options, RunOptions(str(folder)))
        export(folder, folder / "export.jsonl")
        lines = b"".join(path.read_bytes() for path in sorted((folder / "results").iterdir()))
        read = list(read_results(folder))
        return lines, read, (folder / "export.jsonl").read_bytes(), verify(folder), compare(folder, folder)

    truth, in_memory = outputs("plain"), json.dumps(list(attack(texts, moody, options)))
    for module in ("viba", "simple"):
        monkeypatch.setattr(f"structattack.engine.attacks.{module}.MAX_WAVE_TOKENS", 50)
    monkeypatch.setattr("structattack.engine.attacks.examples._MAX_LOOSE_BYTES", 3000)
    monkeypatch.setattr("structattack.engine.runtime.lines.MAX_LIST_BYTES", 400)
    packed = outputs("packed")
    assert packed == truth
    assert json.dumps(list(attack(texts, moody, options))) == in_memory
    examples = next(row["examples"] for row in packed[1] if len(row["examples"]) > 3)
    assert not isinstance(examples, list)
    assert (examples[-1], examples[3:0:-2]) == (list(examples)[-1], list(examples)[3:0:-2])


def test_a_huge_word_never_reaches_the_victim():
    def watching(batch):
        lengths.extend(len(word) for words in batch for word in words)
        return moody(batch)

    lengths = []
    rows = [["Mira", "x" * 10_001], ["x" * 10_000] * 200, ["Mira", "x" * 10_000]]
    huge, heavy, allowed = attack(rows, watching)
    assert huge["reason"] == "<input>:1: a word of 10,001 characters, over the limit of 10,000"
    assert "2,000,000 characters, over the limit" in heavy["reason"]
    assert ("predicted" in allowed, max(lengths)) == (True, 10_000)


def test_our_own_lack_of_memory_is_not_blamed_on_the_victim(monkeypatch):
    from structattack.engine.victims.custom import CallableVictim

    def encode(victim, sentences):
        if len(sentences) > most or (most == 1 and sentences == [sample[5]]):
            raise MemoryError
        return real(victim, sentences)

    sample, real = make_words(20), CallableVictim.encode
    truth = list(attack(sample, moody))
    monkeypatch.setattr(CallableVictim, "encode", encode)
    most = 4
    assert list(attack(sample, moody)) == truth
    most = 1
    with pytest.raises(UserError, match="structattack ran out of memory on row 5"):
        list(attack(sample, moody))
