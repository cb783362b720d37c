import json
from dataclasses import replace

import pyarrow.parquet as pq
import pytest
import torch
import transformers as hf

from structattack.bench.attackers import race
from structattack.engine import (
    AttackOptions,
    RunOptions,
    UserError,
    VictimOptions,
    attack,
    export,
    load,
    read_results,
    run,
    verify,
)
from structattack.engine.attacks.baseline import is_strict
from structattack.engine.attacks.registry import make_attack
from structattack.engine.attacks.results import new_example
from structattack.engine.data.schemes import spans
from structattack.engine.data.source import Source
from structattack.engine.report.closeness import closeness
from structattack.engine.report.verify import faults
from structattack.engine.victims.custom import plain_tagger
from structattack.engine.victims.filler import load_filler
from structattack.engine.victims.locate import locate
from structattack.kernels import int8
from tests.support.commands import ROOT
from tests.support.sentences import WORDS, make_rows, make_words, write_rows
from tests.support.taggers import moody
from tests.support.tiny import BERT

NAMES = "Ivo\tPER\nRuth van Ek\tPER\nEk Foods\tORG\nUlm\tLOC\nUpper Ulm Bay\tLOC\n"
HAN = [chr(0x4E00 + i) for i in range(1100)]
LATIN = [a + b + c for a in "bdfgklmnprstv" for b in ("a", "e", "i", "o", "u", "ai", "ou") for c in "bdfgklmnprstv"]


