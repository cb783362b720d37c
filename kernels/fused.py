"""Triton kernels for the packed encoder on CUDA. Importing this needs Triton.

General attention kernels work in tiles of 128 tokens, four times a typical sentence, and torch's residual add and
layer norm are two passes over memory where one will do.
"""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from structattack.kernels.encoder import Affine
from structattack.kernels.splice import Batch

# Triton's releases differ on whether to fuse multiplications with additions, and the later ones warn unless told.
_OPTIONS = {"num_warps": 2, "enable_fp_fusion": True}


@triton.jit
def _attend(  # type: ignore[no-untyped-def]
    qkv, out, bounds, scale, HEADS: tl.constexpr, SIZE: tl.constexpr, SPAN: tl.constexpr, TILE: tl.constexpr
):
    """One program for each head of each row, with a running softmax over tiles of keys."""
    row, head = tl.program_id(0) // HEADS, tl.program_id(0) % HEADS
    start = tl.load(bounds + row)
    length = (tl.load(bounds + row + 1) - start).to(tl.int32)
    width = HEADS * SIZE
    channels, tile = tl.arange(0, SPAN)[None, :], tl.arange(0, TILE)
    source = qkv + start * 3 * width + head * SIZE + channels
    target = out + start * width + head * SIZE + channels
    for first_query in range(0, length, TILE):
        queries = (first_query + tile)[:, None]
        real_queries = (queries < length) & (channels < SIZE)
        q = tl.load(source + queries * 3 * width, real_queries, 0.0)
        peak = tl.full([TILE], -float("inf"), tl.float32)
        total = tl.zeros([TILE], tl.float32)
        mixed = tl.zeros([TILE, SPAN], tl.float32)
        for first_key in range(0, length, TILE):
            keys = first_key + tile
            real_keys = (keys[:, None] < length) & (channels < SIZE)
            k = tl.load(source + keys[:, None] * 3 * width + width, real_keys, 0.0)
            v = tl.load(source + keys[:, None] * 3 * width + 2 * width, real_keys, 0.0)
            scores = tl.dot(q, tl.trans(k), input_precision="tf32x3") * scale
            scores = tl.where(keys[None, :] < length, scores, -float("inf"))
            higher = tl.maximum(peak, tl.max(scores, 1))
            weights, fade = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
            total = total * fade + tl.sum(weights, 1)
            mixed = mixed * fade[:, None] + tl.dot(weights.to(v.dtype), v, input_precision="tf32x3")
            peak = higher
        tl.store(target + queries * width, (mixed / total[:, None]).to(out.dtype.element_ty), real_queries)


def attend(qkv: Tensor, batch: Batch, heads: int) -> Tensor:
    out = qkv.new_empty(len(qkv), qkv.shape[1] // 3)
    size = out.shape[1] // heads
    span = max(16, 1 << (size - 1).bit_length())
    programs = len(batch.lengths) * heads
    _attend[(programs,)](qkv, out, batch.bounds, size**-0.5, heads, size, span, 32, num_stages=1, **_OPTIONS)
    return out


@triton.jit
def _add_norm(  # type: ignore[no-untyped-def]
    update, residual, weight, bias, eps, WIDTH: tl.constexpr, SPAN: tl.constexpr
):
    channels = tl.arange(0, SPAN)
    real = channels < WIDTH
    at = tl.program_id(0).to(tl.int64) * WIDTH + channels
    x = tl.load(update + at, real, 0.0).to(tl.float32) + tl.load(residual + at, real, 0.0).to(tl.float32)
    x = tl.where(real, x - tl.sum(x) / WIDTH, 0.0)
    x = x / tl.sqrt_rn(tl.sum(x * x) / WIDTH + eps)
    y = x * tl.load(weight + channels, real).to(tl.float32) + tl.load(bias + channels, real).to(tl.float32)
    tl.store(update + at, y.to(update.dtype.element_ty), real)


def add_norm(update: Tensor, residual: Tensor, norm: Affine, eps: float) -> Tensor:
    width = update.shape[1]
    _add_norm[(len(update),)](update, residual, *norm, eps, width, 1 << (width - 1).bit_length(), **_OPTIONS)
    return update


def compile_for(device: torch.device, dtype: torch.dtype, width: int, heads: int) -> None:
    """Raises where Triton cannot build or launch the kernels, as on a machine with no C compiler."""
    x = torch.ones(1, 3 * width, device=device, dtype=dtype)
    bounds = torch.arange(2, device=device)
    context = attend(x, Batch(bounds, bounds, bounds, bounds, bounds, np.ones(1, np.int64)), heads)
    add_norm(context, context, Affine(x[0], x[0]), 1.0)
