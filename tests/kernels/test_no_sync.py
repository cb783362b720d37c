"""On the meta device, reading a value or mixing in a host tensor raises: what would stall or break a GPU's step."""

import numpy as np
import pytest
import torch
import transformers as hf

from structattack.engine.victims.answering import Table, scheme_of, verdicts
from structattack.engine.victims.families import build_encoder
from structattack.engine.victims.tagset import TagSet
from structattack.kernels.judge import best_labels
from structattack.kernels.linear import Dense
from structattack.kernels.splice import Pieces, pack, select_words
from tests.support.sentences import LABELS

META = torch.device("meta")


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_a_step_reads_no_value_back(tiny, family):
    def unknown(*shape):
        return torch.empty(shape, dtype=torch.long, device=META)

    encoder = build_encoder(
        hf.AutoModelForTokenClassification.from_pretrained(tiny(family)), Dense, META, torch.float16
    )
    table = Table(*(unknown(4, width) for width in (3, 3, 3, 2, 2, 2)))
    words = select_words(table.starts, table.counts, table.window, 20)
    batch = pack(Pieces(unknown(50), unknown(30), 1, 1), table.starts, table.counts, words, np.array([5, 9, 9, 12]))
    scheme = scheme_of(TagSet(LABELS), META)
    outputs = verdicts(*best_labels(encoder(batch)), words, table, unknown(30).to(torch.int16), scheme)
    assert [tuple(output.shape) for output in outputs] == [(20,), (20,), (4,), (4,), (4,)]
