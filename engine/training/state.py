"""All that a training needs to go on after a kill, in one safetensors file."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from structattack.engine.errors import UserError


def save_state(path: Path, module: nn.Module, optimizer: Optimizer, position: dict[str, Any]) -> None:
    device = next(module.parameters()).device
    # Cloned, because safetensors refuses tied weights.
    tensors = {f"model/{name}": tensor.clone() for name, tensor in module.state_dict().items()}
    for index, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer.{index}/{name}": tensor for name, tensor in moments.items()}
    tensors["random/cpu"] = torch.get_rng_state()
    if device.type == "cuda":
        tensors["random/cuda"] = torch.cuda.get_rng_state(device)
    save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, path, {"position": json.dumps(position)})


def load_state(path: Path, module: nn.Module, optimizer: Optimizer) -> dict[str, Any]:
    """Restore the module, the optimiser and torch's generators, and return the position that was saved with them."""
    device = next(module.parameters()).device
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    try:
        with safe_open(path, "pt") as file:
            position = json.loads(file.metadata()["position"])
            for key in file.keys():  # noqa: SIM118 (not a dict)
                group, _, name = key.partition("/")
                groups[group][name] = file.get_tensor(key).clone()  # keep no mapping of a file about to be replaced
        module.load_state_dict(groups.pop("model"))
        generators = groups.pop("random")
        moments = {int(group.removeprefix("optimizer.")): tensors for group, tensors in groups.items()}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"{path}: cannot resume from it ({error}); start afresh with --overwrite") from error
    torch.set_rng_state(generators["cpu"])
    if device.type == "cuda" and "cuda" in generators:
        torch.cuda.set_rng_state(generators["cuda"], device)
    return position
