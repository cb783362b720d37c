"""The models that people bring."""

import copy
import json
import shutil

import pytest
import torch
import transformers as hf
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from structattack.engine import AttackOptions, UserError, VictimOptions, attack, load, predict
from structattack.engine.victims.load import load_plain
from structattack.engine.victims.locate import locate
from structattack.kernels import int8
from tests.support import reference
from tests.support.sentences import LABELS, WORDS, make_words
from tests.support.tiny import FAMILIES

ODD = [
    "",
    "\u200b",
    " ",
    "a b",
    ",",
    "Mira",
    "[MASK]",
    "[SEP]",
    "<pad>",
    "<mask>",
    "</s>",
    "林",
    "🚀",
    "e\u0301",
    "x" * 12,
]


@pytest.fixture
def copied(tiny, tmp_path):
    """A copy of the tiny BERT, with its config and weights changed."""

    def make(config=None, weights=lambda tensors: tensors):
        folder = shutil.copytree(tiny("bert"), tmp_path / "model")
        stated = json.loads((folder / "config.json").read_text())
        stated.pop("label2id", None)
        (folder / "config.json").write_text(json.dumps(stated | (config or {})))
        save_file(weights(load_file(f"{tiny('bert')}/model.safetensors")), folder / "model.safetensors")
        return str(folder)

    return make


@pytest.mark.parametrize("family", FAMILIES)
def test_every_word_gets_the_tag_that_the_stock_tokenizer_and_model_give(tiny, family):
    tag, _ = reference.stock_tagger(tiny(family))
    options = VictimOptions(tiny(family))
    victim, plain = load(options), load_plain(locate(options.victim), options)

    @settings(max_examples=25)
    @given(st.lists(st.lists(st.sampled_from(ODD), max_size=7).map(lambda words: [*words, "Brask"]), max_size=4))
    def holds(sentences):
        expected = [tag(words) for words in sentences]
        assert list(predict(sentences, victim)) == expected
        assert [plain.predict(words) for words in sentences] == expected

    holds()


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_nothing_is_truncated(tiny, family):
    victim = load(tiny(family))
    room = victim.encode([["a"]]).limit
    assert room == (126 if family == "bert" else 127 - hf.AutoConfig.from_pretrained(tiny(family)).pad_token_id)
    filler = next(word for word in WORDS if victim.encode([[word]]).first[1] == 1)
    pieces = victim.encode([["Okafor"]]).first[1]
    sizes = [room - pieces, room - pieces + 1, room, room + 1]
    results = list(attack([["Okafor"] + [filler] * (size - pieces) for size in sizes], victim, AttackOptions(budget=4)))
    assert [result["status"] == "too_long" for result in results] == [False, True, True, True]
    assert ["predicted" in result for result in results] == [True, True, True, False]
    assert results[3]["reason"] == f"<input>:4: {room + 1} tokens, and the victim takes {room}"


def test_unnamed_labels_stop_the_run_and_name_the_option(copied, tiny):
    folder, sentences = copied({"id2label": {i: f"LABEL_{i}" for i in range(7)}}), make_words(20)
    with pytest.raises(UserError, match=r"LABEL_0.*--labels"):
        load(folder)
    with pytest.raises(UserError, match="names 2 labels"):
        load(VictimOptions(folder, labels="O,B-X"))
    named = VictimOptions(folder, labels=", ".join(LABELS))
    assert list(attack(sentences, named)) == list(attack(sentences, tiny("bert")))


def test_o_is_found_by_name(copied, tiny):
    def reversed_head(tensors):
        return {name: t.flip(0) if name.startswith("classifier") else t for name, t in tensors.items()}

    folder, sentences = copied({"id2label": dict(enumerate(LABELS[::-1]))}, reversed_head), make_words(30)
    assert list(attack(sentences, folder)) == list(attack(sentences, tiny("bert")))


@pytest.mark.parametrize(
    ("weights", "named"),
    [
        (lambda tensors: {name: t for name, t in tensors.items() if "classifier" not in name}, "classifier.weight"),
        (lambda tensors: tensors | {"crf.transitions": torch.zeros(7, 7)}, "crf.transitions"),
    ],
)
def test_missing_and_ignored_weights_are_refused(copied, weights, named):
    with pytest.raises(UserError, match=f"{named}.*module:object"):
        load(copied(weights=weights))


def test_a_row_that_gives_nan_is_invalid_and_spoils_no_other(copied, tiny):
    poisoned = hf.AutoTokenizer.from_pretrained(tiny("bert")).convert_tokens_to_ids("!")

    def poison(tensors):
        tensors["bert.embeddings.word_embeddings.weight"][poisoned] = torch.nan
        return tensors

    sentences = make_words(80)
    for result, sound in zip(attack(sentences, copied(weights=poison)), attack(sentences, tiny("bert")), strict=True):
        if "!" in result["tokens"]:
            assert (result["status"], result["examples"], "predicted" in result) == ("invalid", [], False)
        else:
            assert result == sound


def test_a_mask_that_gives_nan_is_never_a_success_or_resisted(copied, tiny):
    mask = hf.AutoTokenizer.from_pretrained(tiny("bert")).mask_token_id

    def poison(tensors):
        tensors["bert.embeddings.word_embeddings.weight"][mask] = torch.nan
        return tensors

    results = list(attack(make_words(60), copied(weights=poison)))
    assert {"invalid"} <= {r["status"] for r in results} <= {"invalid", "success", "no_entity", "no_position"}
    assert all(example["criterion"] == 1 for result in results for example in result["examples"])


