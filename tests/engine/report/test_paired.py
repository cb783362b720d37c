import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from structattack.engine.attacks.results import apply_edits
from structattack.engine.data.edits import edits_between
from structattack.engine.report.paired import Paired
from structattack.engine.report.rows import aligned


def difference(sentences):
    paired = Paired()
    for sentence in sentences:
        paired.add(*sentence)
    return paired.difference()


@pytest.mark.parametrize("cells", [(40, 3, 12, 25), (10, 0, 0, 10), (5, 9, 1, 0)])
def test_for_rates_the_interval_is_agresti_and_mins(cells):
    outcomes = [(0, 1, 0, 1), (1, 1, 0, 1), (0, 1, 1, 1), (1, 1, 1, 1)]
    found = difference(outcome for outcome, count in zip(outcomes, cells, strict=True) for _ in range(count))
    b, c, n = cells[1] + 0.5, cells[2] + 0.5, sum(cells) + 2
    half = 1.959964 * math.sqrt(b + c - (c - b) ** 2 / n) / n
    assert found.difference == pytest.approx((cells[2] - cells[1]) / sum(cells))
    assert found.interval == pytest.approx(((c - b) / n - half, (c - b) / n + half))


def test_the_interval_covers_the_truth_where_errors_come_in_sentences():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(400):
        words = rng.integers(1, 30, 150)
        old = rng.binomial(words, 0.9)
        new = np.where(rng.random(150) < 0.2, 0, old)
        low, high = difference(np.stack([old, words, new, words], 1).tolist()).interval
        covered += low <= -0.18 <= high
    assert 0.91 < covered / 400 < 0.98


@pytest.mark.parametrize("sentences", [3, 8])
def test_a_few_sentences_do_not_show_an_equal_parser_to_be_worse(sentences):
    rng, worse = np.random.default_rng(0), 0
    for _ in range(500):
        words = rng.integers(3, 40, sentences)
        old, new = (rng.binomial(words, rng.beta(5, 0.7, sentences)) for _ in range(2))
        worse += difference(np.stack([old, words, new, words], 1).tolist()).interval[1] < 0
    assert worse / 500 < 0.045


def test_nothing_to_divide_by_gives_no_figure():
    assert difference([]) is None
    assert difference([(0, 0, 1, 1)]) is None


@given(*[st.lists(st.sampled_from("abc"), min_size=1, max_size=8)] * 2)
def test_alignment_follows_any_edits(old, new):
    edits = edits_between(old, new)
    pairs = aligned(len(old), edits)
    assert [a for a, _ in pairs if a is not None] == list(range(len(old)))
    assert [b for _, b in pairs if b is not None] == list(range(len(apply_edits(old, edits))))
    assert sum(None in (a, b) or old[a] != new[b] for a, b in pairs) == len(edits)
