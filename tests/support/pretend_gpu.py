"""A pretend GPU, on which the CUDA path runs with real values on a CPU.

A tensor is "on the GPU" if its storage carries a mark, so its views are too. Every torch call is held to CUDA's rules:
its tensors share a device, numpy and oneDNN get none from the GPU, and, as we promise, no fp32 product runs in TF32.
Streams, memory, cuDNN's own kernels and the insides of a backward pass are not modelled.
"""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from structattack.kernels import encoder

CUDA = torch.device("cuda", 0)
_MOVES = {"to", "cpu", "cuda", "type_as"}
# These accept tensors of two devices, and their result is where their first argument is.
_ACROSS_DEVICES = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as"}
_HOST_ONLY = {"numpy", "__array__", "pin_memory"}
_LSTM_TRAINING = 6  # the place of that flag among the arguments of torch.lstm
_MATMUL, _CONV, _RNN = torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn
_TF32_SETTINGS = {
    **dict.fromkeys(("linear", "matmul", "__matmul__", "addmm", "bmm", "einsum"), (_MATMUL,)),
    **dict.fromkeys(("conv1d", "conv2d"), (_CONV,)),
    "lstm": (_RNN,),
    "backward": (_MATMUL, _CONV, _RNN),
}


@dataclass(frozen=True)
class Card:
    """What `torch.cuda.get_device_properties` tells."""

    name: str
    major: int
    minor: int
    total_memory: int = 16 << 30
    uuid: str = "pretend"


V100, T4, L4, H100 = Card("V100", 7, 0), Card("T4", 7, 5), Card("L4", 8, 9), Card("H100", 9, 0)
CUDA_13_BUILD = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


class GpuFault(RuntimeError):
    """What a real GPU would refuse, or compute in less than fp32."""


def on_gpu(tensor):
    return tensor.layout == torch.strided and getattr(tensor.untyped_storage(), "on_pretend_gpu", False)


def _tensors(values):
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def _marked(result):
    for tensor in _tensors(result):
        tensor.untyped_storage().on_pretend_gpu = True
    return result


def _is_device(value):
    return isinstance(value, str | torch.device)


def _is_cuda(device):
    return torch.device(device).type == "cuda"


class PretendGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.faults = []
        self.calls = set()  # the names of the functions that ran on the GPU

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in ("device", "_parse_to"):
            return function(*args, **kwargs)
        if name in _MOVES:
            return self._move(function, name, args[0], args[1:], kwargs)
        tensors = _tensors((args, kwargs))
        there = any(map(on_gpu, tensors))
        if there:
            self._check(function, name, args, tensors)
        if name == "pin_memory":
            return args[0].clone()
        if name in _ACROSS_DEVICES or name == "__getitem__":
            there = on_gpu(args[0])
        if _is_device(device := kwargs.get("device")):
            there = _is_cuda(device)
            kwargs = kwargs | {"device": "cpu" if there else device}
        result = function(*args, **kwargs)
        if not there:
            return result
        self.calls.add(name)
        if name == "lstm" and result[0].requires_grad and torch.backends.cudnn.enabled and not args[_LSTM_TRAINING]:
            result[0].register_hook(lambda _: self._fail("cuDNN has no backward pass for an LSTM in evaluation mode"))
        return _marked(result)

    def _attribute(self, getter, tensor):
        value, name = getter(tensor), getattr(getter.__self__, "__name__", "")
        if not on_gpu(tensor):
            return value
        return {"device": CUDA, "is_cuda": True, "is_cpu": False}.get(name, _marked(value))

    def _move(self, function, name, tensor, args, kwargs):
        """A change of device copies, so that the original stays where it was."""
        there = {"cpu": False, "cuda": True}.get(name, on_gpu(tensor))
        moved = tensor
        if name in ("to", "type_as"):
            for value in (*args, *kwargs.values()):
                if isinstance(value, torch.Tensor):
                    there = on_gpu(value)
                elif _is_device(value):
                    there = _is_cuda(value)

            def real(value):
                return "cpu" if _is_device(value) and _is_cuda(value) else value

            moved = function(tensor, *map(real, args), **{key: real(value) for key, value in kwargs.items()})
        if there != on_gpu(tensor):
            moved = moved.clone()
        return _marked(moved) if there else moved

    def _check(self, function, name, args, tensors):
        """For a call with a tensor on the GPU."""
        if name in _HOST_ONLY or str(function).startswith(("mkldnn.", "onednn.")):
            self._fail(f"{name} needs a tensor on the host")
        if name in ("__getitem__", "__setitem__"):
            # The host may index the GPU, and an assignment to a slice is a copy.
            indices = [index for index in _tensors(args[1]) if index.dim()]
            tensors = [args[0], *filter(on_gpu, indices), *(_tensors(args[2:]) if indices else ())]
        # A scalar on the host goes with any device.
        if name not in _ACROSS_DEVICES and len({on_gpu(it) for it in tensors if it.dim() or on_gpu(it)}) > 1:
            self._fail(f"{name} got tensors on two devices")
        in_tf32 = any(setting.fp32_precision == "tf32" for setting in _TF32_SETTINGS.get(name, ()))
        if in_tf32 and tensors[0].dtype == torch.float32 and not torch.is_autocast_enabled("cpu"):
            self._fail(f"{name} would run in TF32")

    def _fail(self, message):
        self.faults.append(message)
        raise GpuFault(message)


