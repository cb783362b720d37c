"""These need a GPU, and nothing from the network."""

import functools

import numpy as np
import pytest
import torch

from structattack.engine import AttackOptions, RunOptions, VictimOptions, attack, load, run, verify
from structattack.engine.victims.graph_session import has_cuda_provider
from structattack.engine.victims.protocol import Splices
from structattack.kernels import encoder
from tests.support import reference
from tests.support.fused_errors import HEAD_SIZES, TOLERANCE, attention_error, norm_error
from tests.support.sentences import make_rows, make_words, write_rows
from tests.support.tiny import FAMILIES

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("size", HEAD_SIZES)
def test_fused_attention_equals_torchs(dtype, size):
    assert attention_error(dtype, size, "cuda") < TOLERANCE[dtype]


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_fused_norm_equals_torchs(dtype):
    assert norm_error(dtype, "cuda") < TOLERANCE[dtype]


def held_to_the_stock_model(folder, **options):
    tag, mask = reference.stock_tagger(folder)
    cached = functools.cache(lambda words: tag(list(words)))
    victim, every = load(VictimOptions(folder, device="cuda", **options)), AttackOptions(per_sentence="all")
    results = list(attack(make_words(40), victim, every))
    assert sum(result["status"] == "success" for result in results) >= 3
    reference.check(results, lambda words: cached(tuple(words)), mask, every)
    return victim


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_in_fp16(tiny, family):
    assert held_to_the_stock_model(tiny(family)).screen.name == "fp16"


def test_without_triton(tiny, monkeypatch):
    monkeypatch.setattr("structattack.kernels.fused.compile_for", lambda *arguments: 1 / 0)
    assert held_to_the_stock_model(tiny("bert")).exact.logits.attend is encoder.attend


def test_onnx_runtime(tiny):
    if not has_cuda_provider():
        pytest.skip("ONNX Runtime has no CUDA provider")
    assert held_to_the_stock_model(tiny("bert"), backend="onnx").screen.name == "fp16"


def test_a_model_that_overflows_in_fp16_runs_in_fp32(tiny):
    from transformers import AutoModelForTokenClassification, AutoTokenizer

    model = AutoModelForTokenClassification.from_pretrained(tiny("bert"))
    layer = model.bert.encoder.layer[0]
    layer.attention.self.value.weight.data *= 1e6
    layer.attention.self.value.bias.data *= 1e6
    layer.attention.output.dense.weight.data /= 1e6
    victim = load(model, AutoTokenizer.from_pretrained(tiny("bert")))
    assert victim.screen is None
    sentences = make_words(50)
    assert list(attack(sentences, victim)) == list(attack(sentences, VictimOptions(tiny("bert"), device="cpu")))


@pytest.mark.parametrize("family", ["bert", "roberta"])
@pytest.mark.parametrize("exact", [False, True])
def test_a_step_never_waits_for_the_device(tiny, family, exact):
    victim = load(VictimOptions(tiny(family), batch_tokens=300))
    torch.cuda.set_sync_debug_mode("error")
    try:
        pool = victim.encode(make_words(100))
        launch = victim.launch(Splices.whole("clean", pool, np.arange(100), judged=True), exact)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert launch.collect().hit.any()


def test_out_of_memory_shrinks_the_batch(tiny):
    victim, sentences = load(tiny("bert")), make_words(8000)
    expected, budget = list(attack(sentences, victim)), victim.batch_tokens
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + (30 << 20)
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.get_device_properties(0).total_memory)
    try:
        assert list(attack(sentences, victim)) == expected
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert victim.batch_tokens < budget


def test_a_run_on_the_gpu_verifies_on_the_cpu(tiny, tmp_path):
    data = write_rows(tmp_path / "data.jsonl", make_rows(3000))
    finished = run(data, VictimOptions(tiny("roberta")), options=RunOptions(str(tmp_path / "run")))
    assert finished.summary["workers"][0]["screen"] == "fp16"
    outcome = verify(finished.folder, device="cpu", rows=1000)
    assert outcome.examples > 100
    assert outcome.passed


def test_the_callers_tf32_changes_nothing(tiny, request):
    victim, sentences = load(tiny("bert")), make_words(50)
    truth = victim.logits(sentences, victim.exact)
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision("high")
    assert torch.equal(victim.logits(sentences, victim.exact), truth)
