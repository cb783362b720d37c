import pytest

from structattack.engine.scoring.significance import bootstrap_sign_test, t_test


def test_the_t_test_pools_the_variances_and_has_two_tails():
    # Means 2 and 5, pooled variance 2.5, so t = -3 / sqrt(2.5 * 2 / 3) on 4 degrees of freedom.
    assert t_test([1, 2, 3], [3, 5, 7]) == pytest.approx((-2.3238, 0.0808), abs=1e-4)


@pytest.mark.parametrize(("first", "second"), [([1], [2, 3]), ([1, 1], [2, 2])])
def test_seeds_without_spread_give_no_t_test(first, second):
    assert t_test(first, second) is None


def test_the_sign_test_has_one_tail():
    better, worse = [(9, 10)] * 30, [(8, 10)] * 30
    assert bootstrap_sign_test(better, worse) == (50, 0, pytest.approx(2.0**-50))
    assert bootstrap_sign_test(worse, better) == (0, 50, 1.0)


def test_resamples_are_paired_and_equal_rates_tie():
    counts = [(i % 7, 7) for i in range(40)]
    assert bootstrap_sign_test(counts, [(3 * part, 3 * whole) for part, whole in counts]) == (0, 0, 1.0)


def test_a_lead_of_one_sentence_wins_only_where_it_is_drawn():
    rest = [(5, 10)] * 99
    found = bootstrap_sign_test([(6, 10), *rest], [(5, 10), *rest], resamples=1000)
    assert found.losses == 0
    assert found.wins == pytest.approx(1000 * (1 - 0.99**100), abs=50)
