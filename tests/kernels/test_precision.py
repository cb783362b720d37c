"""However the caller has set torch's precision, fp32 is full inside, and the settings come back afterwards."""

import pytest
import torch
from torch import backends

from structattack.kernels.precision import full_products
from tests.engine.models import toy

cudnn, onednn = backends.cudnn, backends.mkldnn
SETTINGS = backends.cuda.matmul, cudnn.conv, cudnn.rnn, onednn.matmul, onednn.conv, onednn.rnn
CALLERS = {
    "defaults": [],
    "older switch off": [(cudnn, "allow_tf32", False)],
    "TF32 everywhere": [(backends, "fp32_precision", "tf32")],
    "only convolutions full": [(cudnn.conv, "fp32_precision", "ieee")],
    "cuDNN full": [(cudnn.conv, "fp32_precision", "ieee"), (cudnn.rnn, "fp32_precision", "ieee")],
    "bf16 LSTMs on a CPU": [(onednn.rnn, "fp32_precision", "bf16")],
}


def modes():
    return [setting.fp32_precision for setting in SETTINGS]


@pytest.fixture(params=CALLERS)
def caller(request):
    for change in CALLERS[request.param]:
        setattr(*change)
    yield
    for setting in (backends, *SETTINGS):
        setting.fp32_precision = "none"
    cudnn.allow_tf32 = True


def test_products_are_full_and_the_settings_come_back(caller):
    before = modes()
    with full_products():
        assert set(modes()) <= {"none", "ieee"}
        assert cudnn.allow_tf32 is False  # The ONNX export reads this, and it raises if the settings disagree.
    assert modes() == before


def test_our_own_models_ignore_the_callers_settings_and_autocast(caller):
    model, sentences, seen = toy.random_model("bilstm-crf"), toy.sentences(2), []
    lstm = model.encoder.rightward[0]
    lstm.register_forward_hook(lambda module, inputs, output: seen.append((output[0].dtype, modes())))
    with torch.autocast("cpu", torch.bfloat16):
        model.predict([sentence.tokens for sentence in sentences])
        model.word_gradients(sentences)
    assert [dtype for dtype, _ in seen] == [torch.float32] * 2
    assert {mode for _, inside in seen for mode in inside} <= {"none", "ieee"}
