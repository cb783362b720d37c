"""The attacks on parsers and taggers."""

import dataclasses
import json
import math
import shutil

import pytest
import torch
import transformers as hf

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
from structattack.engine.attacks.structure import matches
from structattack.engine.data.sentence import Sentence
from structattack.engine.data.source import Source
from structattack.engine.models.checkpoint import load_model
from structattack.engine.scoring import syntax
from structattack.engine.training.options import TrainOptions
from structattack.engine.training.train import train
from structattack.engine.victims.annotators import load_annotator
from structattack.engine.victims.checkpoint import load_checkpoint
from structattack.engine.victims.graph_export import exported
from structattack.engine.victims.locate import locate
from tests.engine.models import toy
from tests.support import annotators
from tests.support.commands import ROOT
from tests.support.sentences import make_words

HERE = "tests.support.annotators:"
UNSCORED = {"fluency_model": "none", "meaning_model": "none"}
WORDS = make_words(40)


@pytest.fixture(scope="module")
def substitute(tiny, tmp_path_factory):
    """Options with a masked LM of random weights, which proposes the tiny vocabulary's whole words."""
    folder = tmp_path_factory.mktemp("filler")
    torch.manual_seed(0)
    hf.AutoModelForMaskedLM.from_config(hf.AutoConfig.from_pretrained(tiny("bert"))).save_pretrained(folder)
    hf.AutoTokenizer.from_pretrained(tiny("bert")).save_pretrained(folder)
    return AttackOptions("substitute", pos_tagger=HERE + "tagger", masked_lm=str(folder), **UNSCORED)


