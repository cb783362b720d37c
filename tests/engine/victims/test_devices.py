"""Cards and drivers that torch cannot use, or can use only in part."""

import pytest
import torch

from structattack.engine import TrainOptions, UserError, VictimOptions, load, train
from structattack.engine.training.attacker.train import choose_dtype
from structattack.engine.victims import devices
from structattack.engine.victims.load import pick_device
from tests.engine.models import toy
from tests.support.pretend_gpu import CUDA, H100, L4, T4, V100, Card, pretend_gpu

OLD_DRIVER = (
    "The NVIDIA driver on your system is too old (found version 12040). Please update your GPU driver by downloading "
    "and installing a new version."
)
NO_DRIVER = "Found no NVIDIA driver on your system. Please check that you have an NVIDIA GPU and installed a driver."


@pytest.fixture(autouse=True)
def nothing_said_yet():
    devices._warn_once.cache_clear()


@pytest.fixture
def train_on(tmp_path):
    (data := tmp_path / "data.conllu").write_text(toy.as_conllu(toy.sentences(4)))
    return lambda **options: train("window", data, data, tmp_path / "model", TrainOptions(epochs=1, **options))


def fail_to_start_cuda(monkeypatch, message):
    def init():
        raise RuntimeError(message)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "init", init)


def test_a_v100_is_passed_over_with_one_remark(train_on, caplog):
    with pretend_gpu(V100) as gpu:
        assert pick_device(VictimOptions()).type == "cpu"
        train_on()
    assert not gpu.calls
    (remark,) = caplog.messages
    assert remark.startswith("Using the CPU. GPU 0 (V100) has compute capability 7.0, and torch")
    assert "built for 7.5, 8.0" in remark


def test_a_v100_is_refused_when_asked_for(train_on):
    with pretend_gpu(V100):
        for asking in (lambda: pick_device(VictimOptions(device="cuda")), lambda: train_on(device="cuda:0")):
            with pytest.raises(UserError, match=r"V100\) has compute capability 7\.0"):
                asking()


def test_an_old_driver_is_named(train_on, monkeypatch, caplog):
    fail_to_start_cuda(monkeypatch, OLD_DRIVER)
    for asking in (lambda: pick_device(VictimOptions(device="cuda")), lambda: train_on(device="cuda")):
        with pytest.raises(UserError, match=r"too old \(found version 12040\)\. This torch needs a driver for CUDA"):
            asking()
    assert pick_device(VictimOptions()).type == "cpu"
    assert caplog.messages == [f"Using the CPU. {devices.why_no_gpu()}"]


def test_a_machine_without_a_gpu_gets_no_remark(monkeypatch, caplog):
    fail_to_start_cuda(monkeypatch, NO_DRIVER)
    assert pick_device(VictimOptions()).type == "cpu"
    assert not caplog.messages
    assert (devices.usable_gpus(), devices.why_no_gpu()) == ([], "Found no NVIDIA driver on your system.")


@pytest.mark.parametrize(
    ("card", "built_for", "usable"),
    [
        (L4, ["sm_80", "sm_86"], True),
        (V100, ["sm_70", "sm_90"], True),
        (H100, ["sm_80", "sm_100"], False),
        (H100, ["sm_90a"], True),
        (Card("RTX 5090", 12, 0), ["sm_90"], False),
        (Card("RTX 5090", 12, 0), ["sm_90", "compute_90"], True),
        (Card("MI300", 9, 4), ["gfx942"], True),
    ],
)
def test_which_builds_have_code_for_a_card(card, built_for, usable):
    with pretend_gpu(card, built_for=built_for):
        assert devices.usable_gpus() == ([0] if usable else [])
        assert (devices.why_no_gpu() is None) == usable


def test_a_usable_card_beside_an_unusable_one():
    with pretend_gpu(V100, H100):
        assert devices.usable_gpus() == [1]
        assert devices.choose_device("cuda:1") == torch.device("cuda", 1)
        with pytest.raises(UserError, match="CUDA_VISIBLE_DEVICES=1"):
            devices.choose_device("cuda")


@pytest.mark.parametrize(("card", "path"), [(T4, "packed encoder, fp32"), (L4, "packed encoder on Triton, fp32")])
def test_triton_is_for_ampere_and_later(tiny, card, path):
    pytest.importorskip("triton")
    folder = tiny("bert")
    with pretend_gpu(card):
        victim = load(folder)
    assert (victim.exact.name, victim.screen.name) == (path, "fp16")


def test_bf16_is_for_ampere_and_later(train_on):
    with pretend_gpu(L4):
        assert choose_dtype("auto", CUDA) == torch.bfloat16
    with pretend_gpu(T4):
        assert choose_dtype("auto", CUDA) == torch.float32
        for asking in (lambda: choose_dtype("bf16", CUDA), lambda: train_on(precision="bf16")):
            with pytest.raises(UserError, match=r"bf16 needs compute capability 8\.0\. GPU 0 \(T4\)"):
                asking()
