from itertools import product

import pytest
import torch
import transformers as hf

from tests.support.tiny import BERT, make_tokenizer


@pytest.fixture(scope="session")
def masked_lm(tmp_path_factory):
    """Untrained, with enough made-up words to pass for a model of the Latin script."""
    known = make_tokenizer(hf.BertTokenizer).get_vocab()
    pieces = dict.fromkeys([*sorted(known, key=known.get), *map("".join, product("bdfgklmnprs", repeat=3))])
    folder = tmp_path_factory.mktemp("lm")
    hf.BertTokenizer(vocab={piece: i for i, piece in enumerate(pieces)}, do_lower_case=False).save_pretrained(folder)
    torch.manual_seed(0)
    hf.BertForMaskedLM(hf.BertConfig(vocab_size=len(pieces), **BERT)).save_pretrained(folder)
    return str(folder)
