import pytest
import torch
import transformers as hf

from structattack.engine.training.attacker.options import AttackerOptions
from tests.support.sentences import make_words


@pytest.fixture(scope="session")
def quick(tiny, tmp_path_factory):
    """Options for a few seconds' training, on a masked LM of random weights and with no scoring model."""
    folder = tmp_path_factory.mktemp("masked")
    torch.manual_seed(0)
    hf.AutoModelForMaskedLM.from_config(hf.AutoConfig.from_pretrained(tiny("bert"))).save_pretrained(folder)
    hf.AutoTokenizer.from_pretrained(tiny("bert")).save_pretrained(folder)
    sizes = {"steps": 40, "pretrain_steps": 10, "batch_sentences": 4, "hidden": 8, "learning_rate": 0.01}
    return AttackerOptions(masked_lm=str(folder), fluency_model="none", meaning_model="none", **sizes)


@pytest.fixture(scope="session")
def text(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "sentences.txt"
    path.write_text("".join(" ".join(words) + "\n" for words in make_words(80)))
    return path