class _Event:
    """The work is always done already."""

    def record(self, stream=None):
        pass

    def synchronize(self):
        pass

    def query(self):
        return True


class _Stream(_Event):
    def is_capturing(self):
        return False


class _Autocast(torch.autocast):
    def __init__(self, device_type, *args, **kwargs):
        super().__init__("cpu", *args, **kwargs)


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        super().__init__()


def _cuda_functions(cards, built_for):
    def properties(device=None):
        return cards[(device.index if isinstance(device, torch.device) else device) or 0]

    return {
        "is_available": lambda: True,
        "device_count": lambda: len(cards),
        "current_device": lambda: 0,
        "get_device_properties": properties,
        "get_arch_list": lambda: built_for,
        "is_current_stream_capturing": lambda: False,
        "Event": _Event,
        "current_stream": lambda device=None: _Stream(),
        "synchronize": lambda device=None: None,
        # The GPU's random numbers are the CPU's.
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "set_rng_state": lambda state, device=None: None,
    }


def _triton_stand_ins():
    """torch's own kernels take their place. Triton reads raw memory, so it needs contiguous tensors on the GPU."""

    def like(twin):
        def launch(*arguments):
            assert all(on_gpu(tensor) and tensor.is_contiguous() for tensor in _tensors(arguments))
            return twin(*arguments)

        return launch

    return {"attend": like(encoder.attend), "add_norm": like(encoder.add_norm), "compile_for": lambda *_: None}


@contextmanager
def pretend_gpu(*cards, built_for=CUDA_13_BUILD):
    """A fault is raised where it happens, and again at the end, since the engine survives a victim's errors."""
    with ExitStack() as stack:
        if find_spec("triton"):
            stack.enter_context(patch.multiple("structattack.kernels.fused", **_triton_stand_ins()))
        stack.enter_context(patch.multiple(torch.cuda, **_cuda_functions(cards or (H100,), built_for)))
        stack.enter_context(patch.multiple(torch, autocast=_Autocast, Generator=_Generator))
        stack.enter_context(patch("torch.backends.cudnn.is_acceptable", lambda tensor: False))
        stack.enter_context(patch("torch.accelerator.current_stream", lambda device=None: _Stream()))
        gpu = stack.enter_context(PretendGpu())
        yield gpu
    if gpu.faults:
        raise GpuFault(gpu.faults[0])
