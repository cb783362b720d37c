"""Loading and training fetch no native code and send no telemetry, whatever the caller imported first."""

import os

import huggingface_hub.constants
import pytest
import transformers as hf
from huggingface_hub.utils import build_hf_headers

from structattack.engine import TrainOptions, VictimOptions, load, train
from tests.support.pretend_gpu import pretend_gpu
from tests.support.sentences import make_rows, write_rows


@pytest.fixture
def fetches(monkeypatch):
    """The device of each request for the Hub's kernels. None is sent."""
    if not hasattr(hf.PreTrainedModel, "kernels_mode"):
        pytest.skip("this transformers fetches no kernels by default")
    devices = []
    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    monkeypatch.setattr(
        "transformers.integrations.hub_kernels._kernels_kernelize", lambda model, device, **_: devices.append(device)
    )
    return devices


def test_training_on_a_gpu_fetches_no_kernels(tiny, fetches, tmp_path):
    options = TrainOptions(encoder=tiny("bert"), epochs=1, device="cuda")
    data = write_rows(tmp_path / "data.jsonl", make_rows(4))
    with pretend_gpu():
        train("transformer", data, data, tmp_path / "model", options)
    assert fetches == []


def test_the_callers_model_keeps_its_kernels_and_our_copy_has_none(tiny, fetches):
    model = hf.AutoModelForTokenClassification.from_pretrained(tiny("bert")).train()
    load(VictimOptions(tiny("bert"), device="cpu", precision="fp32"))
    assert "USE_HUB_KERNELS" not in os.environ

    copies = []
    model.register_forward_pre_hook(lambda module, inputs: copies.append(module))
    load(model, options=VictimOptions(device="cpu"))
    assert not copies[0].use_kernels
    assert model.eval().use_kernels


def test_the_hubs_telemetry_is_off_though_it_was_imported_first(tiny, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", False)
    assert "torch/" in build_hf_headers(token=False)["user-agent"]
    load(VictimOptions(tiny("bert"), device="cpu", precision="fp32"))
    assert "torch/" not in build_hf_headers(token=False)["user-agent"]
