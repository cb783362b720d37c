from itertools import chain

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from structattack.engine.victims.answering import scheme_of
from structattack.engine.victims.tagset import TagSet
from structattack.kernels.judge import best_labels, decode
from tests.support.reference import iob2

LABELS = [*(f"{prefix}-{kind}" for prefix in "BIESLUM" for kind in "XY"), "O", "B", "I"]
TAGSET = TagSet(LABELS)
ROWS = st.lists(st.lists(st.sampled_from([*LABELS, "O", "O", "I-X"]), min_size=1, max_size=6), min_size=1, max_size=4)


def decoded(labels, margins, rows):
    row = torch.repeat_interleave(torch.tensor([len(tags) for tags in rows]))
    tags, margins = decode(torch.tensor(labels), margins, row, scheme_of(TAGSET, torch.device("cpu")))
    return [TAGSET.names[tag] for tag in tags.tolist()], margins


@given(ROWS)
def test_decoding_equals_conllevals_in_every_scheme(rows):
    labels = [LABELS.index(label) for label in chain(*rows)]
    assert decoded(labels, torch.ones(len(labels)), rows)[0] == list(chain(*map(iob2, rows)))


@given(ROWS, st.data())
def test_a_tag_can_change_only_where_its_margin_is_narrow(rows, data):
    labels = [LABELS.index(label) for label in chain(*rows)]
    at, margins = data.draw(st.integers(0, len(labels) - 1)), torch.ones(len(labels))
    margins[at] = 0
    before, margins = decoded(labels, margins, rows)
    labels[at] = data.draw(st.integers(0, len(LABELS) - 1))
    after, _ = decoded(labels, margins, rows)
    assert all(margin == 0 for old, new, margin in zip(before, after, margins, strict=True) if old != new)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_scores_that_are_not_finite_have_no_margin(bad):
    labels, margins = best_labels(torch.tensor([[1.0, 4.0, 2.5], [0.0, bad, 1.0]]))
    assert (labels[0], margins[0]) == (1, 1.5)
    assert margins[1].isnan()
