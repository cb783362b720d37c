import pytest
import torch
import transformers as hf

from tests.support.tiny import ROBERTA, make_tokenizer


@pytest.fixture(scope="session")
def masked_lm(tmp_path_factory):
    """Untrained, and small enough to serve as an encoder too."""
    folder, tokenizer = tmp_path_factory.mktemp("lm") / "tiny", make_tokenizer(hf.RobertaTokenizer)
    torch.manual_seed(0)
    config = hf.RobertaConfig(vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_token_id, **ROBERTA)
    hf.RobertaForMaskedLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
