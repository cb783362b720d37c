"""Dependency tree decoding.

Position 0 is the root and words count from 1. A tree has no cycle and exactly one word under the root.
"""

import numpy as np
import torch
from torch import Tensor


def is_tree(heads: Tensor, lengths: Tensor) -> Tensor:
    """heads [B, T], lengths [B] -> [B] bool. Whatever stands past a sentence's length is ignored."""
    width = heads.shape[1]
    inside = torch.arange(width, device=heads.device) < lengths[:, None]
    in_range = (heads >= 0) & (heads <= lengths[:, None])
    ancestors = torch.nn.functional.pad(heads * (inside & in_range), (1, 0))
    for _ in range(width.bit_length()):  # each pass doubles the distance climbed; the root points at itself
        ancestors = ancestors.gather(1, ancestors)
    one_root = ((heads == 0) & inside).sum(1) == 1
    return one_root & (ancestors == 0).all(1) & (in_range | ~inside).all(1)


def best_trees(scores: Tensor, lengths: Tensor) -> Tensor:
    """The highest-scoring tree of each sentence, projective or not.

    scores [B, T, T + 1], where scores[b, d, h] is for word d + 1 under h -> heads [B, T], 0 in the padding.
    Each word's best head is taken for the whole batch at once. Where that is a tree it is the best one, and for a
    trained parser it nearly always is; only the other sentences go to the host.
    """
    positions = torch.arange(scores.shape[2], device=scores.device)
    inside = positions <= lengths[:, None]  # [B, T + 1]
    allowed = inside[:, 1:, None] & inside[:, None, :] & (positions[1:, None] != positions)
    scores = scores.detach().masked_fill(~allowed, -torch.inf)
    best, heads = scores.max(2)
    if not (best < torch.inf).all():
        raise ValueError("arc scores hold NaN or +inf")
    heads = heads * inside[:, 1:]
    rows = (~is_tree(heads, lengths) & (lengths > 0)).nonzero()[:, 0]
    for row, length in zip(rows.tolist(), lengths[rows].tolist(), strict=True):
        arcs = scores[row, :length, : length + 1].cpu().double().numpy()
        heads[row, :length] = torch.from_numpy(_chu_liu_edmonds(arcs))
    return heads


def _chu_liu_edmonds(arcs: np.ndarray) -> np.ndarray:
    """arcs [n, n + 1] -> heads [n], in O(n^2) time and without recursion.

    Cycles are contracted along one growing path, as in Tarjan's version. No arc from the root is taken until all
    the words are one node. That equals an infinite penalty on such arcs, so exactly one is used.
    """
    n = len(arcs)
    possible = np.isfinite(arcs)
    # An impossible arc gets a finite score that no sum of possible arcs can make up for.
    forbidden = -2 * n * (np.abs(arcs[possible]).max(initial=0) + 1)
    # Nodes below n are words, later ones are cycles. gain[v, h] is the best score for an arc from h into v.
    gain = np.empty((2 * n, n + 1))
    gain[:n] = np.where(possible, arcs, forbidden)
    np.fill_diagonal(gain[:n, 1:], -np.inf)
    dependent = np.empty((2 * n, n + 1), dtype=np.int32)  # the word of v at which that arc ends
    dependent[:n] = np.arange(n)[:, None]
    columns = np.arange(n + 1)
    outermost = np.arange(n)  # the largest node around each word
    head_of, container = [0] * (2 * n), [-1] * (2 * n)
    path, place = [0], {0: 0}
    nodes = uncontracted = n
    while uncontracted > 1:
        node = path[-1]
        head = head_of[node] = int(gain[node, 1:].argmax()) + 1
        gain[node] -= gain[node, head]
        source = int(outermost[head - 1])
        if source not in place:
            place[source] = len(path)
            path.append(source)
            continue
        cycle = np.array(path[place[source] :])
        path[place[source] :] = [nodes]
        place[nodes] = place[source]
        winners = cycle[gain[cycle].argmax(0)]
        gain[nodes], dependent[nodes] = gain[winners, columns], dependent[winners, columns]
        for member in cycle.tolist():
            container[member] = nodes
            outermost[outermost == member] = nodes
        gain[nodes, 1:][outermost == nodes] = -np.inf
        nodes += 1
        uncontracted -= len(cycle) - 1

    # From the outside in: an arc into a node displaces the arcs into all the nodes around the word where it ends.
    heads = np.zeros(n, dtype=np.int64)
    entered = [False] * nodes
    for node in reversed(range(nodes)):
        if entered[node]:
            continue
        inner = int(dependent[node, head_of[node]])
        heads[inner] = head_of[node]
        while inner != node:
            entered[inner] = True
            inner = container[inner]
    return heads