def test_with_no_mask_token_the_unknown_one_or_the_option_masks(tiny):
    model = hf.AutoModelForTokenClassification.from_pretrained(tiny("bert"))
    tokenizer = hf.AutoTokenizer.from_pretrained(tiny("bert"), mask_token=None)
    assert load(model, tokenizer).mask_word == "[UNK]"
    assert load(VictimOptions(tiny("bert"), mask_token="a")).mask_word == "a"
    with pytest.raises(UserError, match="one token"):
        load(VictimOptions(tiny("bert"), mask_token="a a"))


def test_remote_code_runs_only_when_trusted(copied, tmp_path, monkeypatch):
    classes = {"AutoConfig": "own.Config", "AutoModelForTokenClassification": "own.Model"}
    folder = copied({"model_type": "own", "auto_map": classes})
    (tmp_path / "model" / "own.py").write_text(
        f"import pathlib, transformers\npathlib.Path({str(tmp_path / 'ran')!r}).touch()\n"
        "class Config(transformers.BertConfig):\n    model_type = 'own'\n"
        "class Model(transformers.BertForTokenClassification):\n    config_class = Config\n"
    )
    with pytest.raises(UserError, match="--trust-model"):
        load(folder)
    assert not (tmp_path / "ran").exists()
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    assert load(VictimOptions(folder, trust_model=True)).describe()["path"] == "stock module, fp32"


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return type(self.path).touch, (self.path,)


def test_an_unsafe_pickle_is_not_run(copied, tmp_path):
    folder = copied()
    tensors = load_file(f"{folder}/model.safetensors")
    torch.save(tensors | {"trap": Trap(tmp_path / "ran")}, f"{folder}/pytorch_model.bin")
    (tmp_path / "model" / "model.safetensors").unlink()
    with pytest.raises(UserError, match="--trust-model"):
        load(folder)
    assert not (tmp_path / "ran").exists()


def test_missing_things_are_named(copied, tmp_path):
    folder = copied()
    for path in (tmp_path / "model").glob("token*"):
        path.unlink()
    for name, words in [(folder, "--tokenizer"), ("./nowhere", "no model folder"), (str(tmp_path), "no config.json")]:
        with pytest.raises(UserError, match=words):
            load(name)


def test_a_loaded_model_is_left_as_it_was_found(tiny):
    model = hf.AutoModelForTokenClassification.from_pretrained(tiny("roberta")).train()
    tokenizer = hf.AutoTokenizer.from_pretrained(tiny("roberta"))
    weights, state = copy.deepcopy(model.state_dict()), tokenizer.backend_tokenizer.to_str()
    sentences = make_words(30)
    assert list(attack(sentences, model, tokenizer=tokenizer)) == list(attack(sentences, tiny("roberta")))
    assert all(module.training for module in model.modules())
    assert all(parameter.requires_grad for parameter in model.parameters())
    assert all(torch.equal(tensor, weights[name]) for name, tensor in model.state_dict().items())
    assert tokenizer.backend_tokenizer.to_str() == state


def test_a_pipeline_is_a_victim(tiny):
    sentences = make_words(20)
    assert list(attack(sentences, hf.pipeline("ner", tiny("bert")))) == list(attack(sentences, tiny("bert")))


def test_a_model_that_ignores_its_attention_mask_runs_alone(tiny):
    class Leaky(hf.BertForTokenClassification):
        def forward(self, input_ids, **ignored):
            return super().forward(input_ids)

    victim, sentences = load(Leaky.from_pretrained(tiny("bert")), sample=make_words(40)), make_words(30)
    assert "one sentence a call" in victim.describe()["path"]
    assert list(attack(sentences, victim)) == list(attack(sentences, tiny("bert")))


def test_a_precision_that_cannot_be_had_is_refused(tiny):
    with pytest.raises(UserError, match="--precision fp16"):
        load(VictimOptions(tiny("bert"), precision="fp16", device="cpu"))


def test_a_model_of_another_family_runs_on_our_linear_layers(tiny):
    victim, sentences = load(tiny("deberta")), make_words(100)
    assert victim.describe()["path"] == "stock module on oneDNN, fp32"
    reference.check(attack(sentences, victim), *reference.stock_tagger(tiny("deberta")), AttackOptions())
    assert (victim.tokens["screen"] > 0) == int8.is_supported()


def test_a_model_that_reads_its_layers_weights_runs_as_it_is(tiny):
    model = hf.AutoModelForTokenClassification.from_pretrained(tiny("deberta"))
    forward = type(model.deberta.encoder.layer[0].output).forward
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            type(model.deberta.encoder.layer[0].output),
            "forward",
            lambda self, x, residual: forward(self, x.to(self.dense.weight.dtype), residual),
        )
        assert load(model).describe()["path"] == "stock module, fp32"


@pytest.mark.parametrize("family", ["bert", "deberta"])
def test_the_callers_autocast_and_matmul_precision_change_nothing(tiny, family, request):
    sentences = make_words(100)
    truth = list(attack(sentences, tiny(family)))
    request.addfinalizer(lambda: setattr(torch.backends.mkldnn.matmul, "fp32_precision", "none"))
    torch.backends.mkldnn.matmul.fp32_precision = "bf16"
    with torch.autocast("cpu", torch.bfloat16):
        assert list(attack(sentences, tiny(family))) == truth
    assert torch.backends.mkldnn.matmul.fp32_precision == "bf16"


def test_no_example_rests_on_a_tie(tiny):
    victim = load(VictimOptions(tiny("bert"), precision="fp32"))
    victim.tie = 0.3
    results = list(attack(make_words(150), victim))
    reported = [it["tokens"] for result in results if result["examples"] for it in (result, *result["examples"])]
    best = victim.logits(reported, victim.exact).topk(2).values
    assert (best[:, 0] - best[:, 1]).min() > 0.3
    assert any("tie" in result.get("reason", "") for result in results)
