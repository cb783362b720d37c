from itertools import accumulate, chain

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from structattack.kernels.splice import Pieces, pack, pad, select_words


@st.composite
def tables(draw):
    words = draw(st.lists(st.lists(st.integers(10, 99), min_size=1, max_size=3), min_size=1, max_size=9))
    span = st.tuples(st.integers(0, len(words)), st.integers(0, len(words))).map(sorted)
    segments = draw(st.integers(1, 5))
    rows = draw(st.lists(st.lists(span, min_size=segments, max_size=segments), min_size=1, max_size=5))
    sizes = [sum(high - low for low, high in row) for row in rows]
    windows = [sorted(draw(st.tuples(st.integers(0, size), st.integers(0, size)))) for size in sizes]
    return words, rows, windows, [1] * draw(st.integers(0, 2)), [2] * draw(st.integers(0, 2))


@given(tables())
def test_splicing_equals_list_arithmetic(table):
    words, rows, windows, opening, closing = table
    sources = [[i for low, high in row for i in range(low, high)] for row in rows]
    expected = [opening + [piece for i in row for piece in words[i]] + closing for row in sources]
    wanted = [(r, at, sources[r][at]) for r, (low, high) in enumerate(windows) for at in range(low, high)]
    firsts = [(r, len(opening) + sum(len(words[i]) for i in sources[r][:at])) for r, at, _ in wanted]

    first = torch.tensor([0, *accumulate(map(len, words))])
    pieces = Pieces(torch.tensor([*chain(*words), *opening, *closing]), first, len(opening), len(closing))
    starts, ends = torch.tensor(rows).unbind(2)
    selected = select_words(starts, ends - starts, torch.tensor(windows), len(wanted))
    batch = pack(pieces, starts, ends - starts, selected, np.array([len(row) for row in expected]))

    assert list(zip(selected.row.tolist(), selected.position.tolist(), selected.source.tolist(), strict=True)) == wanted
    assert batch.ids.tolist() == list(chain(*expected))
    assert batch.positions.tolist() == [i for row in expected for i in range(len(row))]
    assert list(zip(batch.rows[batch.read].tolist(), batch.positions[batch.read].tolist(), strict=True)) == firsts

    width = max(map(len, expected)) + 1
    ids, mask, read = pad(batch, 7, width)
    assert ids.tolist() == [row + [7] * (width - len(row)) for row in expected]
    assert mask.sum(1).tolist() == list(map(len, expected))
    assert read.tolist() == [row * width + at for row, at in firsts]
