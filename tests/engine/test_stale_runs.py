"""Stored rows are trusted only if they are whole, and of this input, this victim and this attack."""

import json
import os
import shutil
from pathlib import Path

import pytest

from structattack.engine import (
    AttackOptions,
    Observer,
    RunOptions,
    UserError,
    VictimOptions,
    compare,
    load,
    predict,
    read_results,
    run,
    verify,
    write_report,
)
from tests.support.commands import ROOT
from tests.support.sentences import make_rows, write_rows

MOODY = VictimOptions("tests.support.taggers:moody")
ROWS = make_rows(200)
GATE = RunOptions("out", fail_above=0.0)

# Its clean tags never change. With the weights "fragile", it loses its way in a sentence that starts with a copy.
WEIGHTED = """
from pathlib import Path

def tag(sentences):
    fragile = Path(__file__).with_name("weights").read_text() == "fragile"
    lost = lambda words: fragile and words[0].istitle() and words[0] in words[1:]
    return [["B-PER" if word.istitle() and not lost(words) else "O" for word in words] for words in sentences]
"""
PLAIN_ROWS = [{"tokens": ["we", "saw", "that", f"Name{'a' * number}", "left"]} for number in range(60)]


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_rows(tmp_path / "data.jsonl", ROWS)


def weighted(folder, weights):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "ner.py").write_text(WEIGHTED)
    Path(folder, "weights").write_text(weights)
    return VictimOptions(f"{folder}/ner.py:tag")


@pytest.mark.parametrize("first", [GATE, RunOptions("out", limit=30)], ids=["finished", "stopped"])
def test_new_weights_behind_a_function_are_noticed(data, first):
    write_rows(data, PLAIN_ROWS)
    victim = weighted("model", "robust")
    assert run(data, victim, options=first).summary["asr"] == 0
    weighted("model", "fragile")
    with pytest.raises(UserError, match=r"row \d+ now comes out differently"):
        run(data, victim, options=GATE)
    weighted("model", "robust")
    assert run(data, victim, options=GATE).failure is None


def test_a_change_is_noticed_in_the_few_rows_that_have_entities(data):
    write_rows(data, [*[{"tokens": ["nothing", "here"]}] * 3000, *PLAIN_ROWS[:2]])
    victim = weighted("model", "robust")
    run(data, victim, options=GATE)
    weighted("model", "fragile")
    with pytest.raises(UserError, match="now comes out differently"):
        run(data, victim, options=GATE)


def test_files_of_one_name_in_two_folders_are_two_victims(data):
    write_rows(data, PLAIN_ROWS)
    old, new = weighted("old", "robust"), weighted("new", "fragile")
    runs = [run(data, victim) for victim in (old, new, old)]
    assert [finished.summary["asr"] for finished in runs] == [0, 1, 0]
    assert runs[0].folder == runs[2].folder != runs[1].folder
    with pytest.raises(UserError, match=r"ner:tag was in .*old and is now in .*new"):
        run(data, new, options=RunOptions(str(runs[0].folder)))


def test_each_victim_gets_the_modules_of_its_own_folder_as_they_are_now(data):
    def tags(folder, label):
        Path(folder).mkdir(exist_ok=True)
        Path(folder, "labels.py").write_text(f"LABEL = {label!r}\n")
        Path(folder, "ner.py").write_text("from labels import LABEL\ntag = lambda b: [[LABEL] * len(w) for w in b]\n")
        return next(predict([["Mira"]], f"{folder}/ner.py:tag"))

    assert [tags("old", "B-A"), tags("new", "B-BB"), tags("new", "B-CCC")] == [["B-A"], ["B-BB"], ["B-CCC"]]
    with pytest.raises(UserError, match="Cannot import"):
        next(predict([["Mira"]], "absent/ner.py:tag"))


@pytest.mark.parametrize(
    "source",
    [
        "def tag(batch):\n    from sibling import LABEL\n",
        "import sys\nsys.path.append(__file__.replace('ner.py', 'src'))\nfrom inner import LABEL\ndef tag(batch):\n",
    ],
    ids=["imported late", "imported from a subfolder"],
)
def test_two_loaded_victims_keep_their_own_modules(data, source):
    def victim(folder):
        Path(folder, "src").mkdir(parents=True)
        for name in ("sibling.py", "src/inner.py"):
            Path(folder, name).write_text(f"LABEL = 'B-{folder}'\n")
        Path(folder, "ner.py").write_text(f"{source}    return [[LABEL] * len(words) for words in batch]\n")
        return load(f"{folder}/ner.py:tag")

    old, new = victim("old"), victim("new")
    assert [next(predict([["Mira"]], it)) for it in (old, new, old)] == [["B-old"], ["B-new"], ["B-old"]]


def test_a_victim_that_is_named_like_a_library_does_not_displace_it(data):
    Path("own").mkdir()
    Path("own", "json.py").write_text("tag = lambda batch: [['O'] * len(words) for words in batch]\n")
    assert next(predict([["Mira"]], "own/json.py:tag")) == ["O"]
    assert __import__("json") is json