def random_masked_lm(folder, words):
    pieces = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words])
    hf.BertTokenizer(vocab={piece: i for i, piece in enumerate(pieces)}, do_lower_case=False).save_pretrained(folder)
    torch.manual_seed(0)
    config = hf.BertConfig(vocab_size=len(pieces), initializer_range=0.2, **BERT | {"num_hidden_layers": 1})
    hf.BertForMaskedLM(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def english(tmp_path_factory):
    """It serves as the sentence encoder too."""
    return random_masked_lm(tmp_path_factory.mktemp("english"), WORDS + LATIN)


@pytest.fixture
def options(english, tmp_path, monkeypatch):
    monkeypatch.setattr("structattack.engine.attacks.clare._FILLS", 4)
    (names := tmp_path / "names.tsv").write_text(NAMES)
    return {
        "entity": AttackOptions("rockner", level="entity", gazetteer=str(names)),
        "context": AttackOptions("rockner", level="context", masked_lm=english),
        "full": AttackOptions("rockner", gazetteer=str(names), masked_lm=english),
        "clare": AttackOptions("clare", masked_lm=english, similarity_model=english),
    }


@pytest.mark.parametrize(
    ("name", "victim"),
    [("entity", {}), ("context", {}), ("full", {"max_length": 16}), ("clare", {})],
)
def test_the_engine_equals_the_one_at_a_time_form(tiny, options, name, victim):
    sentences = make_words(16 if name == "clare" else 40)
    found = race(sentences, VictimOptions(tiny("bert"), device="cpu", **victim), options[name], sentences)
    assert found.differing == []
    assert found.attacked >= found.successes >= 3


@pytest.mark.skipif(not int8.is_supported(), reason="there is no int8 screen")
def test_clare_scores_few_actions_exactly_and_recovers_from_too_narrow_a_band(tiny, options):
    sentences, fp32 = make_words(16), VictimOptions(tiny("bert"), device="cpu", precision="fp32")
    truth = list(attack(sentences, fp32, options["clare"]))
    victim = load(replace(fp32, precision="int8"), sample=sentences)
    assert list(attack(sentences, victim, options["clare"])) == truth
    assert victim.tokens["exact"] < victim.tokens["screen"]
    victim.screen.band, victim.screen.audit_share = 1e-6, 0.5
    assert list(attack(sentences, victim, options["clare"])) == truth
    assert victim.screen.failures


def as_conllu(row):
    """Each word hangs from the next, so that edits meet heads and the root."""
    last = len(row["tokens"])
    return "".join(
        f"{i}\t{word}\t_\tX\t_\t_\t{0 if i == last else i + 1}\t{'root' if i == last else 'dep'}\t_\tNER={tag}\n"
        for i, (word, tag) in enumerate(zip(row["tokens"], row["tags"], strict=True), 1)
    )


@pytest.mark.parametrize("name", ["full", "clare"])
def test_a_run_resumes_verifies_and_exports(tiny, options, english, tmp_path, name):
    rows, out = make_rows(60), str(tmp_path / "run")
    (data := tmp_path / "data.conllu").write_text("\n".join(map(as_conllu, rows)) + "\n")
    victim, chosen = VictimOptions(tiny("bert"), precision="fp32"), replace(options[name], similarity_model=english)
    run(data, victim, chosen, RunOptions(out, limit=21))
    summary = run(data, victim, chosen, RunOptions(out)).summary
    results = list(read_results(out))
    assert [row["examples"][:1] and row["examples"][0]["edits"] for row in results] == [
        row["examples"][:1] and row["examples"][0]["edits"] for row in attack(rows, victim, chosen)
    ]
    examples = [example for row in results for example in row["examples"]]
    assert {edit["op"] for example in examples for edit in example["edits"]} == {"replace", "insert", "delete"}
    attacked = summary["statuses"]["success"] + summary["statuses"]["resisted"]
    assert summary["strict_asr"] == sum(row.get("strict", 0) for row in results) / attacked < summary["asr"]
    assert summary["similarity"] == pytest.approx(sum(it["similarity"] for it in examples) / len(examples))
    assert verify(out).passed

    labelled = [(example["tokens"], example["labels"]) for example in examples if example["labels"]]
    for suffix in ("conllu", "jsonl", "parquet"):
        export(out, tmp_path / f"out.{suffix}")
        assert [(it.tokens, it.tags) for it in Source([tmp_path / f"out.{suffix}"])] == labelled
    assert all(it.heads.count(0) == 1 for it in Source([tmp_path / "out.conllu"]))
    written = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert written == pq.read_table(tmp_path / "out.parquet").to_pylist()


def test_ray_gives_the_same_rows_and_a_changed_gazetteer_is_another_run(options, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")
    data, victim = write_rows(tmp_path / "data.jsonl", make_rows(40)), VictimOptions("tests.support.taggers:moody")
    out = str(tmp_path / "run")
    run(data, victim, options["entity"], RunOptions(out, workers=1, limit=30))
    assert list(read_results(out)) == list(attack(make_rows(30), moody, options["entity"]))
    (tmp_path / "names.tsv").write_text(NAMES + "Oslo\tLOC\n")
    with pytest.raises(UserError, match="the gazetteer has changed"):
        run(data, victim, options["entity"], RunOptions(out))


def by_list(sentences):
    known = {"Ana": "B-PER", "Olt": "I-PER", "林": "B-PER", "舟": "I-PER"}
    return [[known.get(word, "O") for word in words] for words in sentences]


@pytest.mark.parametrize(
    ("name", "text", "labels"),
    [
        ("Ivo", "We met Ivo, then Ivo.", "O O B-PER O O B-PER O"),
        ("Ruth van Ek", "We met Ruth van Ek, then Ruth van Ek.", "O O B-PER I-PER I-PER O O B-PER I-PER I-PER O"),
    ],
)
def test_labels_and_text_follow_a_new_name(options, tmp_path, name, text, labels):
    (tmp_path / "names.tsv").write_text(f"{name}\tPER\nAna Olt\tPER\n")
    (result,) = attack(["We met Ana Olt, then Ana Olt."], by_list, options["entity"])
    (example,) = result["examples"]
    assert (example["text"], example["labels"], result["strict"]) == (text, labels.split(), True)


def test_a_new_name_for_a_wrong_entity_has_no_labels(options):
    (result,) = attack(
        [{"tokens": ["Ana", "Olt", "Inc"], "tags": ["B-ORG", "I-ORG", "I-ORG"]}], by_list, options["entity"]
    )
    assert (result["status"], result["examples"][0]["labels"], result["strict"]) == ("success", None, False)


@pytest.mark.parametrize(("changed", "strict"), [(0, False), (2, False), (3, True)])
def test_a_change_near_a_fill_is_not_strict(changed, strict):
    result = {"tokens": list("abcde"), "predicted": ["O"] * 5}
    predicted = ["B-X" if i == changed else "O" for i in range(6)]
    example = new_example(result, [{"op": "insert", "position": 0, "token": "x"}], predicted)
    assert is_strict(result["predicted"], example, 2) == strict


@pytest.mark.parametrize(
    ("clean", "predicted", "strict"),
    [
        ("B-LOC I-LOC I-LOC I-LOC O", "B-ORG I-ORG I-ORG I-ORG I-ORG I-ORG", False),
        ("B-LOC I-LOC I-LOC I-LOC O", "O O O O O O", False),
        ("O O O O O", "O B-ORG I-ORG I-ORG I-ORG I-ORG", False),
        ("B-PER B-LOC I-LOC I-LOC O", "O B-ORG I-ORG I-ORG I-ORG I-ORG", True),
    ],
)
def test_a_fill_can_shift_the_whole_of_a_long_entity(clean, predicted, strict):
    result = {"tokens": list("abcde"), "predicted": clean.split()}
    example = new_example(result, [{"op": "insert", "position": 5, "token": "x"}], predicted.split())
    assert is_strict(result["predicted"], example, 2) == strict


def test_a_masked_lm_is_refused_for_another_alphabet(options):
    with pytest.raises(UserError, match="knows only 0 words in the script"):
        attack(["Вчера Ana читала книгу."], by_list, options["context"])


def test_a_repeated_gap_is_run_once(english):
    filler, rows = load_filler(locate(english), VictimOptions(device="cpu")), []
    filler._model.register_forward_pre_hook(lambda _, __, it: rows.extend(it["input_ids"]), with_kwargs=True)
    words = ["they", "left", "today"]
    first, other, again = filler.ranked([(words, 1), (words, 2), (words.copy(), 1)])
    assert first == again != other
    assert len(rows) == 2


def test_verify_notices_what_is_not_so(options):
    chosen, plain = make_attack(options["context"], ""), plain_tagger(moody, VictimOptions())
    result = next(row for row in attack(make_words(30), moody, options["context"]) if row["examples"])
    assert not list(faults(result, chosen, plain))
    assert "strict" in next(faults(result | {"strict": not result["strict"]}, chosen, plain))
    edits = [{"op": "replace", "position": spans(result["predicted"])[0][0], "token": "x"}]
    forged = new_example(result, edits, result["predicted"])
    for name in ("context", "entity", "clare"):
        assert "not ones that the attack makes" in make_attack(options[name], "").fault(result, forged, plain)


def test_chinese_gets_characters_and_refuses_an_english_masked_lm(options, tmp_path):
    (tmp_path / "names.tsv").write_text("欧阳明\tPER\n")
    with pytest.raises(UserError, match="knows only 0 words in the script"):
        attack(["昨天林舟在学校读书。"], by_list, options["full"])
    chinese = replace(options["full"], masked_lm=random_masked_lm(tmp_path / "chinese", HAN))
    (result,) = attack(["昨天林舟在学校读书。"], by_list, chinese)
    (example,) = result["examples"]
    assert example["text"][2:6] == "欧阳明在"
    assert example["text"] == "".join(example["tokens"])
    assert spans(example["labels"]) == [(2, 5, "PER")]
    assert {edit["token"] for edit in example["edits"] if "tag" not in edit} & set(HAN)


def test_rows_that_cannot_be_attacked_say_so(options):
    results = attack([["we", "left"], ["Ana", "."], [], ["Ana", "left"]], by_list, options["context"])
    assert [result["status"] for result in results] == ["no_entity", "no_position", "invalid", "resisted"]


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("full", {"gazetteer": None}, "needs --gazetteer"),
        ("full", {"gazetteer": "absent.tsv"}, "absent.tsv: cannot be read"),
        ("full", {"level": "context"}, "leave out --gazetteer"),
        ("context", {"budget": 5}, "leave out --per-sentence and --budget"),
        ("clare", {"level": "entity"}, "--level is for --attack rockner"),
        ("clare", {}, "ranks by probabilities"),
    ],
)
def test_wrong_calls_are_refused(options, name, changes, message):
    with pytest.raises(UserError, match=message):
        attack([["Ana"]], by_list, replace(options[name], **changes))


