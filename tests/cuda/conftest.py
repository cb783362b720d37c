import pytest
import torch
import transformers as hf

from tests.support.pretend_gpu import pretend_gpu


@pytest.fixture
def gpu(request):
    """The machine's GPU or, without one, the pretend GPU. The calling program has switched TF32 on."""
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "none"))
    if torch.cuda.is_available():
        yield
    else:
        with pretend_gpu() as pretend:
            yield
        assert pretend.calls, "nothing ran on the GPU"


@pytest.fixture(scope="session")
def victims(tiny):
    """Made before the pretend GPU starts. DeBERTa has no packed encoder, and so runs as a stock module."""
    return {family: tiny(family) for family in ("bert", "roberta", "deberta")}


@pytest.fixture(scope="session")
def language_models(tiny, tmp_path_factory):
    """The folders of a masked and of a causal model, with random weights."""
    tokenizer = hf.AutoTokenizer.from_pretrained(tiny("bert"), bos_token="[CLS]")
    torch.manual_seed(0)
    causal = hf.GPT2Config(vocab_size=len(tokenizer), n_embd=16, n_layer=1, n_head=2, bos_token_id=2, eos_token_id=3)
    models = hf.BertForMaskedLM(hf.AutoConfig.from_pretrained(tiny("bert"))), hf.GPT2LMHeadModel(causal)
    folders = [str(tmp_path_factory.mktemp("language-model")) for _ in models]
    for model, folder in zip(models, folders, strict=True):
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return folders
