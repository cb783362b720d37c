from functools import cache
from itertools import product

import pytest
import torch

from structattack.kernels.trees import best_trees, is_tree


def plainly_a_tree(heads):
    def reaches_root(word):
        for _ in heads:
            word = heads[word - 1]
            if word == 0:
                return True
        return False

    return heads.count(0) == 1 and all(map(reaches_root, range(1, len(heads) + 1)))


@cache
def all_trees(n):
    return torch.tensor([heads for heads in product(range(n + 1), repeat=n) if plainly_a_tree(heads)])


def total(scores, heads):
    return scores[torch.arange(heads.shape[-1]), heads].sum(-1)


@pytest.mark.parametrize("n", [1, 2, 3, 4, 5])
def test_is_tree_on_every_assignment_of_heads(n):
    heads = list(product(range(n + 1), repeat=n))
    padded = torch.nn.functional.pad(torch.tensor(heads), (0, 2), value=-100)
    found = is_tree(padded, torch.full((len(heads),), n))
    assert found.tolist() == [plainly_a_tree(row) for row in heads]
    assert found.sum() == n ** (n - 1)  # Cayley's formula


def test_heads_outside_the_sentence_make_no_tree():
    assert not is_tree(torch.tensor([[0, 3, 1], [0, -1, 1], [0, 9, 1]]), torch.tensor([2, 3, 3])).any()


def test_a_chain_is_a_tree_however_deep():
    assert is_tree(torch.arange(2000)[None], torch.tensor([2000])).item()


@pytest.mark.parametrize("kind", ["random", "ties", "many roots", "no root", "impossible arcs"])
def test_best_trees_match_brute_force(kind):
    torch.manual_seed(0)
    lengths = torch.randint(1, 7, (150,))
    scores = torch.randn(150, 6, 7, dtype=torch.float64)
    if kind == "ties":
        scores = scores.round()
    scores[:, :, 0] += {"many roots": 3, "no root": -30}.get(kind, 0)
    if kind == "impossible arcs":
        scores[torch.rand(scores.shape) < 0.4] = -torch.inf
    for row, n in enumerate(lengths):
        scores[row, n:] = scores[row, :, n + 1 :] = torch.nan
    before = scores.clone()
    for arcs, heads, n in zip(scores, best_trees(scores, lengths), lengths.tolist(), strict=True):
        assert plainly_a_tree(heads[:n].tolist())
        assert not heads[n:].any()
        assert total(arcs, heads[:n]).item() == pytest.approx(total(arcs, all_trees(n)).max().item())
    torch.testing.assert_close(scores, before, equal_nan=True)


def test_deeply_nested_cycles_need_no_recursion():
    n = 1500
    scores = -(torch.arange(1, n + 1)[:, None] - torch.arange(n + 1)).abs().float()
    scores[:, 0] = -5
    heads = best_trees(scores[None], torch.tensor([n]))
    assert is_tree(heads, torch.tensor([n])).item()
    assert total(scores, heads[0]) == -5 - (n - 1)


def test_nan_is_never_decoded():
    scores = torch.zeros(1, 2, 3)
    scores[0, 0, 2] = torch.nan
    with pytest.raises(ValueError, match="NaN"):
        best_trees(scores, torch.tensor([2]))
