"""Linear-chain CRF algorithms, batched over sentences.

Throughout: emissions [B, T, K]; transitions [K, K], from the row's tag to the column's; lengths [B], each at least 1.
Scores for starting and ending on a tag belong in the first and last emissions. Padding never affects a result.
"""

import torch
from torch import Tensor


def _inside(emissions: Tensor, lengths: Tensor) -> Tensor:
    return torch.arange(emissions.shape[1], device=emissions.device) < lengths[:, None]


def path_scores(emissions: Tensor, transitions: Tensor, lengths: Tensor, tags: Tensor) -> Tensor:
    """The score of tags [B, T] -> [B]."""
    inside = _inside(emissions, lengths)
    tags = tags * inside
    emitted = emissions.gather(2, tags[..., None])[..., 0].where(inside, 0)
    moved = transitions[tags[:, :-1], tags[:, 1:]].where(inside[:, 1:], 0)
    return emitted.sum(1) + moved.sum(1)


def log_partition(emissions: Tensor, transitions: Tensor, lengths: Tensor) -> Tensor:
    """The log of the sum, over all tag sequences, of the exponential of the score -> [B]."""
    first, *rest = emissions.where(_inside(emissions, lengths)[..., None], 0).unbind(1)
    alphas = [first]
    for emitted in rest:
        alphas.append((alphas[-1][:, :, None] + transitions).logsumexp(1) + emitted)
    return torch.stack(alphas)[lengths - 1, torch.arange(len(lengths), device=lengths.device)].logsumexp(1)


def viterbi(emissions: Tensor, transitions: Tensor, lengths: Tensor) -> Tensor:
    """The highest-scoring tags [B, T], 0 in the padding."""
    inside = _inside(emissions, lengths)
    stay = torch.arange(emissions.shape[2], device=emissions.device)
    best, pointers = emissions[:, 0], []
    for step in range(1, emissions.shape[1]):
        reached, previous = (best[:, :, None] + transitions).max(1)
        going = inside[:, step, None]
        best = torch.where(going, reached + emissions[:, step], best)
        pointers.append(torch.where(going, previous, stay))
    tags = [best.argmax(1, keepdim=True)]
    for previous in reversed(pointers):
        tags.append(previous.gather(1, tags[-1]))
    return torch.cat(tags[::-1], 1) * inside
