"""Export a transformers model to ONNX once, and keep it in the user's cache."""

import copy
import hashlib
import logging
import os
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from structattack.engine.errors import UserError
from structattack.engine.victims.checkpoint import Checkpoint

_VERSION = 1  # of how graphs are exported; a new one exports them again


class _Logits(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=input_ids, attention_mask=attention_mask).logits


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "structattack" / "onnx"


def exported(checkpoint: Checkpoint, fingerprint: str, dtype: torch.dtype = torch.float32) -> Path:
    """The cached graph. Workers that start together wait for the first one's export."""
    folder = cache_folder() / hashlib.sha256(f"{_VERSION} {fingerprint} {dtype}".encode()).hexdigest()[:24]
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                partial = Path(tempfile.mkdtemp(dir=folder.parent, suffix=".partial"))
                try:
                    export(checkpoint, partial / "model.onnx", dtype)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise UserError(f"Cannot write to {folder.parent}: {error.strerror}. Set XDG_CACHE_HOME.") from None
    return folder / "model.onnx"


def export(checkpoint: Checkpoint, path: Path, dtype: torch.dtype = torch.float32) -> None:
    model = copy.deepcopy(checkpoint.model).to("cpu", dtype)
    model.set_attn_implementation("eager")  # the exported form of SDPA spends time guarding against empty rows
    ids = torch.full((2, 8), checkpoint.vocabulary.tokenizer.unk_token_id or 0)
    mask = torch.ones_like(ids)
    mask[0, -2:] = 0
    axes = {0: "batch", 1: "tokens"}
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                _Logits(model).eval(),
                (ids, mask),
                path,
                input_names=["input_ids", "attention_mask"],
                output_names=["logits"],
                dynamic_shapes=(axes, axes),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise UserError(f"{type(model).__name__} cannot be exported to ONNX. Use --backend torch.") from error
    finally:
        logger.setLevel(level)