def test_a_gazetteer_of_other_types_is_refused(tiny, options, tmp_path):
    (tmp_path / "names.tsv").write_text("Ivo\tperson\n")
    with pytest.raises(UserError, match=r"none of its types \(person\)"):
        attack([["Ana"]], VictimOptions(tiny("bert"), precision="fp32"), options["entity"])


def test_any_attack_gets_similarity_during_or_after_its_run(english, tmp_path):
    data, victim = write_rows(tmp_path / "data.jsonl", make_rows(40)), VictimOptions("tests.support.taggers:moody")
    plain = run(data, victim, options=RunOptions(str(tmp_path / "plain")))
    scored = run(data, victim, AttackOptions(similarity_model=english), RunOptions(str(tmp_path / "scored")))
    assert [plain.summary[key] for key in ("similarity", "edit_distance", "strict_asr")] == [None, 1.0, None]
    expected = {"similarity": pytest.approx(scored.summary["similarity"], abs=1e-4), "edit_distance": 1.0}
    assert closeness(plain.folder, english) == expected

    model, tokenizer = hf.AutoModel.from_pretrained(english), hf.AutoTokenizer.from_pretrained(english)
    for row in (row for row in read_results(scored.folder) if row["examples"]):
        texts = (" ".join(it["tokens"]) for it in (row, row["examples"][0]))
        a, b = (model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0) for text in texts)
        assert row["examples"][0]["similarity"] == pytest.approx(torch.cosine_similarity(a, b, 0).item(), abs=1e-4)


def test_attacks_on_parsers_get_similarity_too(english, tmp_path):
    here, unscored = "tests.support.annotators:", {"fluency_model": "none", "meaning_model": "none"}
    chosen = AttackOptions("substitute", pos_tagger=here + "tagger", masked_lm=english, **unscored)
    data = write_rows(tmp_path / "data.jsonl", [{"tokens": words} for words in make_words(12)])
    victim, out = VictimOptions(here + "moody_chain"), RunOptions(str(tmp_path / "run"))
    summary = run(data, victim, replace(chosen, similarity_model=english), out).summary
    assert 0 < summary["similarity"] < 1 <= summary["edit_distance"]
