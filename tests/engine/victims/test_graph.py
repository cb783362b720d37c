import functools
import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from structattack.engine import AttackOptions, RunOptions, UserError, VictimOptions, attack, load, run, verify
from structattack.engine.victims.checkpoint import load_checkpoint
from structattack.engine.victims.graph_export import cache_folder, exported
from structattack.engine.victims.locate import locate
from tests.support import reference
from tests.support.sentences import LABELS, make_rows, make_words, write_rows


def beside_tokenizer(tiny, folder):
    shutil.copytree(tiny("bert"), folder, ignore=shutil.ignore_patterns("*.safetensors"))
    return folder / "model.onnx"


def alone(path):
    """Words to tags by ONNX Runtime alone, for one sentence."""
    import onnxruntime
    from transformers import AutoTokenizer

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    tokenizer = AutoTokenizer.from_pretrained(path.parent)

    @functools.cache
    def tag(words):
        inputs = tokenizer(list(words), is_split_into_words=True, return_tensors="np")
        (logits,) = session.run(None, {name: inputs[name] for name in ("input_ids", "attention_mask")})
        return [LABELS[logits[0, inputs.word_ids().index(i)].argmax()] for i in range(len(words))]

    return lambda words: tag(tuple(words))


@pytest.mark.parametrize("family", ["bert", "deberta"])
def test_the_onnx_backend_exports_once_and_changes_nothing(tiny, family, monkeypatch):
    sentences, options = make_words(60), VictimOptions(tiny(family), backend="onnx")
    assert list(attack(sentences, options)) == list(attack(sentences, tiny(family)))
    assert list(cache_folder().glob("*/model.onnx"))
    monkeypatch.setattr("torch.onnx.export", None)
    assert load(options).describe()["path"] == "ONNX Runtime, fp32"


def test_a_dynamically_quantised_graph_is_judged_one_sentence_at_a_time(tiny, tmp_path):
    from onnxruntime.quantization import quantize_dynamic

    location, path = locate(tiny("bert")), beside_tokenizer(tiny, tmp_path / "quantised")
    graph = onnx.load(exported(load_checkpoint(location, VictimOptions()), location.fingerprint))
    del graph.graph.value_info[:]
    quantize_dynamic(graph, path)
    reference.check(attack(make_words(60), str(path)), alone(path), "[MASK]", AttackOptions())
    data = write_rows(tmp_path / "data.jsonl", make_rows(100))
    finished = run(data, VictimOptions(str(path.parent)), options=RunOptions(str(tmp_path / "run")))
    assert "one sentence a call" in finished.summary["workers"][0]["path"]
    outcome = verify(finished.folder)
    assert outcome.passed
    assert outcome.examples > 10


def write_graph(path, names, kind, shape):
    """Each token's scores, plus the sum of its sentence's."""
    table = np.random.default_rng(0).normal(size=(200, 7)).astype(np.float32)
    table[:, 0] += 1.2
    weights = {"table": table, "small": np.float32(0.04), "tokens": np.array([1]), "last": np.array([2])}
    nodes = [
        helper.make_node("Gather", ["table", names[0]], ["own"]),
        helper.make_node("Cast", [names[1]], ["real"], to=TensorProto.FLOAT),
        helper.make_node("Unsqueeze", ["real", "last"], ["column"]),
        helper.make_node("Mul", ["own", "column"], ["kept"]),
        helper.make_node("ReduceSum", ["kept", "tokens"], ["sum"]),
        helper.make_node("Mul", ["sum", "small"], ["context"]),
        helper.make_node("Add", ["own", "context"], ["scores"]),
    ]
    inputs = [helper.make_tensor_value_info(name, kind, shape) for name in names]
    output = helper.make_tensor_value_info("scores", TensorProto.FLOAT, [*shape, 7])
    constants = [numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()]
    graph = helper.make_graph(nodes, "sum", inputs, [output], constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    return path


@pytest.mark.parametrize(
    ("names", "kind", "shape"),
    [
        (["input_ids", "attention_mask", "token_type_ids"], TensorProto.INT64, ["b", "t"]),
        (["ids", "input_mask", "segment_ids"], TensorProto.INT32, ["b", "t"]),
        (["input_ids", "attention_mask"], TensorProto.INT64, [1, "t"]),
        (["input_ids", "attention_mask"], TensorProto.INT32, [4, 64]),
    ],
)
def test_graphs_are_fed_by_their_own_names_types_and_shapes(tiny, tmp_path, names, kind, shape):
    usual = ["input_ids", "attention_mask"], TensorProto.INT64, ["b", "t"]
    plain = write_graph(beside_tokenizer(tiny, tmp_path / "plain"), *usual)
    path = write_graph(beside_tokenizer(tiny, tmp_path / "odd"), names, kind, shape)
    *results, long = attack([*make_words(40), ["a"] * 70], str(path))
    assert any(result["examples"] for result in results)
    reference.check(results, alone(plain), "[MASK]", AttackOptions())
    assert (long["status"] == "too_long") == (shape[1] == 64)


def test_a_bare_graph_needs_its_tokenizer_and_labels_named(tiny, tmp_path):
    path = str(write_graph(tmp_path / "bare.onnx", ["input_ids", "attention_mask"], TensorProto.INT64, ["b", "t"]))
    with pytest.raises(UserError, match="--tokenizer"):
        load(path)
    assert load(VictimOptions(path, tokenizer=tiny("bert"))).tagset.labels == LABELS


def test_an_unknown_input_is_named(tiny, tmp_path):
    names = ["input_ids", "attention_mask", "position_ids"]
    with pytest.raises(UserError, match="position_ids"):
        load(str(write_graph(beside_tokenizer(tiny, tmp_path / "odd"), names, TensorProto.INT64, ["b", "t"])))
