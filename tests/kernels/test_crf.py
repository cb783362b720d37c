from itertools import pairwise, product

import pytest
import torch

from structattack.kernels.crf import log_partition, path_scores, viterbi


@pytest.fixture(params=[(3, 1.0), (3, 200.0), (1, 1.0)], ids=["plain", "large scores", "one tag"])
def chain(request):
    count, scale = request.param
    torch.manual_seed(0)
    lengths = torch.tensor([5, 1, 3, 2, 4, 5, 1])
    emissions = torch.randn(len(lengths), 5, count, dtype=torch.float64) * scale
    emissions[torch.arange(5) >= lengths[:, None]] = torch.nan
    return emissions, torch.randn(count, count, dtype=torch.float64) * scale, lengths


def enumerate_paths(emissions, transitions, lengths):
    """For each sentence, every path's score."""
    moves = transitions.tolist()
    for emitted, n in zip(emissions.tolist(), lengths.tolist(), strict=True):
        yield {
            path: sum(emitted[i][tag] for i, tag in enumerate(path)) + sum(moves[a][b] for a, b in pairwise(path))
            for path in product(range(len(moves)), repeat=n)
        }


def test_viterbi_and_its_score_match_brute_force(chain):
    tags = viterbi(*chain)
    for row, score, paths in zip(tags.tolist(), path_scores(*chain, tags), enumerate_paths(*chain), strict=True):
        best = max(paths, key=paths.get)
        assert row == [*best] + [0] * (5 - len(best))
        assert score.item() == pytest.approx(paths[best])


def test_log_partition_matches_brute_force(chain):
    expected = [torch.tensor([*paths.values()], dtype=torch.float64).logsumexp(0) for paths in enumerate_paths(*chain)]
    torch.testing.assert_close(log_partition(*chain), torch.stack(expected))


def test_gradients_are_marginals_and_padding_gets_none(chain):
    emissions, transitions, lengths = chain
    log_partition(emissions.requires_grad_(), transitions.requires_grad_(), lengths).sum().backward()
    torch.testing.assert_close(emissions.grad.sum(2), (torch.arange(5) < lengths[:, None]).double())
    assert transitions.grad.sum().item() == pytest.approx((lengths - 1).sum().item())