@pytest.fixture
def chains(tmp_path):
    """A treebank on which `chain` and `tagger` are right."""
    sentences = [
        Sentence(
            words, pos=annotators.tagger([words])[0], heads=list(range(len(words))), relations=["dep"] * len(words)
        )
        for words in WORDS
    ]
    (tmp_path / "chains.conllu").write_text(toy.as_conllu(sentences))
    return tmp_path / "chains.conllu"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The toy treebank, and a folder for each architecture trained on it."""
    folder = tmp_path_factory.mktemp("models")
    (folder / "toy.conllu").write_text(toy.as_conllu(toy.sentences(120)))
    for arch in (*toy.PARSERS, *toy.TAGGERS):
        sizes = {} if arch in ("loglinear", "window") else {"hidden": 24, "layers": 1}
        options = TrainOptions(epochs=6, batch_words=100, precision="fp32", **sizes)
        train(arch, folder / "toy.conllu", folder / "toy.conllu", folder / arch, options)
    return folder


@pytest.mark.parametrize("victim", ["moody_chain", "moody_tagger"])
def test_substitutions_are_real_and_keep_to_their_limits(chains, substitute, tmp_path, victim):
    finished = run(chains, VictimOptions(HERE + victim), substitute, RunOptions(str(tmp_path / "run")))
    rows, predict = list(read_results(finished.folder)), getattr(annotators, victim)
    for row in rows:
        assert [row["predicted"]] == predict([row["tokens"]])
        assert len(row["tokens"]) >= 7 or row["status"] == "no_position"
        for example in row["examples"]:
            assert [example["predicted"]] == predict([example["tokens"]])
            assert matches(example["predicted"], row["gold"]) < matches(row["predicted"], row["gold"])
            assert 0 < len(row["tokens"]) - matches(example["tokens"], row["tokens"]) <= 0.15 * len(row["tokens"])
            assert annotators.tagger([example["tokens"]]) == annotators.tagger([row["tokens"]])
    outcome, figures = verify(finished.folder), finished.summary["structure"]
    assert outcome.passed
    assert outcome.examples > 15
    assert figures["after"]["accuracy"] < figures["before"]["accuracy"]
    assert (figures["after"]["non_trees"] > figures["before"]["non_trees"]) == (victim == "moody_chain")

    export(finished.folder, tmp_path / "train.conllu")
    key = "heads" if victim == "moody_chain" else "pos"
    expected = [(example["tokens"], row["gold"]) for row in rows for example in row["examples"]]
    assert [(it.tokens, getattr(it, key)) for it in Source([tmp_path / "train.conllu"])] == expected
    with pytest.raises(UserError, match="only CoNLL-U"):
        export(finished.folder, tmp_path / "train.jsonl")


def test_a_steady_victim_resists_and_budgets_hold(substitute):
    results = list(attack(WORDS, annotators.chain, substitute))
    assert {result["status"] for result in results} == {"resisted", "no_position"}
    for free, bound in zip(
        results, attack(WORDS, annotators.chain, dataclasses.replace(substitute, budget=9)), strict=True
    ):
        assert bound["queries"] <= 9
        assert free["queries"] < 30 or (bound["status"], bound["queries"]) == ("budget", 9)


@pytest.mark.slow
def test_workers_give_the_same_rows(chains, substitute, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    options = dataclasses.replace(substitute, references=(HERE + "chain", HERE + "other_chain"))
    alone, shared = (
        run(chains, VictimOptions(HERE + "moody_chain"), options, RunOptions(str(tmp_path / str(n)), workers=n))
        for n in (None, 2)
    )
    assert list(read_results(alone.folder)) == list(read_results(shared.folder))
    assert alone.summary["structure"] == shared.summary["structure"]
    before = alone.summary["structure"]["before"]
    assert before["against_references"]["words"]["b"] == pytest.approx(1 - before["accuracy"])


@pytest.mark.parametrize("archs", [toy.PARSERS, toy.TAGGERS], ids=["parse", "pos"])
def test_fgsm_ascends_the_loss_and_verifies(trained, tmp_path, archs):
    victim, *references = (str(trained / arch) for arch in archs)
    options = AttackOptions("fgsm", references=tuple(references), step=8.0, **UNSCORED)
    finished = run(trained / "toy.conllu", VictimOptions(victim), options, RunOptions(str(tmp_path / "run")))
    rows, model = list(read_results(finished.folder)), load_model(victim)
    changed = [(row, it) for row in rows for it in row["examples"] or ([row["attempt"]] if "attempt" in row else [])]
    assert len(changed) > 50

    clean = model.predict([row["tokens"] for row, _ in changed])
    edited = [dataclasses.replace(old, tokens=new["tokens"]) for old, (_, new) in zip(clean, changed, strict=True)]
    assert model.loss(model.batch(edited)) > model.loss(model.batch(clean))
    for row, new in changed:
        wrong = [
            sum(b == c != a for a, b, c in zip(it["predicted"], *it["references"], strict=True)) for it in (row, new)
        ]
        assert (row["status"] == "success") == (wrong[1] > wrong[0])
    outcome = verify(finished.folder)
    assert outcome.passed
    assert outcome.examples

    gold = list(Source([trained / "toy.conllu"]))
    found, before = model.predict([it.tokens for it in gold]), finished.summary["structure"]["before"]
    expected = (
        [syntax.uas(gold, found), syntax.las(gold, found)]
        if archs == toy.PARSERS
        else [syntax.tag_accuracy(gold, found), None]
    )
    assert [before["accuracy"], before["las"]] == expected
    assert finished.summary["structure"]["after"]["accuracy"] is None


@pytest.mark.parametrize(
    ("victim", "options", "words"),
    [
        ("chain", {"attack": "fgsm"}, "needs --references"),
        ("chain", {"attack": "fgsm", "references": (HERE + "other_chain",) * 2}, "needs gradients from the victim"),
        ("chain", {"pos_tagger": None}, "needs --pos-tagger"),
        ("chain", {"pos_tagger": HERE + "other_chain"}, "not a POS tagger"),
        ("tagger", {}, "is the victim itself"),
        ("chain", {"references": (HERE + "other_chain", HERE + "tagger")}, "task is parse"),
        ("chain", {"references": (HERE + "other_chain", HERE + "backward_chain")}, "annotation conventions"),
        ("chain", {"per_sentence": 2}, "--per-sentence"),
        ("chain", {"edit": "replace"}, "--edit is for --attack viba"),
    ],
)
def test_wrong_set_ups_are_refused_before_any_row(substitute, victim, options, words):
    with pytest.raises(UserError, match=words):
        chosen = (
            AttackOptions(**options, **UNSCORED) if "attack" in options else dataclasses.replace(substitute, **options)
        )
        attack(WORDS, HERE + victim, chosen)


def test_a_parser_is_no_victim_for_viba(trained):
    with pytest.raises(UserError, match="--attack substitute"):
        attack(WORDS, str(trained / "bist"))


def test_a_transformers_pos_model_has_opaque_labels(tiny, tmp_path):
    folder, labels = (
        shutil.copytree(tiny("roberta"), tmp_path / "pos"),
        ["INTJ", "SCONJ", "SYM", "-LRB-", "PRP$", "I", "B"],
    )
    config = json.loads((folder / "config.json").read_text()) | {"id2label": dict(enumerate(labels)), "label2id": None}
    (folder / "config.json").write_text(json.dumps(config))
    *found, long = load_annotator(locate(str(folder)), VictimOptions(), []).annotate([*WORDS, ["a"] * 200])
    assert long.pos is None

    model, tokenizer = (
        hf.AutoModelForTokenClassification.from_pretrained(folder),
        hf.AutoTokenizer.from_pretrained(folder, add_prefix_space=True),
    )
    for words, sentence in zip(WORDS, found, strict=True):
        inputs = tokenizer(words, is_split_into_words=True, return_tensors="pt")
        best = model(**inputs).logits[0].argmax(1)
        assert sentence.pos == [labels[best[inputs.word_ids().index(i)]] for i in range(len(words))]


@pytest.mark.parametrize("task", ["parse", "pos"])
def test_spacy_parses_and_tags(task):
    pytest.importorskip("en_core_web_sm")
    annotator = load_annotator(locate("spacy:en_core_web_sm"), VictimOptions(task=task), [])
    (found,) = annotator.annotate([["The", "dog", "barked", "."]])
    assert (found.heads or found.pos) == ([2, 3, 0, 3] if task == "parse" else ["DET", "NOUN", "VERB", "PUNCT"])


def test_a_run_is_scored_by_real_language_models(substitute, tmp_path):
    small = {"fluency_model": "distilbert/distilgpt2", "meaning_model": "distilbert/distilroberta-base"}
    options = AttackOptions("substitute", pos_tagger=HERE + "tagger", **small)
    finished = run(
        ROOT / "examples" / "news.jsonl", VictimOptions(HERE + "moody_chain"), options, RunOptions(str(tmp_path))
    )
    rows, figures = list(read_results(tmp_path)), finished.summary["structure"]
    assert figures["before"]["perplexity"] == pytest.approx(math.exp(sum(row["loss"] for row in rows) / len(rows)))
    assert figures["before"]["perplexity"] < figures["after"]["perplexity"] < 3 * figures["before"]["perplexity"]
    assert 0.9 < figures["bertscore"] < 1


def test_an_onnx_tagger_equals_its_transformers_model(tiny, tmp_path):
    location = locate(tiny("bert"))
    folder = shutil.copytree(tiny("bert"), tmp_path / "graph", ignore=shutil.ignore_patterns("*.safetensors"))
    shutil.copytree(
        exported(load_checkpoint(location, VictimOptions()), location.fingerprint).parent, folder, dirs_exist_ok=True
    )
    graph, stock = (load_annotator(it, VictimOptions(), []) for it in (locate(str(folder)), location))
    assert graph.describe()["path"] == "ONNX Runtime"
    assert graph.annotate(WORDS) == stock.annotate(WORDS)