def test_a_graphs_external_weights_are_part_of_it(data, tiny):
    import onnx

    from structattack.engine.victims.checkpoint import load_checkpoint
    from structattack.engine.victims.graph_export import exported
    from structattack.engine.victims.locate import locate

    location = locate(tiny("bert"))
    graph = onnx.load(exported(load_checkpoint(location, VictimOptions()), location.fingerprint))
    shutil.copytree(tiny("bert"), "model", ignore=shutil.ignore_patterns("*.safetensors"))
    onnx.save(graph, "model/model.onnx", save_as_external_data=True, location="weights.bin")
    victim, options = VictimOptions("model/model.onnx"), RunOptions("out", limit=10)
    run(data, victim, options=options)
    Path("model/weights.bin").write_bytes(Path("model/weights.bin").read_bytes()[4:] + bytes(4))
    with pytest.raises(UserError, match=r"model\.onnx has changed"):
        run(data, victim, options=options)
    with pytest.raises(UserError, match="not the one with which the run began"):
        verify("out")
    Path("model/model.onnx").write_text("no graph")
    assert write_report("out", "out/report.html").is_file()


@pytest.mark.parametrize("edited", ["mine.py", "swap_case.py"])
def test_a_custom_attacks_source_is_part_of_the_run(data, edited):
    shutil.copy(ROOT / "examples" / "swap_case.py", ".")
    Path("mine.py").write_text("import swap_case\n\nclass Mine(swap_case.SwapCase):\n    pass\n")
    attack = AttackOptions("mine.py:Mine")
    for name in ("old", "same"):
        run(data, MOODY, attack, RunOptions(name))
    assert compare("old", "same").passed
    with open(edited, "a") as source:
        source.write("\n    def succeeds(self, *_):\n        return False\n")
    with pytest.raises(UserError, match="the attack mine:Mine has changed"):
        run(data, MOODY, attack, RunOptions("old"))
    with pytest.raises(UserError, match="not the one with which the run began"):
        verify("old")
    assert run(data, MOODY, attack, RunOptions("new")).summary["asr"] == 0
    assert "the source of mine.py:Mine has changed" in compare("old", "new").failures[0]


@pytest.mark.parametrize("rows", [200, 30_000])
def test_input_that_is_cut_short_during_the_run_never_completes_it(data, rows):
    class Truncating(Observer):
        def advance(self, done, expected, examples):
            if done:
                os.truncate(data, min(data.stat().st_size, len(line) * (rows // 2)))

    line = json.dumps({"tokens": ["nothing", "here"], "padding": "x" * 200}) + "\n"
    data.write_text(line * rows)
    with pytest.raises(UserError, match=r"data\.jsonl: changed while it was read"):
        run(data, MOODY, options=RunOptions("out"), observer=Truncating())
    assert not json.loads(Path("out/summary.json").read_text())["complete"]


def forge_rates(summary):
    summary |= {"asr": 0.0, "asr_upper": 0.0}


def forge_all_the_figures(summary):
    for counts, prefix in ((summary["statuses"], ""), (summary["counts"], "status:")):
        counts[f"{prefix}resisted"] += counts[f"{prefix}success"]
        counts[f"{prefix}success"] = 0
    forge_rates(summary)


def forge_the_end(summary):
    summary["complete"] = True


@pytest.mark.parametrize(("forge", "limit"), [(forge_rates, None), (forge_all_the_figures, None), (forge_the_end, 50)])
def test_a_summary_that_disagrees_with_the_rows_passes_no_gate(data, forge, limit):
    summary = run(data, MOODY, options=RunOptions("out", limit=limit)).summary
    forge(summary)
    Path("out/summary.json").write_text(json.dumps(summary))
    for gate in (lambda: run(data, MOODY, options=RunOptions("out", fail_above=1.0)), lambda: compare("out", "out")):
        with pytest.raises(UserError, match=r"summary\.json disagrees with the run's rows"):
            gate()


def test_a_run_that_only_claims_to_be_complete_passes_no_gate(data):
    summary = run(data, MOODY, options=RunOptions("out", limit=50)).summary
    Path("out/summary.json").write_text(json.dumps(summary | {"complete": True, "estimate": None}))
    with pytest.raises(UserError, match="the input has more rows"):
        run(data, MOODY, options=RunOptions("out", fail_above=1.0))


class Interrupting(Observer):
    def advance(self, rows, expected, examples):
        if rows:
            raise KeyboardInterrupt


def test_results_stay_until_those_that_overwrite_them_are_whole(data):
    first = list(read_results(run(data, MOODY, options=RunOptions("out")).folder))
    second = list(read_results(run(data, MOODY, AttackOptions(seed=1), RunOptions("whole")).folder))
    with pytest.raises(KeyboardInterrupt):
        run(data, MOODY, AttackOptions(seed=1), RunOptions("out", overwrite=True), observer=Interrupting())
    assert list(read_results("out")) == first != second
    assert "is being overwritten" in compare("whole", "out").failures[0]
    run(data, MOODY, AttackOptions(seed=1), RunOptions("out"))
    assert list(read_results("out")) == second
    assert set(os.listdir("out")) - {".lock"} == {"manifest.json", "summary.json", "results", "report.html"}


def test_a_kill_at_any_step_of_an_overwrite_leaves_one_whole_run(data, monkeypatch):
    def replace(source, target):
        if next(steps_left) == 0:
            raise KeyboardInterrupt
        real_replace(source, target)

    write_rows(data, ROWS[:8])
    real_replace, other = os.replace, AttackOptions(seed=1)
    second = list(read_results(run(data, MOODY, other, RunOptions("whole")).folder))
    for step in range(1, 9):
        out, steps_left = f"out{step}", iter(range(step, -100, -1))
        run(data, MOODY, options=RunOptions(out))
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(os, "replace", replace)
            run(data, MOODY, other, RunOptions(out, overwrite=True))
        assert list(read_results(run(data, MOODY, other, RunOptions(out)).folder)) == second
